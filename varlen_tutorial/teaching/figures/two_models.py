"""Figures for the chapter that trains two models."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from torch import Tensor

from varlen_tutorial.teaching.palette import INK, LINE_COLOURS, row_colour


def confusion(labels: Tensor, guesses: Tensor, names: Sequence[str]) -> Figure:
    """How often each class was taken for each other class."""
    counts = np.zeros((len(names), len(names)), dtype=int)
    np.add.at(counts, (labels.numpy(), guesses.numpy()), 1)
    figure, axes = plt.subplots(figsize=(5.4, 4.8))
    # Only the light half of the colour map, so that dark text stays legible.
    axes.imshow(np.sqrt(counts), cmap="Blues", vmax=2 * np.sqrt(counts.max()))
    for label, guess in zip(*counts.nonzero(), strict=True):
        axes.text(guess, label, str(counts[label, guess]), ha="center", va="center")
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(names)), names)
    title = f"{counts.trace() / counts.sum():.1%} of {counts.sum():,} right"
    axes.set(xlabel="the model's answer", ylabel="the true answer", title=title)
    return figure


def word_starts(letters: str, tags: Sequence[int], chances: Tensor, *, title: str) -> Figure:
    """The tagger's belief that a word starts at each letter, with the true starts marked."""
    figure, axes = plt.subplots(figsize=(6.2, 2.6))
    steps = np.arange(len(letters))
    axes.bar(steps, chances.tolist(), color=row_colour(0), edgecolor=INK, linewidth=0.5)
    starts = np.flatnonzero(tags)
    axes.plot(starts, np.full(len(starts), 1.1), "v", color=INK, label="a word really starts here")
    axes.axhline(0.5, color=INK, linestyle="--", linewidth=0.8)
    axes.set_xticks(steps, list(letters), family="monospace")
    axes.set(ylim=(0, 1.2), yticks=[0, 0.5, 1], ylabel="chance of a start", title=title)
    axes.margins(x=0.01)
    figure.legend(loc="outside lower center")
    return figure


def bug_costs(tables: Mapping[str, Mapping[str, tuple[float, float]]]) -> Figure:
    """Bars of accuracy, a panel for each model. The first entry of a table has no bug."""
    heights = [len(table) for table in tables.values()]
    size = (6.2, 1.2 + 0.36 * sum(heights))
    figure, panels = plt.subplots(len(tables), figsize=size, height_ratios=heights, sharex=True)
    for axes, (title, table) in zip(panels, tables.items(), strict=True):
        accuracies = [accuracy for accuracy, _ in table.values()]
        colours = [LINE_COLOURS[0]] + [LINE_COLOURS[1]] * (len(table) - 1)
        axes.barh(list(table), accuracies, color=colours, height=0.65)
        axes.axvline(accuracies[0], color=INK, linestyle="--", linewidth=1)
        for y, accuracy in enumerate(accuracies):
            axes.text(1.2, y, f"{accuracy:.1%}", ha="right", va="center")
        axes.invert_yaxis()
        axes.set(title=title, xlim=(0, 1.2), xticks=[0, 0.5, 1])
        axes.spines["bottom"].set_bounds(0, 1)
    panels[-1].xaxis.set_major_formatter(PercentFormatter(1))
    panels[-1].set_xlabel("reported accuracy")
    return figure
