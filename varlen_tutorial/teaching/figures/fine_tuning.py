"""Figures for the labels of a language model: where they lie, and how they get lost."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from torch import Tensor

from varlen_tutorial.teaching.figures.generation import readable
from varlen_tutorial.teaching.figures.grids import Box, draw_grid
from varlen_tutorial.teaching.figures.tokenizing import Labels, masked_boxes, stacked_figure

NO_LABEL = "−100"


def labels_figure(tokens: Labels, mask: Tensor, labels: Tensor) -> Figure:
    """A padded batch above its labels, with those that count outlined."""
    names = readable(tokens)
    counted = {(row, step) for row, step in (labels != -100).nonzero().tolist()}
    targets = [
        [name if (row, step) in counted else NO_LABEL for step, name in enumerate(line)]
        for row, line in enumerate(names)
    ]
    return stacked_figure(
        {"input_ids": masked_boxes(names, mask), "labels": masked_boxes(targets, mask, counted)}
    )


def shift_figure(tokens: Sequence[str], labels: Sequence[int]) -> Figure:
    """One row, and what each of its places is trained to predict after one shift, and two."""
    [names] = readable([tokens])
    targets = [
        Box(NO_LABEL, 0) if label == -100 else Box(name, 0, marked=True)
        for name, label in zip(names, labels, strict=True)
    ]
    lines = {
        "reads": [Box(name, 0) for name in names],
        "predicts": targets[1:],
        "if shifted twice": targets[2:],
    }
    figure, axes = plt.subplots(figsize=(6.2, 1.3))
    draw_grid(axes, list(lines.values()), row_names=list(lines), font_size=10)
    axes.set_aspect("auto")
    return figure


def stopping_figure(chances: Mapping[str, Sequence[float]]) -> Figure:
    """The probability of EOS at the end of an answer, as training goes on."""
    figure, axes = plt.subplots(figsize=(5.8, 2.7))
    for (name, curve), style in zip(chances.items(), cycle(("-", "--"))):
        axes.plot(curve, style, lw=2, label=name)
    axes.set(xlabel="training step", ylabel="probability of EOS\nafter the answer", yscale="log")
    axes.legend(loc="center right")
    return figure


def truncation_figure(prompt_lengths: Tensor, lengths: Tensor, limits: Tensor) -> Figure:
    """The shares of the samples that each limit leaves with no label, and with no EOS."""
    figure, axes = plt.subplots(figsize=(5.8, 2.7))
    for name, lost, style in [
        ("lose their EOS", lengths > limits[:, None], "-"),
        ("lose every label", prompt_lengths >= limits[:, None], "--"),
    ]:
        axes.plot(limits, lost.float().mean(dim=1), style, lw=2, label=name)
    axes.set(xlabel="max_length", ylabel="samples", ylim=(0, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()
    return figure


def weights_figure(counts: Sequence[int]) -> Figure:
    """The weight of each label, for micro-batches of one row with so many labels each."""
    weights = {
        "The token mean": [sum(counts)] * len(counts),
        "A mean of micro-batch means": [len(counts) * count for count in counts],
    }
    return stacked_figure(
        {
            title: [[Box(f"1/{parts[row]}", row)] * count for row, count in enumerate(counts)]
            for title, parts in weights.items()
        }
    )
