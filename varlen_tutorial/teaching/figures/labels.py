"""Figures for sorting rows and restoring their order."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from varlen_tutorial.teaching.figures.grids import Box, draw_arrow, draw_box, hide_frame


def permutation_figure(order: Sequence[int], restore: Sequence[int]) -> Figure:
    """The rows after a sort, and then after each of two attempts to undo it."""
    figure, panels = plt.subplots(1, 2, figsize=(6.2, 2.3))
    for axes, name, undo in zip(panels, ("order", "restore"), (order, restore), strict=True):
        rows = list(range(len(order)))
        for stage, indices in enumerate((rows.copy(), order, undo)):
            rows = [rows[index] for index in indices]
            for position, (row, source) in enumerate(zip(rows, indices, strict=True)):
                draw_box(axes, 2.2 * stage, position, Box(str(row), row))
                if stage:
                    start = (2.2 * stage - 1.2, source + 0.5)
                    draw_arrow(axes, start, (2.2 * stage, position + 0.5))
        verdict = "back in place" if rows == sorted(rows) else "still mixed"
        axes.set(xlim=(-0.2, 5.6), ylim=(len(rows), 0), aspect=1, yticks=[])
        axes.set_title(f"x[order][{name}]: {verdict}", size=10)
        axes.set_xticks([0.5, 2.7, 4.9], ["x", "[order]", f"[{name}]"])
        hide_frame(axes)
    return figure


def learning_figure(curves: Mapping[str, Sequence[float]], chance: float) -> Figure:
    """Accuracy against training step, one line per run."""
    figure, axes = plt.subplots(figsize=(5.8, 3.0))
    axes.axhline(chance, color="grey", lw=1, ls=":", label="guessing")
    for (name, curve), style in zip(curves.items(), cycle(("-", "--", "-."))):
        axes.plot(range(1, len(curve) + 1), curve, ls=style, lw=2, label=name)
    axes.set(xlabel="training step", ylabel="accuracy on new rows", ylim=(0, 1.05))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=3)
    return figure
