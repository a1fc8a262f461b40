"""Exercises on padding."""

from collections.abc import Iterator

import torch
from torch import Tensor

from varlen_tutorial.teaching.exercises.cases import (
    LENGTHS,
    lengths_and_widths,
    numbered_rows,
    padded_batches,
)
from varlen_tutorial.teaching.exercises.checker import exercise


def _rows_and_limit() -> Iterator[tuple[list[Tensor], int]]:
    for lengths in LENGTHS:
        # Some row reaches the limit, so padding to the limit and to the longest row are both right.
        for limit in range(1, min(max(lengths), 4) + 1):
            yield numbered_rows(lengths), limit
    yield [torch.tensor([0.5, -1.5, 0.0]), torch.tensor([2.5])], 2


@exercise(lengths_and_widths)
def left_mask(lengths: Tensor, width: int) -> Tensor:
    return torch.tensor([[False] * (width - n) + [True] * n for n in lengths.tolist()])


@exercise(padded_batches)
def last_real_output(output: Tensor, lengths: Tensor) -> Tensor:
    return torch.stack([output[row, length - 1] for row, length in enumerate(lengths.tolist())])


@exercise(_rows_and_limit)
def keep_the_end(rows: list[Tensor], limit: int) -> tuple[Tensor, Tensor]:
    ends = [row.tolist()[-limit:] for row in rows]
    width = max(len(end) for end in ends)
    data = [end + [0] * (width - len(end)) for end in ends]
    return torch.tensor(data), torch.tensor([len(end) for end in ends])
