"""Figures for finding leaks."""

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from torch import Tensor

from varlen_tutorial.teaching.figures.grids import Box, draw_grid
from varlen_tutorial.teaching.palette import LINE_COLOURS


def probes_figure() -> Figure:
    """A small batch and the checker's four changes to it. Row "a b" is the one being watched."""

    def row(tokens: str, index: int, width: int = 3, fill: str = "0") -> list[Box]:
        boxes = [Box(token, index, marked=index == 1) for token in tokens]
        return boxes + [Box(fill)] * (width - len(tokens))

    batches = {
        "the batch": [row("pqr", 0), row("ab", 1), row("z", 2)],
        "pad value": [row("pqr", 0), row("ab", 1, fill="7"), row("z", 2, fill="7")],
        "padded width": [row("pqr", 0, 4), row("ab", 1, 4), row("z", 2, 4)],
        "neighbouring rows": [row("klm", 3), row("ab", 1), row("stu", 4)],
        "row order": [row("ab", 1), row("z", 2), row("pqr", 0)],
    }
    mosaic = [["the batch", "pad value", "padded width"], [".", "neighbouring rows", "row order"]]
    figure, panels = plt.subplot_mosaic(mosaic, figsize=(5.8, 3.5))  # type: ignore[arg-type]
    for name, grid in batches.items():
        draw_grid(panels[name], grid, title=name, font_size=12)
        panels[name].set_xlim(0, 4)
    return figure


def steps_figure(gaps: dict[str, Tensor]) -> Figure:
    """For each layer, how far a row's result in the batch is from its result alone, by step."""
    figure, panels = plt.subplots(1, len(gaps), figsize=(5.8, 2.3), sharey=True, squeeze=False)
    for axes, (name, gap) in zip(panels[0], gaps.items(), strict=True):
        bars = axes.bar(range(len(gap)), gap.tolist(), color=LINE_COLOURS[1])
        axes.bar_label(bars, fmt=lambda size: f"{round(size, 2):g}", size=10)
        axes.set(title=name, xlabel="real step", xticks=range(len(gap)))
        axes.margins(y=0.2)
    panels[0, 0].set_ylabel("largest difference")
    return figure
