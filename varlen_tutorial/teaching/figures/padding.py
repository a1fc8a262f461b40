"""Figures for ragged input and padding."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from torch import Tensor

from varlen_tutorial.teaching.figures.grids import draw_grid, padded_boxes, row_names, shade_padding
from varlen_tutorial.teaching.figures.lettering import literal
from varlen_tutorial.teaching.palette import INK, PAD_EDGE, PAD_FILL, PAD_HATCH


def memory_figure(rows: Sequence[Sequence[int]]) -> Figure:
    """A rectangle, and the single line of memory that holds it."""
    grid = padded_boxes(rows)
    line = [box for boxes in grid for box in boxes]
    figure, (top, bottom) = plt.subplots(2, figsize=(5.4, 3.1), height_ratios=(len(rows), 1.1))
    draw_grid(top, grid, title="What you see", row_names=row_names(len(rows)))
    positions = [str(position) for position in range(len(line))]
    draw_grid(bottom, [line], title="What is stored, by position", column_names=positions)
    top.set_anchor("W")
    bottom.set_anchor("W")
    return figure


def seconds_figure(seconds: Mapping[str, float]) -> Figure:
    """One labelled bar per timing."""
    figure, axes = plt.subplots(figsize=(5.6, 1.7))
    bars = axes.barh(list(seconds), [1000 * value for value in seconds.values()], height=0.6)
    axes.bar_label(bars, fmt="%.1f ms", padding=4)
    axes.invert_yaxis()
    axes.margins(x=0.25)
    axes.set_xlabel("time on the machine that ran this cell (ms)")
    return figure


def waste_figure(batch_sizes: Sequence[int], shares: Sequence[float]) -> Figure:
    """The share of real tokens and of padding at each batch size."""
    figure, axes = plt.subplots(figsize=(5.8, 2.9))
    names, real = [str(size) for size in batch_sizes], [1 - share for share in shares]
    axes.bar(names, real, label="real tokens")
    bars = axes.bar(names, shares, bottom=real, label="padding")
    plt.setp(bars, facecolor=PAD_FILL, edgecolor=PAD_EDGE, hatch=PAD_HATCH)
    for position, share in enumerate(shares):
        axes.text(position, 1.02, f"{share:.0%}\npadding", ha="center", size=10)
    axes.set(xlabel="rows in a batch", ylabel="share of the rectangle", ylim=(0, 1.22))
    axes.set_yticks([0, 0.5, 1])
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=2, reverse=True)
    return figure


def drift_figure(states: Tensor, words: Sequence[str]) -> Figure:
    """Each unit of one row's ``(T, H)`` states, through its words and on into the padding."""
    values, length, width = states.detach().cpu(), len(words), len(states)
    figure, axes = plt.subplots(figsize=(5.8, 3.0))
    shade_padding(axes, length, width)
    for unit, (line, marker) in enumerate(zip(values.T, cycle("osD^"))):
        axes.plot(line, marker=marker, label=f"unit {unit}")
    for step, name in [(length - 1, "you want"), (width - 1, "you get")]:
        axes.axvline(step, color=INK, lw=1, ls=":")
        axes.text(step, 1.02, name, ha="center", transform=axes.get_xaxis_transform())
    labels, options = literal([*words, *["pad"] * (width - length)])
    axes.set_xticks(range(width), labels, **options)
    axes.set(xlim=(-0.5, width - 0.5), xlabel="token just read", ylabel="hidden state")
    figure.legend(loc="outside lower center", ncols=values.shape[1])
    return figure
