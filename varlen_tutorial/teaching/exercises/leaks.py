"""Exercises on mending leaky models. Each specification runs every row alone, with no padding."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from varlen_tutorial.sequences.padding import unpad
from varlen_tutorial.teaching.exercises.cases import padded_batches
from varlen_tutorial.teaching.exercises.checker import exercise


def _readings() -> Iterator[tuple[Tensor, Tensor]]:
    for data, lengths in padded_batches():
        yield data[:, :, 0].contiguous(), lengths
    # The padding may hold any finite number, even one whose exponential is not.
    yield torch.tensor([[0.0, -2.0, 1.0], [-1.0, 1000.0, -1000.0]]), torch.tensor([3, 1])


@exercise(_readings)
def soft_peak(data: Tensor, lengths: Tensor) -> Tensor:
    return torch.stack([(row.softmax(0) * row).sum() for row in unpad(data, lengths)])


@exercise(padded_batches)
def first_and_last(data: Tensor, lengths: Tensor) -> Tensor:
    return torch.stack([torch.cat([row[0], row[-1]]) for row in unpad(data, lengths)])


@exercise(_readings)
def smoothed_total(data: Tensor, lengths: Tensor) -> Tensor:
    totals = []
    for row in unpad(data, lengths):
        for _ in range(2):
            row = F.avg_pool1d(row[None], 3, stride=1, padding=1)[0]
        totals.append(row.sum())
    return torch.stack(totals)
