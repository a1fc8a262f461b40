"""Making rows agree in dtype, device and feature shape.

``pad_sequence`` casts every row to the first row's dtype and broadcasts shapes where it can.
Here a disagreement, or a cast that would change a value, is an error that names the row.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import reduce
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from varlen_tutorial.sequences.dtypes import WIDE_UNSIGNED, changed_by_cast, is_inexact, may_change
from varlen_tutorial.sequences.reading import USE_UNPACK, Reading, read_row
from varlen_tutorial.sequences.recording import differ


def as_rows(sequences: Iterable[Any], dtype: torch.dtype | None = None) -> list[Tensor]:
    """Return one tensor per sequence, all with the same dtype, device and feature shape."""
    if dtype is not None and not isinstance(dtype, torch.dtype):
        raise TypeError(
            f"dtype must be one of torch's, such as torch.float32 or torch.int64, not {dtype!r}."
        )
    readings = [
        read_row(row, f"sequences[{index}]", will_convert=dtype is not None)
        for index, row in enumerate(_as_list(sequences))
    ]
    rows = [reading.values for reading in readings]
    # An empty row holds no values, so it follows the others: torch.tensor([]) is float32 by chance.
    filled = [index for index, row in enumerate(rows) if differ(row.shape[0], 0)]
    candidates = filled or sorted(range(len(rows)), key=lambda index: -rows[index].ndim)
    leader = next((index for index in candidates if not readings[index].adapts), candidates[0])
    features, device = rows[leader].shape[1:], rows[leader].device
    batch_dtype = dtype or _common_dtype(readings[leader], [readings[index] for index in filled])

    for index, row in enumerate(rows):
        if differ(row.shape[1:], features) and row.shape != (0,):
            raise ValueError(_shapes_differ(rows, index, leader))
    to_cast: dict[Any, dict[int, Reading]] = defaultdict(dict)
    for index in filled:
        values, own, adapts, numbers = readings[index]
        if not (dtype or own == batch_dtype or (adapts and torch.can_cast(own, batch_dtype))):
            raise TypeError(
                f"sequences[{index}] has dtype {own}, but sequences[{leader}] has {batch_dtype}. "
                "Convert one of them, or pass dtype= to convert them all."
            )
        if values.device != device and not adapts:
            raise ValueError(
                f"sequences[{index}] is on {values.device}, but sequences[{leader}] is on "
                f"{device}. Move the rows to one device."
            )
        if values.dtype != batch_dtype or values.device != device or numbers is not None:
            to_cast[values.dtype, values.device][index] = readings[index]

    for kind in to_cast.values():  # one cast and one check serve all the rows of a kind
        sizes = [rows[index].shape[0] for index in kind]
        shares = _cast(kind, batch_dtype).to(device).split_with_sizes(sizes)
        for index, share in zip(kind, shares, strict=True):
            rows[index] = share
    for index in set(range(len(rows))) - set(filled):
        rows[index] = rows[index].to(device, batch_dtype).reshape(0, *features)
    return rows


def _as_list(sequences: Iterable[Any]) -> list[Any]:
    advice = None
    if isinstance(sequences, PackedSequence):
        advice = f" {USE_UNPACK}"
    elif getattr(sequences, "_fields", None) in (("data", "lengths"), ("data", "mask")):
        advice = " It is padded already. To get its rows, use unpad(*batch)."
    elif hasattr(sequences, "columns") and hasattr(sequences, "to_numpy"):
        advice = " For one row a group, use [group[columns] for _, group in frame.groupby(key)]."
    elif isinstance(sequences, str | Mapping) or not isinstance(sequences, Iterable):
        advice = ""
    if advice is not None:
        kind = type(sequences).__name__
        raise TypeError(f"sequences must be a list of rows, not a {kind}.{advice}")
    given = list(sequences)
    if not given:
        raise ValueError("sequences is empty. Give at least one row; the row may be empty.")
    return given


def _common_dtype(leader: Reading, filled: list[Reading]) -> torch.dtype:
    if not leader.adapts:
        return leader.dtype
    dtypes = {reading.dtype for reading in filled} or {torch.int64}
    if len(dtypes) > 1:  # torch cannot promote these
        dtypes = {torch.int64 if dtype in WIDE_UNSIGNED else dtype for dtype in dtypes}
    return reduce(torch.promote_types, dtypes)


def _shapes_differ(rows: list[Tensor], index: int, leader: int) -> str:
    ours, theirs = tuple(rows[index].shape), tuple(rows[leader].shape)
    message = (
        f"sequences[{index}] has shape {ours}, but sequences[{leader}] has shape {theirs}. "
        "Rows may differ on their first axis only."
    )
    if len(ours) == len(theirs) and ours[:-1] == theirs[:-1]:
        message += " If time is last, as in audio, move it to the front with row.movedim(-1, 0)."
    return message


def _cast(readings: dict[int, Reading], dtype: torch.dtype) -> Tensor:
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
        return after
    if suspect.any():
        for index, reading in readings.items():
            _check_each_number(reading, dtype, f"sequences[{index}]")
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
