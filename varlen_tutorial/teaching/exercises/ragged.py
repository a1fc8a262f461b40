"""Exercises on ragged input."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from varlen_tutorial.teaching.exercises.cases import BATCHES, LENGTHS, numbered_rows, small_numbers
from varlen_tutorial.teaching.exercises.checker import exercise


def _lists() -> Iterator[tuple[list[list[int]]]]:
    for lengths in (*LENGTHS, [1, 0]):
        yield ([row.tolist() for row in numbered_rows(lengths)],)
    yield ([[4, 0], [7], [4, 0], [7]],)


def _rnn_and_rows() -> Iterator[tuple[nn.RNN, list[Tensor]]]:
    for index, (lengths, _, features) in enumerate(BATCHES):
        rnn = nn.RNN(features, 1 + index % 3, batch_first=True)
        yield rnn, [small_numbers(length, features) / 10 for length in lengths]


@exercise(_lists)
def misfits(rows: list[list[int]]) -> list[int]:
    found = []
    for index in range(len(rows)):
        if len(rows[index]) != len(rows[0]):
            found.append(index)
    return found


@exercise(_rnn_and_rows)
def final_states(rnn: nn.RNN, rows: list[Tensor]) -> Tensor:
    states = []
    for row in rows:
        output, _ = rnn(row.unsqueeze(0))
        states.append(output[0, len(row) - 1])
    return torch.stack(states)
