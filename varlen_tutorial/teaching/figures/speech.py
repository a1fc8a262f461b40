"""Figures for sound, its frames and CTC's alignments."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from varlen_tutorial.teaching.figures.grids import Box, draw_box, draw_grid, shade_padding
from varlen_tutorial.teaching.palette import INK, row_colour
from varlen_tutorial.teaching.sound import RATE

HIGHEST_PITCH_SHOWN = 2000


def _draw_spectrogram(axes: Axes, features: Tensor) -> None:
    """Draw ``(frames, pitches)`` with time running to the right, darker where it is louder."""
    extent = (-0.5, len(features) - 0.5, 0, RATE / 2)
    values = features.detach().cpu().T
    image = axes.imshow(values, "Blues", origin="lower", aspect="auto", extent=extent)
    image.set(clim=(values.median().item(), None), interpolation="nearest")  # hiss is pale
    axes.set(ylim=(0, HIGHEST_PITCH_SHOWN), yticks=[0, 1000, HIGHEST_PITCH_SHOWN])


def clips_figure(waves: Tensor, samples: Tensor, features: Tensor, frames: Tensor) -> Figure:
    """Each row of a padded batch as a waveform and as a spectrogram, with both of its lengths."""
    size = (6.4, 0.7 + 1.15 * len(waves))
    figure, panels = plt.subplots(len(waves), 2, figsize=size, sharex="col", squeeze=False)
    for row, (left, right) in enumerate(panels):
        length, count = int(samples[row]), int(frames[row])
        left.plot(waves[row, :length].cpu(), color=row_colour(row), lw=0.6)
        shade_padding(left, length, waves.shape[1])
        left.set(xlim=(0, waves.shape[1]), ylim=(-0.7, 0.7), yticks=[], ylabel=f"row {row}")
        left.set_title(f"{length:,} samples")
        _draw_spectrogram(right, features[row, :count])
        shade_padding(right, count, features.shape[1])
        right.set(xlim=(-0.5, features.shape[1] - 0.5), title=f"{count} frames", ylabel="Hz")
    panels[-1, 0].set_xlabel("sample")
    panels[-1, 1].set_xlabel("frame")
    return figure


def windows_figure(length: int, width: int, window: int, hop: int) -> Figure:
    """The windows that a row gets alone, with and without ``center``, under the padded row."""
    reaches = {"center=False": 0, "center=True": window // 2}
    starts = {name: range(-r, length + r - window + 1, hop) for name, r in reaches.items()}
    heights = [1.2 + 0.55 * len(found) for found in starts.values()]
    figure, panels = plt.subplots(2, figsize=(5.8, 3.7), height_ratios=heights)
    for axes, name, height in zip(panels, starts, heights, strict=True):
        for sample in range(width):
            draw_box(axes, sample, 0, Box(row=1 if sample < length else None))
        for frame, start in enumerate(starts[name]):
            y, leaks = 1.4 + 0.55 * frame, start + window > length
            axes.plot([start + 0.1, start + window - 0.1], [y, y], color=INK, lw=4 if leaks else 2)
            label = f"frame {frame}" + (" reads padding" if leaks else "")
            axes.text(length + window / 2 + 0.3, y, label, va="center", size=10)
        axes.vlines(length, 0, height, color=INK, lw=1, ls=":")
        axes.set(xlim=(-window / 2, width), ylim=(height, 0), title=name)
        axes.set_axis_off()
    return figure


def alignments_figure(alignments: Mapping[str, Sequence[str]]) -> Figure:
    """For each target, the alignments that spell it: one on each line, and a box for each frame."""
    most = max(map(len, alignments.values()))
    size = (2.5 * len(alignments), 0.7 + 0.38 * most)
    figure, [panels] = plt.subplots(1, len(alignments), figsize=size, squeeze=False)
    for row, (axes, (target, found)) in enumerate(zip(panels, alignments.items(), strict=True)):
        grid = [[Box(label, row) for label in alignment] for alignment in found]
        frames = [f"frame {frame}" for frame in range(len(found[0]))]
        draw_grid(axes, grid, title=f'Spells "{target}"', column_names=frames, box_height=0.55)
        axes.set_ylim(most, 0)
        axes.tick_params(labeltop=True, labelbottom=False, labelsize=9)
    figure.set_layout_engine("constrained", wspace=0.12)
    return figure


def recognition_figure(features: Tensor, log_probs: Tensor, classes: str, heard: str) -> Figure:
    """One clip's spectrogram, above each class's probability at each of the model's frames."""
    figure, (top, bottom) = plt.subplots(2, figsize=(6.4, 4.6), height_ratios=(2, 3))
    _draw_spectrogram(top, features)
    top.set(title="The spectrogram", ylabel="Hz", xticks=[])
    probabilities = log_probs.detach().exp().cpu().T
    image = bottom.imshow(probabilities, aspect="auto", cmap="Blues", vmin=0, vmax=1)
    for frame, best in enumerate(probabilities.argmax(dim=0).tolist()):
        if best and (frame == 0 or probabilities[:, frame - 1].argmax() != best):
            bottom.text(frame - 0.7, best, classes[best], ha="right", va="center", weight="bold")
    bottom.set_yticks(range(len(classes)), ["blank", *classes[1:]])
    bottom.set(title=f'The model hears "{heard}"', xlabel="frame, after both strides")
    figure.colorbar(image, ax=bottom, label="probability", ticks=[0, 1], pad=0.02)
    return figure
