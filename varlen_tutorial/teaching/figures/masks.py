"""Figures for masked losses and convolutions."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import matplotlib.pyplot as plt
import torch
from matplotlib.figure import Figure
from torch import Tensor

from varlen_tutorial.teaching.figures.grids import (
    Box,
    draw_arrow,
    draw_box,
    draw_grid,
    hide_frame,
    row_names,
    shade_padding,
)
from varlen_tutorial.teaching.palette import INK


def weights_figure(lengths: Sequence[int]) -> Figure:
    """Each token's share of the loss under a token mean, and under a mean of row means."""
    denominators = {
        "Mean over tokens": [sum(lengths)] * len(lengths),
        "Mean of row means": [len(lengths) * length for length in lengths],
    }
    figure, panels = plt.subplots(2, figsize=(4.6, 3.2))
    for axes, (title, shares) in zip(panels, denominators.items(), strict=True):
        grid = [
            [Box(f"1/{share}", row)] * length + [Box()] * (max(lengths) - length)
            for row, (length, share) in enumerate(zip(lengths, shares, strict=True))
        ]
        draw_grid(axes, grid, title=title, row_names=row_names(len(lengths)), box_height=0.6)
    return figure


def forecast_figure(readings: Tensor, length: int, forecasts: Mapping[str, Tensor]) -> Figure:
    """One padded series with NaN at its missing readings, and each model's forecast of it."""
    values = readings.cpu()
    missing = values[:length].isnan().nonzero().flatten()
    figure, axes = plt.subplots(figsize=(6.0, 3.3))
    shade_padding(axes, length, len(values))
    axes.plot(values, "o", color=INK, ms=4, label="reading")
    axes.plot(missing, torch.zeros(len(missing)), "x", color=INK, label="missing reading")
    for (name, forecast), style in zip(forecasts.items(), cycle(("-", "--"))):
        axes.plot(forecast[:length].detach().cpu(), ls=style, lw=2, label=name)
    axes.set(xlabel="step", ylabel="value", xlim=(-0.5, len(values) - 0.5))
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def convolution_figure(length: int, width: int) -> Figure:
    """How the first of two convolutions with kernel 3 fills the padding that the second reads."""
    figure, axes = plt.subplots(figsize=(5.4, 3.1))
    last = length - 1
    for level, padding_label in enumerate(("0", "≠0", "")):
        for step in range(width):
            spoiled = (level, step) == (2, last)
            real = Box("leak" if spoiled else "", 1, marked=spoiled)
            draw_box(axes, step, 1.8 * level, real if step < length else Box(padding_label))
    for level, target in enumerate((length, last)):
        for source in range(target - 1, target + 2):
            start = (source + 0.5, 1.8 * level + 1)
            draw_arrow(axes, start, (target + 0.5 + (source - target) / 4, 1.8 * level + 1.8))
    axes.set(xlim=(0, width), ylim=(4.6, 0), aspect=0.8, xticks=[])
    axes.set_yticks([0.5, 2.3, 4.1], ["input", "after the first", "after the second"])
    hide_frame(axes)
    return figure
