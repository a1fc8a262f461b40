"""Charts of timings, for the chapter on speed."""

from collections import Counter
from collections.abc import Mapping
from itertools import cycle
from statistics import median

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from varlen_tutorial.teaching.palette import INK, LINE_COLOURS
from varlen_tutorial.teaching.speed.results import Cases, ratios
from varlen_tutorial.teaching.speed.timing import Samples


def race_figure(samples: Samples) -> Figure:
    """A bar for each contender's median, and a tick for each of its rounds."""
    figure, axes = plt.subplots(figsize=(5.8, 1.0 + 0.4 * len(samples)))
    for y, seconds in enumerate(samples.values()):
        times = 1000 * np.array(seconds)
        axes.barh(y, np.median(times), height=0.6, color=LINE_COLOURS[0], alpha=0.45)
        axes.plot(times, [y] * len(times), "|", color=INK, markersize=8)
        label = f"{np.median(times):.0f} ms" if times.min() > 20 else f"{np.median(times):.1f} ms"
        axes.annotate(label, (times.max(), y), (6, 0), textcoords="offset points", va="center")
    axes.set_yticks(range(len(samples)), list(samples))
    axes.invert_yaxis()
    axes.margins(x=0.22)
    axes.set_xlabel("ms on the machine that ran this cell; one tick a round")
    return figure


def operations_figure(profiles: Mapping[str, Counter[str]], shown: int = 4) -> Figure:
    """For each profile, the operations that took longest, on one scale."""
    figure, panels = plt.subplots(len(profiles), figsize=(6.0, 2.1 * len(profiles)), sharex=True)
    for axes, (title, seconds) in zip(panels, profiles.items(), strict=True):
        top = {name: t for name, t in seconds.most_common(shown) if t > 0.02 * seconds.total()}
        top["everything else"] = seconds.total() - sum(top.values())
        bars = axes.barh([name[-26:] for name in top], [1000 * t for t in top.values()], height=0.6)
        axes.bar_label(bars, fmt="%.0f", padding=4)
        axes.set(title=title, ylim=(shown + 0.5, -0.5))
        axes.margins(x=0.15)
    panels[-1].set_xlabel("ms, slowed by the profiler")
    return figure


def growth_figure(cases: Cases, cell: str) -> Figure:
    """The time of a step as every row is made longer."""
    figure, axes = plt.subplots(figsize=(5.6, 2.9))
    for way, marker in zip(("torch packed", "fast_rnn"), cycle("os")):
        samples = cases[f"{way}, {cell}"]
        factors = [int(name.removeprefix("×")) for name in samples]
        times = [1000 * median(seconds) for seconds in samples.values()]
        (line,) = axes.plot(factors, times, marker=marker, label=way)
        if way == "torch packed":
            straight = [times[0] * factor for factor in factors]
            axes.plot(factors, straight, ":", color=line.get_color(), label="if it were linear")
    axes.set_xticks(factors, list(samples))
    axes.set(xlabel="length of every row", ylabel="forward and backward (ms)", ylim=0)
    axes.legend()
    return figure


def relative_figure(cases: Cases) -> Figure:
    """Each way's time over the dense batch's, in every case."""
    figure, axes = plt.subplots(figsize=(6.0, 4.0))
    for way, marker in zip(("padded", "torch packed", "fast_rnn"), "x^o", strict=True):
        axes.plot(ratios(cases, way, "dense"), list(cases), marker, label=way, markersize=8)
    axes.axvline(1, color=INK, lw=1, ls=":")
    axes.set_xscale("log")
    axes.set_xticks([0.5, 1, 2, 4, 8], ["0.5×", "1×", "2×", "4×", "8×"])
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.grid(axis="y", alpha=0.4)
    axes.set_xlabel("time over the dense batch's (left is quicker)")
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def epoch_figure(cases: Cases) -> Figure:
    """The time of an epoch by each way, with random and with bucketed batches."""
    figure, axes = plt.subplots(figsize=(5.8, 2.9))
    for offset, plan, filled in [(-0.2, "random", False), (0.2, "bucketed", True)]:
        times = [median(samples[plan]) for samples in cases.values()]
        places = np.arange(len(cases)) + offset
        bars = axes.barh(places, times, 0.36, fill=filled, ec=INK, fc=LINE_COLOURS[0], label=plan)
        axes.bar_label(bars, fmt="%.1f s", padding=4)
    axes.set_yticks(range(len(cases)), list(cases))
    axes.invert_yaxis()
    axes.margins(x=0.15)
    axes.set_xlabel("one epoch (s)")
    figure.legend(loc="outside upper center", ncols=2)
    return figure
