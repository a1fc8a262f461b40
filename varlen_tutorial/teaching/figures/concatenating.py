"""Figures for rows laid end to end: their layout, bins of them, episodes, and their speed."""

from collections.abc import Mapping, Sequence
from statistics import median

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from torch import Tensor

from varlen_tutorial.teaching.figures.grids import (
    Box,
    draw_arrow,
    draw_grid,
    padded_boxes,
    row_names,
)
from varlen_tutorial.teaching.palette import INK, LINE_COLOURS
from varlen_tutorial.teaching.speed.timing import Samples

Bins = Sequence[Sequence[int]]


def layouts_figure(tokens: Sequence[Sequence[str]]) -> Figure:
    """The same rows padded, packed and concatenated, each with what describes it."""
    padded = padded_boxes([[token.strip() for token in row] for row in tokens])
    rows = [line[: len(row)] for line, row in zip(padded, tokens, strict=True)]
    by_length = sorted(rows, key=len, reverse=True)
    steps = [[row[step] for row in by_length if step < len(row)] for step in range(len(padded[0]))]
    lengths = [len(row) for row in rows]
    offsets = [sum(lengths[:row]) for row in range(len(rows) + 1)]
    grids = {
        f"Padded: lengths {lengths}": padded,
        f"Packed, step after step: batch_sizes {[len(step) for step in steps]}": _joined(steps),
        f"Concatenated, row after row: offsets {offsets}": _joined(rows),
    }
    heights = [len(grid) for grid in grids.values()]
    figure, panels = plt.subplots(3, figsize=(6.2, 1.2 + 0.4 * sum(heights)), height_ratios=heights)
    for axes, (title, grid) in zip(panels, grids.items(), strict=True):
        draw_grid(axes, grid, title=title, font_size=10)
        axes.set(aspect="auto", xlim=(0, offsets[-1]))
    return figure


def _joined(parts: list[list[Box]]) -> list[list[Box]]:
    """One line of boxes, with the first of each part outlined."""
    return [[box._replace(marked=i == 0) for part in parts for i, box in enumerate(part)]]


def bins_figure(plans: Mapping[str, Bins], lengths: Sequence[int], width: int) -> Figure:
    """Bins of ``width`` places. A plan lists each bin's rows. What overflows goes on below."""
    figure, panels = plt.subplots(1, len(plans), figsize=(6.2, 2.1))
    grids: dict[str, list[list[Box]]] = {}
    for title, bins in plans.items():
        grids[title] = []
        for rows in bins:
            boxes = [Box(str(row), row) for row in rows for _ in range(lengths[row])]
            boxes += [Box()] * (-len(boxes) % width)
            grids[title] += [boxes[start : start + width] for start in range(0, len(boxes), width)]
    for axes, (title, grid) in zip(panels, grids.items(), strict=True):
        draw_grid(axes, grid, title=title, font_size=10)
        axes.set_ylim(max(map(len, grids.values())), 0)
    return figure


def episodes_figure(done: Tensor) -> Figure:
    """Rows of episodes, with an arrow wherever the state should pass to the next step."""
    figure, axes = plt.subplots(figsize=(6.0, 0.5 + 0.6 * len(done)))
    grid, episode = [], 0
    for row, ends in enumerate(done.tolist()):
        line = []
        for step, is_last in enumerate(ends):
            line.append(Box("done" if is_last else "", episode, marked=is_last))
            if step + 1 < len(ends) and not is_last:
                draw_arrow(axes, (step + 0.8, row + 0.5), (step + 1.15, row + 0.5))
            episode += is_last or step + 1 == len(ends)
        grid.append(line)
    rows = row_names(len(grid))
    steps = [f"step {step}" for step in range(done.shape[1])]
    draw_grid(axes, grid, row_names=rows, column_names=steps, box_height=0.7, font_size=10)
    return figure


def times_figure(jobs: Mapping[str, Samples], names: Mapping[str, str]) -> Figure:
    """For each job, a bar for each way's median time. ``names`` renames some of the ways."""
    heights = [len(samples) for samples in jobs.values()]
    size = (6.2, 0.5 * len(jobs) + 0.27 * sum(heights))
    figure, panels = plt.subplots(len(jobs), figsize=size, height_ratios=heights)
    for axes, (title, samples) in zip(panels, jobs.items(), strict=True):
        times = [1000 * median(seconds) for seconds in samples.values()]
        colours = [LINE_COLOURS[0] if way == "ours" else "white" for way in samples]
        bars = axes.barh([names.get(way, way) for way in samples], times, 0.7, fc=colours, ec=INK)
        axes.bar_label(bars, fmt="{:,.0f} ms", padding=4)
        axes.set(title=title, xticks=[])
        axes.invert_yaxis()
        axes.margins(x=0.25)
        axes.spines["bottom"].set_visible(False)
    return figure
