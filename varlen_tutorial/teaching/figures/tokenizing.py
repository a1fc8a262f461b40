"""Figures for a tokenizer's batches, the labels of words, and windows over a long text."""

from collections.abc import Container, Mapping, Sequence
from itertools import cycle

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from torch import Tensor

from varlen_tutorial.teaching.figures.grids import Box, draw_grid, hide_frame, row_names
from varlen_tutorial.teaching.palette import INK, row_colour

Labels = Sequence[Sequence[object]]
_SPECIAL = 11  # the colour of [CLS] and [SEP], which belong to no word and are not padding


def masked_boxes(
    labels: Labels, mask: Tensor, marked: Container[tuple[int, int]] = ()
) -> list[list[Box]]:
    """A box for each label, padding where ``mask`` is 0. ``marked`` holds (row, column) pairs."""
    return [
        [
            Box(str(label), row if mask[row, column] else None, (row, column) in marked)
            for column, label in enumerate(line)
        ]
        for row, line in enumerate(labels)
    ]


def fields_figure(fields: Mapping[str, Labels], mask: Tensor) -> Figure:
    """Several ``(B, T)`` fields of one batch, one above the other."""
    grids = {title: masked_boxes(labels, mask) for title, labels in fields.items()}
    return stacked_figure(grids)


def stacked_figure(grids: Mapping[str, list[list[Box]]], columns: Sequence[str] = ()) -> Figure:
    """Titled grids of wide boxes, one above the other."""
    height = sum(0.33 * len(grid) + (0.65 if columns else 0.4) for grid in grids.values())
    figure, panels = plt.subplots(len(grids), figsize=(6.2, height), squeeze=False)
    for axes, (title, grid) in zip(panels.flat, grids.items(), strict=True):
        names = row_names(len(grid))
        draw_grid(axes, grid, title=title, row_names=names, column_names=columns, font_size=10)
        axes.set_aspect("auto")
    return figure


def drift_figure(padding: Sequence[int], cosines: Mapping[str, Sequence[float]]) -> Figure:
    """How near an embedding stays to the text's own, as the text is given more padding."""
    figure, axes = plt.subplots(figsize=(5.8, 2.7))
    for (name, curve), style in zip(cosines.items(), cycle(("o-", "s--"))):
        axes.plot(padding, curve, style, lw=2, ms=4, label=name)
    axes.set(xlabel="padded places", ylabel="cosine with the text alone", ylim=(0, 1.05))
    axes.legend(loc="lower left", ncols=2)
    return figure


def ends_figure(tokens: Sequence[Sequence[str]]) -> Figure:
    """Rows of tokens padded on each side, with each row's first and last token outlined."""
    width = max(map(len, tokens))
    rows = [
        [Box(token, row, step in (0, len(line) - 1)) for step, token in enumerate(line)]
        for row, line in enumerate(tokens)
    ]
    grids = {
        "Padded on the right": [row + [Box()] * (width - len(row)) for row in rows],
        "Padded on the left": [[Box()] * (width - len(row)) + row for row in rows],
    }
    return stacked_figure(grids, ["[:, 0]", *[""] * (width - 2), "[:, -1]"])


def alignment_figure(
    tokens: Sequence[str], word_ids: Sequence[int | None], labels: Mapping[str, Sequence[int]]
) -> Figure:
    """One row's tokens, coloured by word, above each way of laying the words' labels on them."""
    colours = [_SPECIAL if word is None else word for word in word_ids]
    grid = [list(map(Box, map(str, line), colours)) for line in (tokens, word_ids)]
    for line in labels.values():
        words = iter(range(len(line)))  # the labels that count come in the order of the words
        grid.append([Box(str(label), None if label == -100 else next(words)) for label in line])
    figure, axes = plt.subplots(figsize=(6.3, 0.42 * len(grid)))
    draw_grid(axes, grid, row_names=["token", "word", *labels], font_size=9)
    axes.set_aspect("auto")
    return figure


def windows_figure(word_ids: Sequence[Sequence[int | None]], chosen: Sequence[int]) -> Figure:
    """The words that each window holds, and those for which it is the ``chosen`` window."""
    figure, axes = plt.subplots(figsize=(6.0, 0.27 * len(word_ids) + 1.1))
    for window, words in enumerate(word_ids):
        held = {word for word in words if word is not None}
        answered = [word for word in held if chosen[word] == window]
        axes.barh(window, len(held), left=min(held), fc="white", ec=INK, lw=0.7)
        axes.barh(window, len(answered), left=min(answered, default=0), fc=row_colour(0), ec=INK)
    axes.set(
        xlabel="word", ylabel="window", yticks=range(len(word_ids)), xlim=(-1, len(chosen) + 1)
    )
    axes.invert_yaxis()
    hide_frame(axes)
    names = ["read, as context only", "read, and answered for"]
    figure.legend(list(axes.patches)[:2], names, loc="outside upper center", ncols=2)
    return figure
