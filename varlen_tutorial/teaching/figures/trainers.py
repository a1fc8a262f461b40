"""Figures for the chapter on streams and trainers."""

from collections import Counter
from collections.abc import Iterable, Mapping

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from varlen_tutorial.teaching.figures.grids import hide_frame
from varlen_tutorial.teaching.palette import INK, PAD_EDGE, row_colour


def times_seen(rows: int, runs: Mapping[str, Iterable[Iterable[int]]]) -> Figure:
    """For each run's batches of indices, a strip that says how often each row was in one."""
    figure, panels = plt.subplots(
        len(runs), figsize=(6.4, 0.45 + 0.65 * len(runs)), sharex=True, squeeze=False
    )
    for axes, (name, batches) in zip(panels[:, 0], runs.items(), strict=True):
        counts = Counter(row for batch in batches for row in batch)
        for row in range(rows):
            fill = {0: "white", 1: row_colour(0)}.get(counts[row], row_colour(1))
            axes.add_patch(Rectangle((row - 0.5, 0), 1, 1, fc=fill, ec=PAD_EDGE, clip_on=False))
            axes.text(row, 0.47, str(counts[row]), color=INK, ha="center", va="center", size=9)
        axes.set(xlim=(-0.5, rows - 0.5), yticks=[], title=f"{name}: {len(+counts)} of {rows} rows")
        hide_frame(axes)
    panels[-1, 0].set_xlabel("how often the model saw each row, by the row's index")
    return figure
