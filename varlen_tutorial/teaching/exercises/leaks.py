"""Exercises on mending leaky models. Each specification runs every row alone, with no padding."""

from collections.abc import Callable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from varlen_tutorial.sequences.padding import unpad
from varlen_tutorial.teaching.exercises.cases import LENGTHS, small_numbers
from varlen_tutorial.teaching.exercises.checker import exercise


def _batches(*features: int) -> Callable[[], Iterator[tuple[Tensor, Tensor]]]:
    """Batches whose padding holds numbers, as it does after any layer with a bias."""

    def cases() -> Iterator[tuple[Tensor, Tensor]]:
        for lengths in LENGTHS:
            yield small_numbers(len(lengths), max(lengths), *features), torch.tensor(lengths)

    return cases


@exercise(_batches())
def soft_peak(data: Tensor, lengths: Tensor) -> Tensor:
    return torch.stack([(row.softmax(0) * row).sum() for row in unpad(data, lengths)])


@exercise(_batches(2))
def first_and_last(data: Tensor, lengths: Tensor) -> Tensor:
    return torch.stack([torch.cat([row[0], row[-1]]) for row in unpad(data, lengths)])


@exercise(_batches())
def smoothed_total(data: Tensor, lengths: Tensor) -> Tensor:
    totals = []
    for row in unpad(data, lengths):
        for _ in range(2):
            row = F.avg_pool1d(row[None], 3, stride=1, padding=1)[0]
        totals.append(row.sum())
    return torch.stack(totals)
