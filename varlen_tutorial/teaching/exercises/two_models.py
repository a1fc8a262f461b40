"""Exercises for the chapter that trains two models."""

import torch
from torch import Tensor

from varlen_tutorial.teaching.exercises.checker import exercise

TaggedBatch = tuple[Tensor, Tensor, Tensor]
"""Guessed tags, true tags and lengths."""


def _batch(guesses: list[list[int]], tags: list[list[int]], lengths: list[int]) -> TaggedBatch:
    return torch.tensor(guesses), torch.tensor(tags), torch.tensor(lengths)


def _random_batch(rows: int, width: int) -> TaggedBatch:
    guesses, tags = torch.randint(2, (2, rows, width))
    guesses[0, 0] = tags[0, 0] = 1  # so that no ratio is 0 / 0
    return guesses, tags, torch.randint(1, width + 1, (rows,))


def _batches() -> list[TaggedBatch]:
    return [
        _batch([[1, 1]], [[1, 0]], [2]),
        _batch([[1, 0], [1, 1]], [[1, 0], [1, 0]], [2, 1]),
        _batch([[1, 0], [1, 0]], [[1, 0], [1, 1]], [2, 1]),
        _batch([[1, 0, 1]], [[1, 1, 1]], [2]),
        *(_random_batch(rows, width) for rows in (2, 3, 5) for width in (3, 4, 6)),
    ]


@exercise(_batches)
def precision_and_recall(guesses: Tensor, tags: Tensor, lengths: Tensor) -> tuple[float, float]:
    """At real steps: the share of guessed starts that are true, and of true starts guessed."""
    hits = guessed = true = 0
    for row, length in enumerate(lengths.tolist()):
        for step in range(length):
            guessed += int(guesses[row, step])
            true += int(tags[row, step])
            hits += int(guesses[row, step] and tags[row, step])
    return hits / guessed, hits / true


def _datasets() -> list[tuple[list[TaggedBatch]]]:
    return [
        ([_batch([[1, 1]], [[1, 0]], [2])],),
        ([_batch([[1, 1, 0]], [[1, 1, 0]], [3]), _batch([[0]], [[1]], [1])],),
        ([_batch([[1, 1], [0, 0]], [[1, 1], [1, 0]], [2, 1])],),
        ([_batch([[1, 0]], [[1, 0]], [1]), _batch([[0]], [[1]], [1]), _batch([[0]], [[0]], [1])],),
        *(([_random_batch(2 + i, 5 - i) for i in range(count)],) for count in (1, 2, 3, 4)),
    ]


@exercise(_datasets)
def dataset_accuracy(batches: list[TaggedBatch]) -> float:
    """The share of right guesses among all the real steps of all the batches."""
    right = []
    for guesses, tags, lengths in batches:
        for row, length in enumerate(lengths.tolist()):
            for step in range(length):
                right.append(bool(guesses[row, step] == tags[row, step]))
    return sum(right) / len(right)
