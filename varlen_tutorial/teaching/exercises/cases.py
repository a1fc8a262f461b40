"""Inputs that several chapters' exercises share."""

from collections.abc import Iterator

import torch
from torch import Tensor

# Lengths, width and features, smallest first. No size follows from another, so none can stand in
# for it. There are ties, and orders that are not their own inverse.
BATCHES = (
    ([1], 1, 1),
    ([2], 3, 2),
    ([2, 1], 2, 1),
    ([1, 2], 2, 2),
    ([2, 2], 3, 1),
    ([1, 2, 1], 2, 1),
    ([3, 1], 4, 1),
    ([1, 3, 2], 3, 2),
    ([2, 1, 4], 6, 2),
    ([3, 1, 4, 1, 2], 4, 3),
    ([2, 6, 2, 3], 9, 5),
)
LENGTHS = tuple(lengths for lengths, _, _ in BATCHES)
SORTED_LENGTHS = ([1], [2], [2, 1], [2, 2], [3, 1], [2, 1, 1], [3, 2, 1], [4, 1, 1], [5, 3, 3, 2])


def lengths_and_widths() -> Iterator[tuple[Tensor, int]]:
    """Some widths are the greatest length, and some are more."""
    for lengths, width, _ in BATCHES:
        yield torch.tensor(lengths), width


def padded_batches() -> Iterator[tuple[Tensor, Tensor]]:
    """``(B, T, D)`` batches whose padding holds numbers, as it does after any layer with a bias."""
    for lengths, width, features in BATCHES:
        yield small_numbers(len(lengths), width, features), torch.tensor(lengths)


def numbered_rows(lengths: list[int]) -> list[Tensor]:
    """Rows in which every token is different and one is 0. Sorting does not give their order."""
    return list(torch.randperm(sum(lengths)).split(lengths))


def small_numbers(*shape: int) -> Tensor:
    """Random floats, negative ones too, that are easy to read in a counterexample."""
    return torch.randint(-9, 10, shape).float()
