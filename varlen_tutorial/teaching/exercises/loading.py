"""Exercises for the chapter on loading."""

import torch
from torch import Tensor

from varlen_tutorial.teaching.exercises.checker import exercise


def _texts() -> list[tuple[list[list[int]]]]:
    return [
        ([[4, 7]],),
        ([[4, 7, 5], [6, 8]],),
        ([[3, 0, 2], [9, 0, 0, 1]],),
        ([[5], [2, 6, 1], [8, 3]],),
        ([[7, 1], [0, 4, 4, 0, 2, 5], [6, 0], [3, 9, 1]],),
    ]


@exercise(_texts)
def next_token_batch(rows: list[list[int]]) -> tuple[Tensor, Tensor, Tensor]:
    """Inputs padded with 0, the token after each one padded with -100, and the lengths."""
    lengths = [len(row) - 1 for row in rows]
    inputs = torch.full((len(rows), max(lengths)), 0)
    targets = torch.full((len(rows), max(lengths)), -100)
    for index, row in enumerate(rows):
        for step in range(len(row) - 1):
            inputs[index, step] = row[step]
            targets[index, step] = row[step + 1]
    return inputs, targets, torch.tensor(lengths)


def _budgets() -> list[tuple[list[int], int]]:
    small = [([2], 4), ([2, 2, 2], 4), ([3, 1], 4), ([1, 1, 3], 6), ([5, 1, 1, 1], 6), ([], 4)]
    return [*small, *((torch.randint(1, 7, (n,)).tolist(), n + 3) for n in range(4, 14))]


@exercise(_budgets)
def cut_by_budget(lengths: list[int], max_tokens: int) -> list[list[int]]:
    """Each row joins the last batch if the padded batch still fits, or else starts a new one."""
    batches: list[list[int]] = []
    for index in range(len(lengths)):
        grown = [*batches[-1], index] if batches else []
        if grown and len(grown) * max(lengths[i] for i in grown) <= max_tokens:
            batches[-1] = grown
        else:
            batches.append([index])
    return batches


def _chunkings() -> list[tuple[Tensor, int]]:
    small = [([2], 3), ([2, 1], 2), ([1, 2], 1), ([3, 1], 2), ([7, 2], 3)]
    cases = [*small, ([0, 6, 4], 3), ([5, 9, 1, 8], 4)]
    return [(torch.tensor(lengths), size) for lengths, size in cases]


@exercise(_chunkings)
def chunk_lengths(lengths: Tensor, size: int) -> Tensor:
    """Count each row's real steps in each chunk. The shape is (chunks, B)."""
    chunks = len(range(0, int(lengths.max()), size))
    counts = torch.zeros(chunks, len(lengths), dtype=torch.int64)
    for row, length in enumerate(lengths.tolist()):
        for step in range(length):
            counts[step // size, row] += 1
    return counts
