"""Exercises on restoring the order of rows."""

from collections.abc import Iterator

import torch
from torch import Tensor

from varlen_tutorial.teaching.exercises.cases import small_numbers
from varlen_tutorial.teaching.exercises.checker import exercise

ORDERS = ([0], [1, 0], [2, 0, 1], [1, 2, 0], [3, 0, 2, 1], [2, 4, 1, 0, 3])


def _sorted_states() -> Iterator[tuple[Tensor, Tensor]]:
    sizes = [(3, 1), (1, 2), (1, 1), (2, 1), (2, 3), (4, 2)]
    for order, (layers, hidden) in zip(ORDERS, sizes, strict=True):
        yield small_numbers(layers, len(order), hidden), torch.tensor(order)


def _two_sorts() -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    for order in ORDERS:
        for other in (torch.arange(len(order)), torch.randperm(len(order))):
            yield 10 * (1 + torch.randperm(len(order))), torch.tensor(order), other


@exercise(lambda: [(torch.tensor(order),) for order in ORDERS])
def inverse(order: Tensor) -> list[int]:
    return [order.tolist().index(row) for row in range(len(order))]


@exercise(_sorted_states)
def restore_state(h_n: Tensor, order: Tensor) -> Tensor:
    restored = torch.empty_like(h_n)
    for position, row in enumerate(order.tolist()):
        restored[:, row] = h_n[:, position]
    return restored


@exercise(_two_sorts)
def line_up(answers: Tensor, answer_order: Tensor, question_order: Tensor) -> Tensor:
    by_row = dict(zip(answer_order.tolist(), answers, strict=True))
    return torch.stack([by_row[row] for row in question_order.tolist()])
