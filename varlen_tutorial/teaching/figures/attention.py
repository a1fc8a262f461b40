"""Figures for attention weights and masks."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from torch import Tensor

from varlen_tutorial.teaching.figures.grids import Box, draw_grid, row_names


def attention_weights_figure(weights: Mapping[str, Tensor], lengths: Sequence[int]) -> Figure:
    """``(B, keys)`` weights side by side, each written on its real or padded key."""
    figure, panels = plt.subplots(1, len(weights), figsize=(6.0, 2.1), sharey=True)
    for axes, (title, values) in zip(panels, weights.items(), strict=True):
        grid = [
            [Box(f"{weight:.2f}", row if key < length else None) for key, weight in enumerate(line)]
            for row, (line, length) in enumerate(zip(values.tolist(), lengths, strict=True))
        ]
        names = row_names(len(lengths))
        keys = [f"key {key}" for key in range(values.shape[1])]
        draw_grid(axes, grid, title=title, row_names=names, column_names=keys, box_height=0.75)
    return figure


def block_mask_figure(mask: Tensor, row_of_token: Tensor) -> Figure:
    """The ``(N, N)`` mask of rows laid end to end. An allowed pair has a tick."""
    grid = [
        [Box("✓", row) if allowed else Box() for allowed in line]
        for line, row in zip(mask.tolist(), row_of_token.tolist(), strict=True)
    ]
    positions = [str(position) for position in range(len(grid))]
    figure, axes = plt.subplots(figsize=(3.8, 3.6))
    draw_grid(axes, grid, row_names=positions, column_names=positions)
    axes.set(xlabel="key", ylabel="query")
    return figure
