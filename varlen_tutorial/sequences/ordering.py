"""Changing the order of rows, or of the steps within them, and changing it back."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar, overload

import torch
from torch import Tensor

from varlen_tutorial.sequences.lengths import (
    Integers,
    as_integers,
    as_lengths,
    checked_lengths,
    first_true,
    send,
)
from varlen_tutorial.sequences.padding import take_tokens

Item = TypeVar("Item")


class Ordering(NamedTuple):
    """A sort and its inverse: ``x[order][restore]`` equals ``x``."""

    order: Tensor
    """Sorted row ``i`` is the caller's row ``order[i]``."""
    restore: Tensor
    """The caller's row ``i`` is sorted row ``restore[i]``."""


def sort_by_length(lengths: Integers) -> Ordering:
    """Find the order that puts the longest row first. Rows of equal length keep their order.

    Args:
        lengths: One length per row.

    Example:
        >>> sort_by_length([5, 3, 6])
        Ordering(order=tensor([2, 0, 1]), restore=tensor([1, 2, 0]))
    """
    order = as_lengths(lengths).argsort(descending=True, stable=True)
    return Ordering(order, order.argsort())


@overload
def restore_order(values: Tensor, order: Integers, *, dim: int = 0) -> Tensor: ...
@overload
def restore_order(values: Sequence[Item], order: Integers, *, dim: int = 0) -> list[Item]: ...
def restore_order(values: Any, order: Integers, *, dim: int = 0) -> Any:
    """Undo a sort or a sampler: put item ``i`` back at position ``order[i]``.

    Args:
        values: A tensor or a list, in the changed order.
        order: The indices that *made* the changed order, not their inverse.
        dim: The axis that holds the rows. For ``h_n`` it is 1.

    Example:
        >>> restore_order(["c", "a", "b"], [2, 0, 1])
        ['a', 'b', 'c']
    """
    if isinstance(values, Tensor):
        if not -values.ndim <= dim < values.ndim:
            raise ValueError(f"dim is {dim}, but values has shape {tuple(values.shape)}.")
        restore = _inverse(order, values.shape[dim], dim)
        return values.index_select(dim, send(restore, values.device))
    # Named tuples such as Padded hold fields, not rows.
    if not isinstance(values, list) and type(values) is not tuple:
        raise TypeError(f"values must be a tensor or a list, not a {type(values).__name__}.")
    if dim != 0:
        raise ValueError(
            f"dim is {dim}, but a {type(values).__name__} has only dim 0. "
            "Restore an LSTM's h_n and c_n one at a time."
        )
    return [values[index] for index in _inverse(order, len(values), dim).tolist()]


def _inverse(order: Integers, count: int, dim: int) -> Tensor:
    order = as_integers(order, "order")
    if len(order) != count:
        raise ValueError(
            f"order has {len(order)} entries, but values has {count} on dim {dim}. "
            "Give one index per row, and the dim that holds the rows (1 for h_n)."
        )
    positions = torch.arange(count, device="cpu")
    missing = ~torch.isin(positions, order)
    if missing.any():
        raise ValueError(
            f"order is not a permutation: it must hold each of 0 to {count - 1} once, "
            f"but {first_true(missing)} is missing."
        )
    return torch.empty_like(order).index_copy_(0, order, positions)


def reverse_rows(data: Tensor, lengths: Integers) -> Tensor:
    """Reverse each row within its own length, and leave the padding where it is.

    Args:
        data: Shape ``(B, T, *features)``.
        lengths: One length per row.

    Example:
        >>> reverse_rows(*pad([[1, 2, 3], [4]]))
        tensor([[3, 2, 1],
                [4, 0, 0]])
    """
    ends = checked_lengths(data, lengths)[:, None]
    batch_size, width = data.shape[:2]
    steps = torch.arange(width, device="cpu")
    source_steps = torch.where(steps < ends, ends - 1 - steps, steps)
    row_starts = torch.arange(batch_size, device="cpu")[:, None] * width
    return take_tokens(data, (row_starts + source_steps).flatten()).view(data.shape)
