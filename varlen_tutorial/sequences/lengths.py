"""Lengths: checking them, and turning them into masks and positions.

Lengths live on the CPU. Every index is worked out there and then sent to the data's device, so
Python never has to wait for a GPU to find out how long a row is.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

Integers: TypeAlias = Tensor | np.ndarray | Sequence[int]


def as_integer(value: Any, name: str) -> int:
    """Return ``value`` as an int, refusing the floats and bools that ``int()`` would accept."""
    if isinstance(value, Tensor | np.ndarray | np.generic) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, int):
        raise TypeError(f"{name} must be one integer, but it is {value!r}.")
    return value


def as_integers(values: Integers, name: str) -> Tensor:
    """Return a list, array or tensor with one integer per row as a CPU int64 tensor."""
    if isinstance(values, np.ndarray):
        values = torch.tensor(values.copy()) if values.dtype.kind in "biuf" else values.tolist()
    if not isinstance(values, Tensor):
        if isinstance(values, str | bytes) or not isinstance(values, Sequence):
            raise TypeError(
                f"{name} must be a list, array or tensor with one integer per row, "
                f"but its type is {type(values).__name__}."
            )
        integers = [
            value if type(value) is int else as_integer(value, f"{name}[{row}]")
            for row, value in enumerate(values)
        ]
        return torch.tensor(integers, dtype=torch.int64, device="cpu")
    if values.numel() and (values.dtype == torch.bool or is_inexact(values.dtype)):
        raise TypeError(
            f"{name} must hold integers, but its dtype is {values.dtype}. Use .long() on whole "
            "numbers, or mask.sum(dim=1) to turn a boolean mask into lengths."
        )
    if values.ndim != 1:
        raise ValueError(
            f"{name} must have shape (B,), one integer per row, but has shape "
            f"{tuple(values.shape)}. For a column or a single row, use .reshape(-1)."
        )
    if values.is_meta:
        raise ValueError(f"{name} is on the meta device, which holds no values. Use the CPU.")
    return values.to("cpu", torch.int64)


def is_inexact(dtype: torch.dtype) -> bool:
    """Whether ``dtype`` can hold fractions."""
    return dtype.is_floating_point or dtype.is_complex


def first_true(flags: Tensor) -> int:
    """The index of the first True, for naming the offending row in a message."""
    return int(flags.nonzero()[0])


def as_lengths(lengths: Integers) -> Tensor:
    """Return ``lengths`` as a CPU int64 tensor of shape ``(B,)`` with no negative entry."""
    lengths = as_integers(lengths, "lengths")
    if (lengths < 0).any():
        row = first_true(lengths < 0)
        raise ValueError(f"lengths[{row}] is {int(lengths[row])}, but a length is 0 or more.")
    return lengths


def longest(lengths: Tensor) -> int:
    """The greatest length, or 0 for a batch with no rows."""
    return int(lengths.max()) if len(lengths) else 0


def padded_width(lengths: Tensor, total_length: int | None) -> int:
    """The width to pad to: ``total_length`` if it is given and holds every row."""
    if total_length is None:
        return longest(lengths)
    width = as_integer(total_length, "total_length")
    if width < 0:
        raise ValueError(f"total_length is {width}, but a width is 0 or more.")
    if width < longest(lengths):
        row = first_true(lengths > width)
        raise ValueError(
            f"total_length is {width}, but row {row} has {int(lengths[row])} steps. "
            f"Use at least {longest(lengths)}, or truncate the rows first."
        )
    return width


def checked_lengths(
    data: Tensor, lengths: Integers, *, name: str = "data", time_dim: int = 1
) -> Tensor:
    """Return ``lengths`` as :func:`as_lengths` does, having checked that they fit ``data``."""
    if not isinstance(data, Tensor) or data.is_nested:
        found = "a nested tensor" if isinstance(data, Tensor) else f"a {type(data).__name__}"
        raise TypeError(
            f"{name} must be a padded tensor of shape (B, T, ...), but it is {found}. "
            "Get one with `data, lengths = pad(rows)` or `data, lengths = unpack(packed)`."
        )
    shape = tuple(data.shape)
    if data.ndim < 2:
        raise ValueError(
            f"{name} must have shape (B, T, ...), but has shape {shape}. "
            "For a single row, add the batch axis with .unsqueeze(0)."
        )
    if not -data.ndim < time_dim < data.ndim or time_dim == 0:
        raise ValueError(
            f"dim is {time_dim}, but it must be an axis of {name}, of shape {shape}, "
            "other than the batch axis 0."
        )
    lengths = as_lengths(lengths)
    if len(lengths) != shape[0]:
        raise ValueError(
            f"lengths has {len(lengths)} entries, but {name} of shape {shape} has {shape[0]} "
            "rows. Give one length per row, and put the batch axis first."
        )
    width = shape[time_dim]
    if longest(lengths) > width:
        row = first_true(lengths > width)
        raise ValueError(
            f"lengths[{row}] is {int(lengths[row])}, but {name} of shape {shape} is only {width} "
            "steps wide. If you truncated or downsampled the rows, update their lengths too."
        )
    return lengths


def send(indices: Tensor, device: torch.device) -> Tensor:
    """Copy a CPU tensor to ``device`` without waiting for the work queued there."""
    return indices.to(device, non_blocking=device.type == "cuda")


def length_mask(
    lengths: Integers,
    total_length: int | None = None,
    *,
    device: torch.device | str | None = None,
) -> Tensor:
    """Make the mask that is True at real steps and False at padding.

    Args:
        lengths: One length per row.
        total_length: The mask's width. By default, the greatest length.
        device: Where to put the mask. By default, where ``lengths`` is.

    Returns:
        A bool tensor of shape ``(B, T)``.

    Example:
        >>> length_mask([1, 3, 0])
        tensor([[ True, False, False],
                [ True,  True,  True],
                [False, False, False]])
    """
    if device is None:
        device = lengths.device if isinstance(lengths, Tensor) else "cpu"
    lengths = as_lengths(lengths)
    steps = torch.arange(padded_width(lengths, total_length), device=device)
    return steps < send(lengths, steps.device)[:, None]


def real_positions(lengths: Tensor, width: int) -> Tensor:
    """Where the real tokens lie once ``(B, T)`` is flattened to ``(B * T,)``, row after row."""
    return length_mask(lengths, width).flatten().nonzero().squeeze(1)
