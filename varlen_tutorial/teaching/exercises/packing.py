"""Exercises on packing, an RNN's states and unpacking."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_sequence

from varlen_tutorial.teaching.exercises.cases import (
    BATCHES,
    LENGTHS,
    SORTED_LENGTHS,
    numbered_rows,
    small_numbers,
)
from varlen_tutorial.teaching.exercises.checker import exercise


def _packed_fields() -> Iterator[tuple[Tensor, Tensor]]:
    for lengths in SORTED_LENGTHS:
        packed = pack_sequence(numbered_rows(lengths))
        yield packed.data, packed.batch_sizes
    yield torch.tensor([0.5, -1.5, 0.5, 0.0]), torch.tensor([2, 1, 1])


def _rows_to_find() -> Iterator[tuple[Tensor, Tensor, int]]:
    for tokens, batch_sizes in _packed_fields():
        for row in range(batch_sizes[0]):
            yield tokens, batch_sizes, row


def _two_way_states() -> Iterator[tuple[Tensor]]:
    for shape in [(2, 1, 1), (2, 2, 1), (2, 1, 2), (4, 1, 1), (6, 1, 1), (4, 3, 2), (8, 2, 3)]:
        yield (small_numbers(*shape),)


def _two_way_outputs() -> Iterator[tuple[Tensor, Tensor]]:
    for lengths, width, hidden in BATCHES:
        yield small_numbers(len(lengths), width, 2 * hidden), torch.tensor(lengths)


def _wide_batches() -> Iterator[tuple[nn.GRU, Tensor, Tensor]]:
    for index, lengths in enumerate(LENGTHS):
        gru = nn.GRU(1, 1, batch_first=True, bidirectional=True)
        width = max(lengths) + (2 if index % 3 == 1 else 1)
        yield gru, small_numbers(len(lengths), width, 1) / 10, torch.tensor(lengths)


@exercise(lambda: [(torch.tensor(lengths),) for lengths in SORTED_LENGTHS])
def batch_sizes_of(lengths: Tensor) -> list[int]:
    sizes = [0] * int(lengths.max())
    for length in lengths.tolist():
        for step in range(length):
            sizes[step] += 1
    return sizes


@exercise(_rows_to_find)
def one_row(tokens: Tensor, batch_sizes: Tensor, row: int) -> Tensor:
    found, start = [], 0
    for size in batch_sizes.tolist():
        if row < size:
            found.append(tokens[start + row])
        start += size
    return torch.stack(found)


@exercise(_two_way_states)
def top_layer(h_n: Tensor) -> Tensor:
    return torch.stack([torch.cat([h_n[-2, row], h_n[-1, row]]) for row in range(h_n.shape[1])])


@exercise(_two_way_outputs)
def state_from_output(output: Tensor, lengths: Tensor) -> Tensor:
    half = output.shape[2] // 2
    states = []
    for row, length in enumerate(lengths.tolist()):
        states.append(torch.cat([output[row, length - 1, :half], output[row, 0, half:]]))
    return torch.stack(states)


@exercise(_wide_batches)
def residual(gru: nn.GRU, data: Tensor, lengths: Tensor) -> Tensor:
    result = data.repeat(1, 1, 2)
    for row, length in enumerate(lengths.tolist()):
        result[row, :length] += gru(data[row, :length])[0]
    return result


@exercise(_packed_fields)
def unpack_by_hand(tokens: Tensor, batch_sizes: Tensor) -> Tensor:
    data = tokens.new_zeros(int(batch_sizes[0]), len(batch_sizes))
    remaining = iter(tokens)
    for step, size in enumerate(batch_sizes.tolist()):
        for row in range(size):
            data[row, step] = next(remaining)
    return data
