"""Changing the order of rows, or of the steps within them, and changing it back."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar, overload

import numpy as np
import torch
from torch import Tensor

from varlen_tutorial.sequences.dtypes import movable
from varlen_tutorial.sequences.integers import Integers, as_integers, first_true
from varlen_tutorial.sequences.lengths import LengthsOrMask, as_lengths, checked_mask, send
from varlen_tutorial.sequences.masks import as_mask, is_mask, read_back
from varlen_tutorial.sequences.padding import take_tokens
from varlen_tutorial.sequences.recording import differ, guarded, is_recording

Item = TypeVar("Item")


class Ordering(NamedTuple):
    """A sort and its inverse: ``x[order][restore]`` equals ``x``."""

    order: Tensor
    """Sorted row ``i`` is the caller's row ``order[i]``."""
    restore: Tensor
    """The caller's row ``i`` is sorted row ``restore[i]``."""


def sort_by_length(lengths: LengthsOrMask) -> Ordering:
    """Find the order that puts the longest row first. Rows of equal length keep their order.

    Args:
        lengths: One length per row, or a ``(B, T)`` mask.

    Example:
        >>> sort_by_length([5, 3, 6])
        Ordering(order=tensor([2, 0, 1]), restore=tensor([1, 2, 0]))
    """
    counts = read_back(as_mask(lengths)).sum(dim=1) if is_mask(lengths) else as_lengths(lengths)
    order = counts.argsort(descending=True, stable=True)
    return Ordering(order, order.argsort())


@overload
def restore_order(values: Tensor, order: Integers, *, dim: int = 0) -> Tensor: ...
@overload
def restore_order(values: Sequence[Item], order: Integers, *, dim: int = 0) -> list[Item]: ...
def restore_order(values: Any, order: Integers, *, dim: int = 0) -> Any:
    """Undo a sort or a sampler: put item ``i`` back at position ``order[i]``.

    Args:
        values: A tensor, or a list with one item for each row, in the changed order. Several
            results of one call, such as ``(scores, labels)`` or an LSTM's ``(h, c)``, are
            refused: restore each in turn.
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
        return movable(values).index_select(dim, send(restore, values.device)).to(values.dtype)
    # Named tuples such as Padded hold fields, not rows.
    if not isinstance(values, list) and type(values) is not tuple:
        advice = " Pass list(values)." if isinstance(values, np.ndarray) else ""
        raise TypeError(
            f"values must be a tensor or a list, not a {type(values).__name__}.{advice}"
        )
    if dim != 0:
        raise ValueError(
            f"dim is {dim}, but a {type(values).__name__} has only dim 0. "
            "Restore an LSTM's h_n and c_n one at a time."
        )
    if torch.jit.is_tracing():
        raise TypeError("A trace would freeze the order of a list. Restore a tensor instead.")
    if _holds_batches(values):
        raise ValueError(
            f"values is a {type(values).__name__} that may hold whole batches, such as (scores, "
            "labels) or an LSTM's (h, c). Restore those one at a time, with dim=1 for a state."
            + (" If it holds rows, pass list(values)." if isinstance(values, tuple) else "")
        )
    return [values[index] for index in _inverse(order, len(values), dim).tolist()]


def _holds_batches(values: Sequence[Any]) -> bool:
    """Whether the items could be the results of one call, and not the rows of one result."""
    if isinstance(values, tuple):
        return not all(map(np.isscalar, values))
    # A DataLoader gives its fields in a list. Each has an entry a row, but they are not alike.
    if not all(getattr(item, "shape", ())[:1] == (len(values),) for item in values):
        return False
    return len({(len(item.shape), getattr(item, "dtype", None)) for item in values}) > 1


def _inverse(order: Integers, count: int, dim: int) -> Tensor:
    order = as_integers(order, "order")
    if differ(order.shape[0], count):
        raise ValueError(
            f"order has {len(order)} entries, but values has {count} on dim {dim}. "
            "Give one index per row, and the dim that holds the rows (1 for h_n)."
        )
    positions = torch.arange(count, device="cpu")
    missing = ~torch.isin(positions, order)
    if is_recording():
        order = guarded(order, missing, "order is not a permutation.")
    elif missing.any():
        raise ValueError(
            f"order is not a permutation: it must hold each of 0 to {count - 1} once, "
            f"but {first_true(missing)} is missing."
        )
    return torch.empty_like(order).index_copy_(0, order, positions)


def reverse_rows(data: Tensor, lengths: LengthsOrMask) -> Tensor:
    """Reverse each row's real steps, and leave the padding where it is.

    Args:
        data: Shape ``(B, T, *features)``.
        lengths: One length per row, or a ``(B, T)`` mask.

    Example:
        >>> reverse_rows(*pad([[1, 2, 3], [4]]))
        tensor([[3, 2, 1],
                [4, 0, 0]])
    """
    mask = checked_mask(data, lengths, on_cpu=True)
    batch_size, width = mask.shape
    places = torch.arange(batch_size * width, device="cpu").view(batch_size, width)
    # Number each row's real steps 1, 2, 3 and also 3, 2, 1. Padding is number 0.
    forwards = mask.long().cumsum(dim=1) * mask
    backwards = (mask.sum(dim=1, keepdim=True) + 1 - forwards) * mask
    place_of_number = places.new_zeros(batch_size, width + 1).scatter(1, forwards, places)
    sources = torch.where(mask, place_of_number.gather(1, backwards), places)
    return take_tokens(data, sources.flatten()).view(data.shape)
