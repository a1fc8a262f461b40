"""Cutting concatenated rows into rectangles, and joining them again.

Neighbouring rows of one length form a block, ``(rows, heads, length, D)``, with no padding, no mask
and no copy. Where there are many short rows, a call of attention for each costs more than the
attention itself. Then it pays to sort the rows first, so that each length makes a single block.
"""

from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor

from varlen_tutorial.sequences.lengths import send

# On a CPU, one more call costs about as much as sorting this many of the query's values.
VALUES_PER_CALL = 40_000


class Plan(NamedTuple):
    blocks: list[tuple[int, int]]
    """Each block's number of rows, and their length."""
    order: Tensor | None = None
    """If the rows are sorted first, where each token comes from."""
    restore: Tensor | None = None


def plan_blocks(lengths: Tensor, query: Tensor) -> Plan:
    """Take the rows as they lie, or sort them by length: whichever costs less.

    Example:
        >>> plan_blocks(torch.tensor([2, 1, 1, 2]), torch.zeros(6, 4, 16))[:2]
        ([(2, 1), (2, 2)], tensor([2, 3, 0, 1, 4, 5]))
    """
    if not sorting_pays(lengths, query):
        return Plan(_blocks(lengths.tolist()))
    by_length = _blocks(sorted(lengths.tolist()))
    order = lengths.repeat_interleave(lengths).argsort(stable=True)
    return Plan(by_length, send(order, query.device), send(order.argsort(), query.device))


def sorting_pays(lengths: Tensor, query: Tensor) -> bool:
    """Whether the calls that sorting the rows would save cost more than the sort."""
    sizes = list(filter(None, lengths.tolist()))
    saved = sum(1 for _ in groupby(sizes)) - len(set(sizes))
    return saved * VALUES_PER_CALL > query.numel()


def _blocks(lengths: list[int]) -> list[tuple[int, int]]:
    blocks = [(len(list(rows)), length) for length, rows in groupby(filter(None, lengths))]
    return blocks or [(1, 0)]  # with no tokens, an empty call still gives the shape and the graph


# Each of these two is the other's backward pass. Autograd would work that out too, but its
# bookkeeping for every view of every block would outweigh the attention of short rows.


class Cut(torch.autograd.Function):
    """From ``(N, heads, D)`` to one ``(rows, heads, length, D)`` for each block."""

    @staticmethod
    def forward(ctx: Any, plan: Plan, whole: Tensor) -> tuple[Tensor, ...]:
        ctx.plan = plan
        if plan.order is not None:
            whole = whole.index_select(0, plan.order)
        parts = whole.split_with_sizes([rows * length for rows, length in plan.blocks])
        _, heads, size = whole.shape
        return tuple(
            part.view(rows, length, heads, size).transpose(1, 2)
            for part, (rows, length) in zip(parts, plan.blocks, strict=True)
        )

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, Join.apply(ctx.plan, *gradients)


class Join(torch.autograd.Function):
    """From one ``(rows, heads, length, D)`` for each block to ``(N, heads, D)``."""

    @staticmethod
    def forward(ctx: Any, plan: Plan, *parts: Tensor) -> Tensor:
        ctx.plan = plan
        whole = torch.cat([part.transpose(1, 2).flatten(0, 1) for part in parts])
        return whole if plan.restore is None else whole.index_select(0, plan.restore)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return None, *Cut.apply(ctx.plan, gradient)
