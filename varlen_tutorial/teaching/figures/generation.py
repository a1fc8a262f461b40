"""Figures for generating and scoring text in batches."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from torch import Tensor

from varlen_tutorial.teaching.figures.grids import Box, draw_grid
from varlen_tutorial.teaching.figures.tokenizing import Labels, masked_boxes, stacked_figure

MOST_COLUMNS = 10


def readable(tokens: Labels) -> list[list[str]]:
    """GPT-2's tokens, as names that fit in a box."""
    return [[_name(str(token)) for token in row] for row in tokens]


def _name(token: str) -> str:
    if token == "<|endoftext|>":
        return "EOS"
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in token.strip(" ")) or "␣"


def next_token_figure(batches: Mapping[str, tuple[Labels, Tensor]]) -> Figure:
    """Prompts, each followed by one new token, with the place that predicted it outlined.

    Args:
        batches: For each title, the ``(B, T + 1)`` tokens and the prompts' ``(B, T)`` mask.
    """
    grids = {}
    for title, (tokens, mask) in batches.items():
        # Of a wide batch, only the last columns fit, and they are the ones that matter.
        cut, mask = mask.shape[1] > MOST_COLUMNS, mask[:, -MOST_COLUMNS:]
        rows, width = mask.shape
        labels = readable([row[-width - 1 :] for row in tokens])
        last_column = [(row, width - 1) for row in range(rows)]
        prompts = masked_boxes([line[:width] for line in labels], mask, last_column)
        grids[title] = [[*prompts[row], Box(labels[row][width], row)] for row in range(rows)]
    earlier = ["…" if cut and column == 0 else "" for column in range(width - 1)]
    return stacked_figure(grids, [*earlier, "[:, -1]", "→ new"])


def steps_figure(new_tokens: Labels, positions: Tensor, mask: Tensor) -> Figure:
    """The token that each row gains at each step of the loop, and the position that it is given."""
    grids = {
        "The new token": masked_boxes(readable(new_tokens), mask),
        "Its position": masked_boxes(positions.tolist(), mask),
    }
    return stacked_figure(grids, [f"step {step}" for step in range(mask.shape[1])])


def pairs_figure(tokens: Sequence[str], mask: Tensor) -> Figure:
    """One padded row above itself shifted by a step, with the pairs of real tokens outlined."""
    [boxes] = masked_boxes(readable([tokens]), mask[None])
    counts = (mask[:-1].bool() & mask[1:].bool()).tolist()
    grid = [
        [box._replace(marked=count) for box, count in zip(line, counts, strict=True)]
        for line in (boxes[:-1], boxes[1:])
    ]
    figure, axes = plt.subplots(figsize=(6.2, 1.2))
    names, verdicts = ["reads [:, :-1]", "predicts [:, 1:]"], ["✓" if c else "✗" for c in counts]
    draw_grid(axes, grid, row_names=names, column_names=verdicts, font_size=10)
    axes.set_aspect("auto")
    return figure
