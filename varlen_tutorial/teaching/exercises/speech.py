"""Exercises on frames and CTC."""

from collections.abc import Iterator
from itertools import count

import torch
from torch import Tensor, nn

from varlen_tutorial.teaching.exercises.checker import exercise


def _targets() -> Iterator[tuple[Tensor, Tensor]]:
    for rows, lengths in (
        ([[1, 2]], [2]),
        ([[2, 2]], [2]),
        ([[3, 3, 3]], [2]),
        ([[2, 2, 2], [1, 2, 1]], [3, 3]),
        ([[3, 3, 1], [2, 0, 0]], [3, 1]),
        ([[1, 2, 2, 2], [3, 1, 3, 3], [2, 2, 1, 1]], [2, 3, 4]),  # padding that repeats a symbol
        ([[1, 1, 3, 3, 1, -1, -1], [2, 1, 1, -1, -1, -1, -1]], [5, 3]),
    ):
        yield torch.tensor(rows), torch.tensor(lengths)


def _best_classes() -> Iterator[tuple[Tensor, Tensor]]:
    for rows, lengths in (
        ([[0, 1]], [2]),
        ([[2, 2]], [2]),
        ([[2, 0, 2]], [3]),
        ([[3, 1, 2]], [2]),
        ([[1, 1, 2], [2, 0, 3]], [3, 1]),
        ([[0, 3, 3, 0, 3], [3, 1, 1, 2, 2], [1, 2, 0, 0, 1]], [5, 3, 0]),
        ([[4, 0, 0, 4, 1, 1, 2], [2, 5, 5, 5, 2, 0, 3]], [4, 6]),
    ):
        yield torch.tensor(rows), torch.tensor(lengths)


def _stacks() -> Iterator[tuple[int, list[tuple[int, int]]]]:
    wav2vec2 = [(10, 5), *[(3, 2)] * 4, *[(2, 2)] * 2]
    for layers in ([(3, 1)], [(3, 2)], [(2, 3)], [(4, 3), (3, 2)], [(200, 80), (3, 2)], wav2vec2):
        for frames in (1, 2, 5):
            yield frames, layers


@exercise(_targets)
def frames_needed(targets: Tensor, target_lengths: Tensor) -> Tensor:
    def fits(target: Tensor, frames: int) -> bool:
        log_probs = torch.zeros(frames, 4).log_softmax(dim=1)
        lengths = torch.tensor(frames), torch.tensor(len(target))
        return bool(nn.functional.ctc_loss(log_probs, target, *lengths).isfinite())

    rows = [row[:length] for row, length in zip(targets, target_lengths, strict=True)]
    return torch.tensor([next(n for n in count(1) if fits(row, n)) for row in rows])


@exercise(_best_classes)
def symbol_starts(best: Tensor, lengths: Tensor) -> Tensor:
    starts = torch.zeros_like(best, dtype=torch.bool)
    for row, length in enumerate(lengths.tolist()):
        previous = 0
        for frame, symbol in enumerate(best[row, :length].tolist()):
            starts[row, frame] = symbol not in (0, previous)
            previous = symbol
    return starts


@exercise(_stacks)
def samples_needed(frames: int, layers: list[tuple[int, int]]) -> int:
    def frames_from(length: int) -> int:
        for kernel, stride in layers:
            length = len(range(0, length - kernel + 1, stride))  # where the kernel fits
        return length

    return next(samples for samples in count(1) if frames_from(samples) >= frames)
