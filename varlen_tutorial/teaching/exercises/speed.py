"""Exercises on the tricks inside ``fast_rnn``."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from varlen_tutorial.teaching.exercises.cases import (
    lengths_and_widths,
    padded_batches,
    small_numbers,
)
from varlen_tutorial.teaching.exercises.checker import exercise


def _steps() -> Iterator[tuple[list[Tensor], list[Tensor]]]:
    for sizes, gates, hidden in (
        ([1], 1, 1),
        ([2], 2, 1),
        ([2, 1], 1, 2),
        ([2, 1], 2, 2),
        ([3, 3, 1], 4, 2),
        ([5, 4, 2, 2], 6, 3),
    ):
        yield [small_numbers(n, gates) for n in sizes], [small_numbers(n, hidden) for n in sizes]


def _gru_and_batch() -> Iterator[tuple[nn.GRU, Tensor, Tensor]]:
    for index, (data, lengths) in enumerate(padded_batches()):
        yield nn.GRU(data.shape[2], 1 + index % 3, batch_first=True), data / 10, lengths


@exercise(lengths_and_widths)
def backward_positions(lengths: Tensor, width: int) -> Tensor:
    positions = []
    for step in range(width):
        for row, length in enumerate(lengths.tolist()):
            if step < length:
                positions.append(row * width + length - 1 - step)
    return torch.tensor(positions)


@exercise(_steps)
def weight_gradient(gate_grads: list[Tensor], states: list[Tensor]) -> Tensor:
    total = torch.zeros(gate_grads[0].shape[1], states[0].shape[1])
    for step_grads, step_states in zip(gate_grads, states, strict=True):
        for gate_grad, state in zip(step_grads, step_states, strict=True):
            total += torch.outer(gate_grad, state)
    return total


@exercise(_gru_and_batch)
def frozen_gru(gru: nn.GRU, data: Tensor, lengths: Tensor) -> Tensor:
    return torch.cat([gru(data[row, :length])[1] for row, length in enumerate(lengths.tolist())])
