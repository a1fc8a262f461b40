"""Finding the tokens that several rows begin with, so that a causal model computes them once.

Such a token has the same tokens before it in each of those rows, so it has the same hidden states.
In dictionary order, the row that a row has most in common with is its neighbour. So each row
borrows its beginning from the row before it, and has only the rest as its own.
"""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from varlen_tutorial.attention.batch import Batch
from varlen_tutorial.sequences.concatenating import steps

# A row that borrows needs a mask in attention. Borrowing less than this would not pay for it.
FEWEST_TOKENS, SMALLEST_SHARE = 4, 1 / 8


def in_dictionary_order(batch: Batch, rows: list[int]) -> list[int]:
    return sorted(rows, key=[row.tobytes() for row in _rows(batch)].__getitem__)


def borrowed_lengths(batch: Batch) -> Tensor:
    """How many tokens each row takes from the one before it."""
    borrowed = [0]
    for before, row in pairwise(_rows(batch)):
        shorter = min(len(before), len(row))
        differing = np.flatnonzero((before[:shorter] != row[:shorter]).any(axis=1))
        common = int(differing[0]) if len(differing) else shorter
        borrowed.append(common if common >= max(FEWEST_TOKENS, SMALLEST_SHARE * len(row)) else 0)
    return batch.lengths.new_tensor(borrowed)


def places_of(lengths: Tensor, borrowed: Tensor) -> tuple[Tensor, Tensor]:
    """Which tokens are their row's own, and for every token, which of those stands for it.

    Example:
        >>> places_of(torch.tensor([3, 4]), borrowed=torch.tensor([0, 2]))[1]
        tensor([0, 1, 2, 0, 1, 3, 4])
    """
    is_own = steps(lengths) >= borrowed.repeat_interleave(lengths)
    places = is_own.cumsum(0) - 1
    rows = places.split_with_sizes(lengths.tolist())
    for (before, row), count in zip(pairwise(rows), borrowed[1:].tolist(), strict=True):
        row[:count] = before[:count]
    return is_own, places


def _rows(batch: Batch) -> list[np.ndarray]:
    """Each row as ``(length, inputs)``, since equal ids of different token types are not equal."""
    tokens = torch.stack(list(batch.inputs.values()), dim=1).numpy()
    return np.split(tokens, batch.lengths.cumsum(0)[:-1].tolist())
