"""Exercises on a tokenizer's masks, word ids and windows."""

from collections.abc import Iterator
from itertools import cycle

import torch
from torch import Tensor

from varlen_tutorial.sequences.padding import pad_left
from varlen_tutorial.teaching.exercises.cases import BATCHES, small_numbers
from varlen_tutorial.teaching.exercises.checker import exercise


def masks_on_either_side(least: int) -> Iterator[tuple[Tensor, int]]:
    """A tokenizer's integer masks, with ``least`` real steps a row or more, and a feature size."""
    for lengths, width, features in BATCHES:
        rows = [[1] * (length + least - 1) for length in lengths]
        left = pad_left(rows, total_length=width + least - 1).data
        yield left.flip(1), features
        if not left.all():
            yield left, features


def _hidden_and_mask() -> Iterator[tuple[Tensor, Tensor]]:
    for mask, features in masks_on_either_side(least=3):
        yield small_numbers(*mask.shape, features), mask


def _pieces() -> Iterator[tuple[Tensor, list[int | None]]]:
    # Padding has no word either, and some tokenizers add no special token.
    outside = cycle([(1, 1), (1, 2), (0, 0), (2, 1)])
    for (pieces, _, features), (before, after) in zip(BATCHES, outside, strict=False):
        words = [word for word, count in enumerate(pieces) for _ in range(count)]
        word_ids = [*[None] * before, *words, *[None] * after]
        yield small_numbers(len(word_ids), features), word_ids


def _window_sizes() -> Iterator[tuple[int, int, int]]:
    for length in (1, 4, 5, 7, 10, 11):
        for max_length, stride in ((4, 1), (6, 0), (6, 1), (7, 3), (9, 2)):
            yield length, max_length, stride


@exercise(_hidden_and_mask)
def inner_mean(hidden: Tensor, mask: Tensor) -> Tensor:
    rows = [row[real == 1] for row, real in zip(hidden, mask, strict=True)]
    return torch.stack([row[1:-1].mean(dim=0) for row in rows])


@exercise(_pieces)
def word_vectors(hidden: Tensor, word_ids: list[int | None]) -> Tensor:
    pieces: dict[int, list[Tensor]] = {}
    for vector, word in zip(hidden, word_ids, strict=True):
        if word is not None:
            pieces.setdefault(word, []).append(vector)
    return torch.stack([torch.stack(vectors).mean(dim=0) for vectors in pieces.values()])


@exercise(_window_sizes)
def window_starts(length: int, max_length: int, stride: int) -> list[int]:
    room = max_length - 2  # [CLS] and [SEP] take two places
    starts = [0]
    while starts[-1] + room < length:
        starts.append(starts[-1] + room - stride)
    return starts
