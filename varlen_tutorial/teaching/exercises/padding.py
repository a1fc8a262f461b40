"""Exercises on padding."""

from collections.abc import Iterator

import torch
from torch import Tensor

from varlen_tutorial.teaching.exercises.cases import LENGTHS, numbered_rows, small_numbers
from varlen_tutorial.teaching.exercises.checker import exercise


def _lengths_and_width() -> Iterator[tuple[Tensor, int]]:
    for index, lengths in enumerate(LENGTHS):
        yield torch.tensor(lengths), max(lengths) + index % 2


def _outputs() -> Iterator[tuple[Tensor, Tensor]]:
    for lengths in LENGTHS:
        yield small_numbers(len(lengths), max(lengths), 2), torch.tensor(lengths)


def _rows_and_limit() -> Iterator[tuple[list[Tensor], int]]:
    for lengths in LENGTHS:
        yield numbered_rows(lengths), 2


@exercise(_lengths_and_width)
def left_mask(lengths: Tensor, width: int) -> Tensor:
    return torch.tensor([[False] * (width - n) + [True] * n for n in lengths.tolist()])


@exercise(_outputs)
def last_real_output(output: Tensor, lengths: Tensor) -> Tensor:
    return torch.stack([output[row, length - 1] for row, length in enumerate(lengths.tolist())])


@exercise(_rows_and_limit)
def keep_the_end(rows: list[Tensor], limit: int) -> tuple[Tensor, Tensor]:
    ends = [row.tolist()[-limit:] for row in rows]
    width = max(len(end) for end in ends)
    data = [end + [0] * (width - len(end)) for end in ends]
    return torch.tensor(data), torch.tensor([len(end) for end in ends])
