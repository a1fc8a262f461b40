"""Figures for the chapter that trains two models."""

from collections.abc import Mapping, Sequence
from unicodedata import east_asian_width

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from torch import Tensor

from varlen_tutorial.teaching.figures.lettering import fonts_for
from varlen_tutorial.teaching.palette import INK, LINE_COLOURS, row_colour

MOST_CLASSES = 12
LONGEST_NAME = 18


def confusion(labels: Tensor, guesses: Tensor, names: Sequence[object]) -> Figure:
    """How often each class was taken for each other class. Of many, the commonest are drawn."""
    commonest = labels.bincount(minlength=len(names)).argsort(descending=True, stable=True)
    shown = sorted(commonest[:MOST_CLASSES].tolist())
    place = np.full(len(names), len(shown))  # the other classes share one more place
    place[shown] = range(len(shown))
    counts = np.zeros((len(shown) + 1, len(shown) + 1), dtype=int)
    np.add.at(counts, (place[labels.numpy()], place[guesses.numpy()]), 1)
    ticks, fonts = _class_ticks([str(name) for name in names], shown)
    columns, xlabel, ylabel = ticks, "the model's answer", "the true answer"
    if any(tick.startswith("names[") for tick in ticks):
        xlabel += "\n(no installed font can draw names[…])"
    if len(shown) < len(names):
        columns = [*ticks, "(any other)"]
        ylabel += f"\n(the commonest {len(shown)} of {len(names):,})"
    counts = counts[: len(ticks), : len(columns)]

    figure, axes = plt.subplots(figsize=(5.4, 4.8))
    # Only the light half of the colour map, so that dark text stays legible.
    axes.imshow(np.sqrt(counts), cmap="Blues", vmin=0, vmax=2 * np.sqrt(counts.max()))
    size = min(11, 280 / len(columns) / len(str(counts.max())))
    for label, guess in zip(*counts.nonzero(), strict=True):
        axes.text(guess, label, str(counts[label, guess]), ha="center", va="center", size=size)
    axes.set_xticks(range(len(columns)), columns, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(ticks)), ticks)
    for tick in axes.get_xticklabels() + axes.get_yticklabels():
        tick.set(family=fonts, parse_math=False, size=11 if len(columns) <= 8 else 9)
    title = f"{(labels == guesses).sum().item() / len(labels):.1%} of {len(labels):,} right"
    axes.set(xlabel=xlabel, ylabel=ylabel, title=title)
    return figure


def word_starts(letters: str, tags: Sequence[int], chances: Tensor, *, title: str) -> Figure:
    """The tagger's belief that a word starts at each letter, with the true starts marked."""
    figure, axes = plt.subplots(figsize=(6.2, 2.6))
    steps = np.arange(len(letters))
    axes.bar(steps, chances.tolist(), color=row_colour(0), edgecolor=INK, linewidth=0.5)
    starts = np.flatnonzero(tags)
    axes.plot(starts, np.full(len(starts), 1.1), "v", color=INK, label="a word really starts here")
    axes.axhline(0.5, color=INK, linestyle="--", linewidth=0.8)
    fonts, missing = fonts_for(letters, "DejaVu Sans Mono")
    ticks = ["□" if letter in missing else letter for letter in letters]
    wide = any(east_asian_width(tick) in "WF" for tick in ticks)
    size = min(11, (320 if wide else 480) / len(letters))
    axes.set_xticks(steps, ticks, family=fonts, parse_math=False, size=size)
    if missing:
        axes.set_xlabel("□ is a character that no installed font can draw")
    axes.set(ylim=(0, 1.2), yticks=[0, 0.5, 1], ylabel="chance of a start", title=title)
    axes.margins(x=0.01)
    figure.legend(loc="outside lower center")
    return figure


def bug_costs(tables: Mapping[str, Mapping[str, tuple[float, float]]]) -> Figure:
    """Bars of accuracy, a panel for each model. The first entry of a table has no bug."""
    heights = [len(table) for table in tables.values()]
    size = (6.2, 1.2 + 0.36 * sum(heights))
    figure, panels = plt.subplots(len(tables), figsize=size, height_ratios=heights, sharex=True)
    for axes, (title, table) in zip(panels, tables.items(), strict=True):
        accuracies = [accuracy for accuracy, _ in table.values()]
        colours = [LINE_COLOURS[0]] + [LINE_COLOURS[1]] * (len(table) - 1)
        axes.barh(list(table), accuracies, color=colours, height=0.65)
        axes.axvline(accuracies[0], color=INK, linestyle="--", linewidth=1)
        for y, accuracy in enumerate(accuracies):
            axes.text(1.2, y, f"{accuracy:.1%}", ha="right", va="center")
        axes.invert_yaxis()
        axes.set(title=title, xlim=(0, 1.2), xticks=[0, 0.5, 1])
        axes.spines["bottom"].set_bounds(0, 1)
    panels[-1].xaxis.set_major_formatter(PercentFormatter(1))
    panels[-1].set_xlabel("reported accuracy")
    return figure


def _class_ticks(names: list[str], shown: list[int]) -> tuple[list[str], list[str]]:
    """A short tick for each shown class, like no other's, and the fonts that draw them."""
    short = [_shorten(name) for name in names]
    fonts, missing = fonts_for("".join(short[index] for index in shown))
    ticks = []
    for index in shown:
        tick = short[index]
        if missing & set(tick):
            ticks.append(f"names[{index}]")
        else:
            ticks.append(tick if short.count(tick) == 1 else f"{tick} [{index}]")
    return ticks, fonts


def _shorten(name: str) -> str:
    """Cut out the middle, since related names often share their start."""
    wide = any(east_asian_width(character) in "WF" for character in name)
    room = LONGEST_NAME // 2 if wide else LONGEST_NAME
    return name if len(name) <= room else f"{name[: room // 2]}…{name[1 - room // 2 :]}"
