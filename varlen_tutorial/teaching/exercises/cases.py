"""Inputs that several chapters' exercises share."""

import torch
from torch import Tensor

# Smallest first. The later ones have ties, and orders that are not their own inverse.
LENGTHS = ([1], [2, 1], [1, 2], [2, 2], [1, 3, 2], [2, 1, 3], [3, 1, 4, 1], [2, 5, 2, 3, 4])
SORTED_LENGTHS = ([1], [2, 1], [2, 2], [3, 1], [3, 2, 1], [4, 1, 1], [5, 3, 3, 2])


def numbered_rows(lengths: list[int]) -> list[Tensor]:
    """Rows that count up from 0 between them, so that every token is different and one is 0."""
    return list(torch.arange(sum(lengths)).split(lengths))


def small_numbers(*shape: int) -> Tensor:
    """Random floats, negative ones too, that are easy to read in a counterexample."""
    return torch.randint(-9, 10, shape).float()
