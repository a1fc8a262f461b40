"""Casting rows to their batch's dtype, or naming the value that the cast would spoil."""

from numbers import Integral

import numpy as np
import torch
from torch import Tensor

from varlen_tutorial.sequences.dtypes import changed_by_cast, is_inexact, may_change
from varlen_tutorial.sequences.reading import Reading

# Neighbouring steps that are at least this far apart must stay apart.
SMALLEST_STEP = 1e-3


def cast_rows(readings: dict[int, Reading], dtype: torch.dtype, may_round: bool) -> Tensor:
    """Join these rows and cast them, unless that would change a value."""
    before = torch.cat([reading.values for reading in readings.values()])
    if before.is_complex() and not dtype.is_complex:
        raise TypeError(f"sequences[{min(readings)}] is complex, but {dtype} is not. Use .real.")
    after = before.to(dtype)
    if any(reading.numbers is not None for reading in readings.values()) and not before.is_meta:
        # An integer that stood among floats is a float by now, so only the numbers as given can
        # tell. But a float dtype holds every small integer, and no small float overflows.
        limit = 2 / torch.finfo(dtype if is_inexact(dtype) else before.dtype).eps
        suspect = before.abs() >= limit
        if not is_inexact(dtype):
            suspect |= changed_by_cast(before, after)
    elif may_change(before, dtype):
        suspect = changed_by_cast(before, after)
    else:
        suspect = None
    if suspect is not None and suspect.any():
        for index, reading in readings.items():
            _check_each_number(reading, dtype, f"sequences[{index}]")
    if not may_round and before.is_floating_point() and dtype.itemsize < before.itemsize:
        _check_rounding(readings, before, after)
    return after


def _check_each_number(reading: Reading, dtype: torch.dtype, name: str) -> None:
    before = reading.values.detach().cpu().flatten()
    after = before.to(dtype)
    changed = changed_by_cast(before, after).tolist()
    numbers = before.tolist() if reading.numbers is None else reading.numbers
    if hasattr(numbers, "astype"):  # or a data frame would give its integers as floats
        numbers = numbers.astype(object)
    each = zip(np.array(numbers, dtype=object).flat, after.tolist(), changed, strict=True)
    for number, result, is_changed in each:
        if is_changed or (isinstance(number, Integral) and int(number) != result):
            raise ValueError(
                f"{name} holds {number}, which {dtype} cannot hold: it would become {result}. "
                "Pass a dtype= that can, or convert the row yourself."
            )


def _check_rounding(readings: dict[int, Reading], before: Tensor, after: Tensor) -> None:
    """Refuse a rounding that nobody asked for, if it spoils large numbers such as timestamps."""
    before, after, dtype = before.detach(), after.detach().to(before.dtype), after.dtype
    size, eps = before.abs(), torch.finfo(dtype).eps
    if not (size >= SMALLEST_STEP / eps).any():
        return
    # From 2 / eps, even whole numbers are rounded. Past int64, a number is only a magnitude.
    spoilt = (after != before) & (size >= 2 / eps) & (size < 2.0**63)
    merged = (after.diff(dim=0) == 0) & (before.diff(dim=0).abs() >= SMALLEST_STEP)
    ends = torch.tensor([len(reading.values) for reading in readings.values()]).cumsum(0)
    merged[ends[:-1] - 1] = False  # a row's last step is no neighbour of the next row's first
    spoilt[1:] |= merged
    if spoilt.any():
        place = tuple(spoilt.nonzero()[0].tolist())
        row = list(readings)[int((ends <= place[0]).sum())]
        raise ValueError(
            f"sequences[{row}] holds {before[place].item()}, which {dtype} cannot hold: it would "
            f"become {after[place].item()}. If these are times, subtract a start time first. "
            f"Or pass dtype=torch.float64 to keep the digits, or dtype={dtype} to round them."
        )
