"""Exercises on the boundaries between concatenated rows."""

from collections.abc import Iterator

import torch
from torch import Tensor

from varlen_tutorial.teaching.exercises.cases import BATCHES, LENGTHS, small_numbers
from varlen_tutorial.teaching.exercises.checker import exercise


def _positions() -> Iterator[tuple[Tensor]]:
    for lengths in LENGTHS:
        yield (torch.cat([torch.arange(length) for length in lengths]),)


def _hidden_states() -> Iterator[tuple[Tensor, Tensor]]:
    for lengths, _, features in (*BATCHES, ([2, 0, 1], 2, 2), ([0, 2, 0], 2, 1)):
        yield small_numbers(sum(lengths), features), torch.tensor(lengths)


def _done() -> Iterator[tuple[Tensor]]:
    for rows in (
        [[0, 1]],
        [[0, 1, 0]],
        [[1, 1, 0, 1]],
        [[0, 0], [0, 0], [0, 0]],
        [[0, 0, 0], [1, 0, 1]],
        [[0, 0, 1, 0, 0], [0, 0, 0, 0, 1], [1, 0, 0, 1, 0]],
    ):
        yield (torch.tensor(rows).bool(),)


@exercise(_positions)
def mask_from_positions(positions: Tensor) -> Tensor:
    mask = torch.zeros(len(positions), len(positions), dtype=torch.bool)
    for query in range(len(positions)):
        for key in range(query, -1, -1):
            mask[query, key] = True
            if positions[key] == 0:
                break
    return mask


@exercise(_hidden_states)
def row_means(hidden: Tensor, lengths: Tensor) -> Tensor:
    means = torch.zeros(len(lengths), hidden.shape[1])
    for index, row in enumerate(hidden.split(lengths.tolist())):
        if len(row):
            means[index] = row.mean(dim=0)
    return means


@exercise(_done)
def episode_lengths(done: Tensor) -> Tensor:
    lengths = []
    for row in done.tolist():
        starts = True
        for is_last in row:
            if starts:
                lengths.append(0)
            lengths[-1] += 1
            starts = is_last
    return torch.tensor(lengths)
