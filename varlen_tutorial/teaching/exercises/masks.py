"""Exercises on masks."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from varlen_tutorial.sequences.padding import fill_padding
from varlen_tutorial.teaching.exercises.cases import lengths_and_widths, small_numbers
from varlen_tutorial.teaching.exercises.checker import exercise


def _with_nan_padding() -> Iterator[tuple[Tensor, Tensor]]:
    for lengths, width in lengths_and_widths():
        yield fill_padding(small_numbers(len(lengths), width), lengths, torch.nan), lengths
    yield torch.tensor([[0.0, 3.0, 0.0], [-2.0, 0.0, torch.nan]]), torch.tensor([3, 2])


def _tagged() -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    for guessed, true, length in (
        ([1], [2], 1),
        ([1, 0], [1, 2], 1),
        ([2, 1], [2, 0], 2),
        ([1, 2], [2, 1], 2),
    ):
        yield torch.tensor([guessed]), torch.tensor([true]), torch.tensor([length])
    for lengths, width in lengths_and_widths():
        tags = torch.randint(4, (len(lengths), width))
        mistakes = torch.rand(tags.shape) < 0.3  # few enough to leave some rows right
        yield (tags + mistakes) % 4, tags, lengths


def _convolutions() -> Iterator[tuple[Tensor, int, int, int, int]]:
    for lengths, kernel, stride, padding, dilation in (
        ([4], 3, 1, 0, 1),
        ([5], 3, 1, 0, 2),
        ([3, 4], 2, 1, 1, 2),
        ([5, 6], 3, 2, 1, 1),
        ([4, 2], 1, 2, 0, 2),
        ([9, 7, 8], 3, 1, 2, 3),
        ([9, 5, 6], 4, 2, 1, 2),
        ([7, 9, 8], 2, 3, 0, 4),
        ([12, 7, 10, 11], 5, 4, 3, 3),
    ):
        yield torch.tensor(lengths), kernel, stride, padding, dilation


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
