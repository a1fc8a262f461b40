"""Figures for the chapter on loading."""

from collections.abc import Mapping, Sequence
from statistics import median

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from varlen_tutorial.teaching.figures.grids import Box, draw_grid, padded_boxes
from varlen_tutorial.teaching.palette import INK, PAD_EDGE, PAD_FILL, PAD_HATCH, row_colour


def two_levels(sentences: Sequence[Sequence[str]]) -> Figure:
    """All the words as one batch of characters, beside the sentences as a batch of words."""
    words = [(row, word) for row, sentence in enumerate(sentences) for word in sentence]
    width = max(len(word) for _, word in words)
    characters = [
        [Box(character, row) for character in word] + [Box()] * (width - len(word))
        for row, word in words
    ]
    figure, (left, right) = plt.subplots(1, 2, figsize=(6.0, 3.0))
    draw_grid(left, characters, title="1. A row per word")
    draw_grid(right, padded_boxes(sentences), title="2. A row per sentence", box_height=0.5)
    left.set_anchor("N")
    right.set_anchor("N")
    return figure


def length_histogram(lengths: Sequence[int]) -> Figure:
    """How many rows there are of each length, with the median and the longest pointed out."""
    figure, axes = plt.subplots(figsize=(6.0, 2.6))
    axes.hist(lengths, bins=range(0, max(lengths) + 10, 10))
    axes.axvline(median(lengths), color=INK, linestyle="--", linewidth=1)
    axes.annotate(
        f"median: {median(lengths):.0f}",
        (median(lengths), 0.92),
        xycoords=("data", "axes fraction"),
        xytext=(18, 0),
        textcoords="offset points",
    )
    axes.annotate(
        f"longest: {max(lengths)}",
        (max(lengths), 0),
        xytext=(0, 35),
        textcoords="offset points",
        ha="right",
        arrowprops={"arrowstyle": "->", "relpos": (1, 0)},
    )
    axes.set(xlabel="length in characters", ylabel="messages")
    return figure


def batch_costs(lengths: Sequence[int], plans: Mapping[str, Sequence[Sequence[int]]]) -> Figure:
    """For each way of batching, every batch's tokens and padding, largest batch first."""
    figure, panels = plt.subplots(len(plans), figsize=(6.0, 4.8), sharex=True, sharey=True)
    for axes, (name, batches) in zip(panels, plans.items(), strict=True):
        by_batch = [[lengths[index] for index in batch] for batch in batches]
        sizes = sorted(((len(rows) * max(rows), sum(rows)) for rows in by_batch), reverse=True)
        places, tokens = np.array(sizes).T
        axes.stairs(places, fill=True, fc=PAD_FILL, ec=PAD_EDGE, hatch=PAD_HATCH, label="padding")
        axes.stairs(tokens, fill=True, fc=row_colour(0), label="tokens")
        axes.stairs(places, color=INK, linewidth=0.8)
        axes.set_title(f"{name}: at most {places[0]:,} places")
    panels[0].legend(ncols=2)
    panels[-1].set_xlabel("the batches of one epoch, largest first")
    figure.supylabel("places (rows × width)", size="medium")
    return figure


def chunks(rows: Sequence[Sequence[object]], size: int) -> Figure:
    """A padded batch cut along time, with the lengths that each chunk has."""
    grid = padded_boxes(rows)
    starts = range(0, len(grid[0]), size)
    pieces = [[line[start : start + size] for line in grid] for start in starts]
    widths = [len(piece[0]) for piece in pieces]
    figure, panels = plt.subplots(
        1, len(pieces), figsize=(6.0, 2.4), width_ratios=widths, gridspec_kw={"wspace": 0.2}
    )
    for number, (axes, piece) in enumerate(zip(panels, pieces, strict=True)):
        draw_grid(axes, piece, title=f"chunk {number}")
        axes.set_xlabel(f"lengths\n{[sum(box.row is not None for box in line) for line in piece]}")
    for axes in panels[1:]:
        for y in range(len(rows)):
            axes.annotate("", (0, y + 0.5), (-0.6, y + 0.5), arrowprops={"arrowstyle": "->"})
    return figure
