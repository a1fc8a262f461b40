"""Exercises on attention masks."""

from collections.abc import Iterator

import torch
from torch import Tensor

from varlen_tutorial.teaching.exercises.cases import LENGTHS
from varlen_tutorial.teaching.exercises.checker import exercise


def _lengths_and_window() -> Iterator[tuple[Tensor, int]]:
    for lengths in ([1], [2], [3], *LENGTHS[2:]):
        for window in range(min(max(lengths), 3) + 1):
            yield torch.tensor(lengths), window


def _offsets() -> Iterator[tuple[Tensor]]:
    for lengths in (*LENGTHS, [2, 0, 3], [1, 0, 2, 3]):
        yield (torch.tensor([0, *lengths]).cumsum(dim=0),)


@exercise(_lengths_and_window)
def window_mask(lengths: Tensor, window: int) -> Tensor:
    width = int(lengths.max())
    keep = torch.zeros(len(lengths), width, width, dtype=torch.bool)
    for row, length in enumerate(lengths.tolist()):
        for query in range(width):
            for key in range(length):
                keep[row, query, key] = abs(query - key) <= window
    return keep


@exercise(_offsets)
def positions_in_rows(offsets: Tensor) -> list[int]:
    positions: list[int] = []
    for row in range(len(offsets) - 1):
        positions += range(offsets[row + 1] - offsets[row])
    return positions
