"""Exercises on masks."""

from collections.abc import Iterator
from itertools import product

import torch
from torch import Tensor, nn

from varlen_tutorial.teaching.exercises.cases import LENGTHS, small_numbers
from varlen_tutorial.teaching.exercises.checker import exercise


def _with_nan_padding() -> Iterator[tuple[Tensor, Tensor]]:
    for lengths in LENGTHS:
        rows = [small_numbers(length) for length in lengths]
        yield nn.utils.rnn.pad_sequence(rows, True, torch.nan), torch.tensor(lengths)


def _tagged() -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    for lengths in LENGTHS * 2:
        shape = (len(lengths), max(lengths))
        yield torch.randint(2, shape), torch.randint(2, shape), torch.tensor(lengths)


def _convolutions() -> Iterator[tuple[Tensor, int, int, int, int]]:
    for dilation, stride, kernel, padding in product((1, 2), (1, 2, 3), (3, 2), (1, 0)):
        yield torch.tensor([9, 5, 6]), kernel, stride, padding, dilation


@exercise(_with_nan_padding)
def row_variance(data: Tensor, lengths: Tensor) -> Tensor:
    rows = [row[:length] for row, length in zip(data, lengths, strict=True)]
    return torch.stack([row.var(correction=0) for row in rows])


@exercise(_tagged)
def whole_row_accuracy(predicted: Tensor, tags: Tensor, lengths: Tensor) -> float:
    right = 0
    for row, length in enumerate(lengths.tolist()):
        right += predicted[row, :length].tolist() == tags[row, :length].tolist()
    return right / len(lengths)


@exercise(_convolutions)
def dilated_lengths(
    lengths: Tensor, kernel: int, stride: int, padding: int, dilation: int
) -> Tensor:
    convolution = nn.Conv1d(1, 1, kernel, stride, padding, dilation)
    return torch.tensor([convolution(torch.ones(1, n)).shape[1] for n in lengths.tolist()])
