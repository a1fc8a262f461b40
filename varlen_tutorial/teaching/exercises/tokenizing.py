"""Exercises on a tokenizer's masks, word ids and windows."""

from collections.abc import Iterator

import torch
from torch import Tensor

from varlen_tutorial.sequences.padding import pad_left
from varlen_tutorial.teaching.exercises.cases import LENGTHS, small_numbers
from varlen_tutorial.teaching.exercises.checker import exercise


def masks_on_either_side(least: int) -> Iterator[Tensor]:
    """Integer masks, as a tokenizer's are, whose rows have at least ``least`` real steps."""
    for lengths in LENGTHS:
        left = pad_left([[1] * (length + least - 1) for length in lengths]).data
        yield left.flip(1)
        if not left.all():
            yield left


def _hidden_and_mask() -> Iterator[tuple[Tensor, Tensor]]:
    for mask in masks_on_either_side(least=3):
        yield small_numbers(*mask.shape, 1 if len(mask) < 3 else 2), mask


def _pieces() -> Iterator[tuple[Tensor, list[int | None]]]:
    for pieces in LENGTHS:
        words = [word for word, count in enumerate(pieces) for _ in range(count)]
        word_ids = [None, *words, *[None] * len(pieces)]
        yield small_numbers(len(word_ids), 2), word_ids


def _window_sizes() -> Iterator[tuple[int, int, int]]:
    for length in (1, 4, 5, 7, 10, 11):
        for max_length, stride in ((6, 0), (6, 1), (7, 3)):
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
