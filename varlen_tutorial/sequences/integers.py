"""Reading integers as people have them: one alone, or one for each row."""

import reprlib
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from varlen_tutorial.sequences.dtypes import is_inexact
from varlen_tutorial.sequences.limits import check_count

Integers: TypeAlias = Tensor | np.ndarray | Sequence[int]


def as_integer(value: Any, name: str) -> int:
    """Return ``value`` as an int, refusing the floats and bools that ``int()`` would accept."""
    if isinstance(value, (Tensor, np.ndarray, np.generic)) and value.ndim == 0:
        if torch.jit.is_tracing() and value.dtype in (torch.int32, torch.int64):
            return value  # type: ignore[return-value]  # in a trace, a size is a tensor
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, (int, torch.SymInt)):
        raise TypeError(f"{name} must be one integer, but it is {reprlib.repr(value)}.")
    return value  # type: ignore[return-value]  # in an export, a size is a symbol


def at_least(least: int, value: int, name: str) -> int:
    """``value`` as an integer, which must not be below ``least``."""
    value = as_integer(value, name)
    if value < least:
        raise ValueError(f"{name} must be at least {least}, but is {value}.")
    return value


def as_integers(values: Integers, name: str) -> Tensor:
    """Return a list, array or tensor with one integer per row as a CPU int64 tensor."""
    if not isinstance(values, Tensor):
        values = _as_tensor(values, name)
    if (values.dtype == torch.bool or is_inexact(values.dtype)) and values.numel():
        advice = " Use .long() on whole numbers." if values.is_floating_point() else ""
        raise TypeError(f"{name} must hold integers, but its dtype is {values.dtype}.{advice}")
    if values.ndim != 1:
        raise ValueError(
            f"{name} must have shape (B,), one integer per row, but has shape "
            f"{tuple(values.shape)}. For a column or a single row, use .reshape(-1)."
        )
    if values.is_meta:
        raise ValueError(f"{name} is on the meta device, which holds no values. Use the CPU.")
    if values.dtype == torch.uint64:  # the upper half would turn negative
        return _as_tensor(values.tolist(), name)
    return values.to("cpu", torch.int64)


def _as_tensor(values: Any, name: str) -> Tensor:
    if hasattr(values, "__array__") and not isinstance(values, np.generic):
        refuse_masked_array(values, name)
        array = np.array(values)  # a copy has no negative strides
        if array.dtype.kind in "biuf":
            return torch.from_numpy(array)
        values = array.tolist()
    if isinstance(values, (str, bytes)) or not isinstance(values, Sequence):
        raise TypeError(
            f"{name} must be a list, array or tensor with one integer per row, "
            f"but its type is {type(values).__name__}."
        )
    check_count(len(values), f"The number of entries in {name} is")
    integers = [
        value if type(value) is int else as_integer(value, f"{name}[{row}]")
        for row, value in enumerate(values)
    ]
    if torch.jit.is_tracing() and integers:  # torch.tensor would freeze traced sizes
        return torch.stack([torch.zeros((), dtype=torch.int64) + value for value in integers])
    if not torch.compiler.is_compiling() and max(map(abs, integers), default=0) >= 2**63:
        row = next(row for row, value in enumerate(integers) if abs(value) >= 2**63)
        raise ValueError(f"{name}[{row}] does not fit in int64.")
    return torch.tensor(integers, dtype=torch.int64, device="cpu")


def refuse_masked_array(values: Any, name: str) -> None:
    """torch would drop NumPy's mask, and take the values that it hides for real ones."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise TypeError(
            f"{name} has masked entries, and a tensor cannot keep NumPy's mask. "
            "Replace them with .filled(value), or drop them with .compressed()."
        )


def first_true(flags: Tensor) -> int:
    """The index of the first True, for naming the offending row in a message."""
    return int(flags.nonzero()[0, 0])
