"""Exercises on the tricks inside ``fast_rnn``."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from varlen_tutorial.teaching.exercises.cases import LENGTHS, small_numbers
from varlen_tutorial.teaching.exercises.checker import exercise


def _lengths_and_widths() -> Iterator[tuple[Tensor, int]]:
    for spare in (0, 2):
        for lengths in LENGTHS:
            yield torch.tensor(lengths), max(lengths) + spare


def _steps() -> Iterator[tuple[list[Tensor], list[Tensor]]]:
    for sizes, gates, hidden in [([1], 1, 1), ([2], 2, 1), ([2, 1], 2, 2), ([3, 3, 1], 4, 2)]:
        yield [small_numbers(n, gates) for n in sizes], [small_numbers(n, hidden) for n in sizes]


def _padded_batches() -> Iterator[tuple[nn.GRU, Tensor, Tensor]]:
    for index, lengths in enumerate(LENGTHS):
        features, hidden = (1, 1) if index < 4 else (2, 3)
        data = small_numbers(len(lengths), max(lengths), features) / 10
        yield nn.GRU(features, hidden, batch_first=True), data, torch.tensor(lengths)


@exercise(_lengths_and_widths)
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


@exercise(_padded_batches)
def frozen_gru(gru: nn.GRU, data: Tensor, lengths: Tensor) -> Tensor:
    return torch.cat([gru(data[row, :length])[1] for row, length in enumerate(lengths.tolist())])
