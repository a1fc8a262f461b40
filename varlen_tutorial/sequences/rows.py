"""Turning the rows that people have (tensors, arrays, lists) into tensors that agree.

``pad_sequence`` casts every row to the first row's dtype and broadcasts shapes where it can.
Here a disagreement is an error that names the row.
"""

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from varlen_tutorial.sequences.dtypes import is_inexact

_USE_COLLATE = "For samples with several fields, such as (sequence, label), use Collate."


def as_rows(sequences: Iterable[Any], dtype: torch.dtype | None = None) -> list[Tensor]:
    """Return one tensor per sequence, all with the same dtype, device and feature shape."""
    if isinstance(sequences, str | Mapping) or not isinstance(sequences, Iterable):
        raise TypeError(f"sequences must be a list of rows, not a {type(sequences).__name__}.")
    given = list(sequences)
    if not given:
        raise ValueError("sequences is empty. Give at least one row; the row may be empty.")
    rows = [_as_tensor(row, index, dtype) for index, row in enumerate(given)]

    leader, dtype = _leader_and_dtype(given, rows, dtype)
    features, device = rows[leader].shape[1:], rows[leader].device

    for index, row in enumerate(rows):
        if row.shape[1:] != features and row.shape != (0,):
            raise ValueError(
                f"sequences[{index}] has shape {tuple(row.shape)}, but sequences[{leader}] has "
                f"shape {tuple(rows[leader].shape)}. Rows may differ on their first axis only."
            )
        if not len(row):
            rows[index] = row.to(device, dtype).reshape(0, *features)
        elif row.dtype == dtype and row.device == device:
            continue
        elif not _has_own_dtype(given[index]) and torch.can_cast(row.dtype, dtype):
            rows[index] = _adapt(given[index], index, dtype).to(device)
        elif row.dtype != dtype:
            raise TypeError(
                f"sequences[{index}] has dtype {row.dtype}, but sequences[{leader}] has {dtype}. "
                "Convert one of them, or pass dtype= to convert them all."
            )
        else:
            raise ValueError(
                f"sequences[{index}] is on {row.device}, but sequences[{leader}] is on {device}. "
                "Move the rows to one device."
            )
    return rows


def _leader_and_dtype(
    given: list[Any], rows: list[Tensor], dtype: torch.dtype | None
) -> tuple[int, torch.dtype]:
    """Choose the row that the others must agree with, and the dtype of the batch."""
    # An empty row holds no values, so it follows the others: torch.tensor([]) is float32 by chance.
    with_values = [index for index, row in enumerate(rows) if len(row)]
    candidates = with_values or sorted(range(len(rows)), key=lambda index: -rows[index].ndim)
    for index in candidates:
        if _has_own_dtype(given[index]):
            return index, rows[index].dtype
    if dtype is None:
        dtypes = {rows[index].dtype for index in with_values} or {torch.int64}
        dtype = reduce(torch.promote_types, dtypes)
    return candidates[0], dtype


def _adapt(numbers: Any, index: int, dtype: torch.dtype) -> Tensor:
    """Give Python numbers their neighbours' dtype, unless they would wrap around or overflow."""
    adapted, exact = _as_tensor(numbers, index, dtype), _as_tensor(numbers, index, torch.cdouble)
    changed = adapted.isinf() != exact.isinf() if is_inexact(dtype) else adapted != exact
    if changed.any():
        raise ValueError(
            f"sequences[{index}] holds a number that {dtype}, the other rows' dtype, cannot hold. "
            "Pass dtype= to choose a wider one."
        )
    return adapted


def _has_own_dtype(row: Any) -> bool:
    """Python numbers adapt to their neighbours. Tensors and arrays, even in a list, do not."""
    if isinstance(row, list | tuple) and row:
        return _has_own_dtype(row[0])
    return isinstance(row, Tensor | np.ndarray | np.generic)


def _as_tensor(row: Any, index: int, dtype: torch.dtype | None) -> Tensor:
    name = f"sequences[{index}]"
    if isinstance(row, Mapping) or (isinstance(row, tuple) and not all(map(np.isscalar, row))):
        raise TypeError(f"{name} is a {type(row).__name__} of fields, not a row. {_USE_COLLATE}")
    if isinstance(row, str | bytes):
        raise TypeError(f"{name} is text. Turn it into a list of token ids first.")
    try:
        tensor = _convert(row, dtype)
    except (TypeError, ValueError, RuntimeError, OverflowError) as error:
        raise ValueError(
            f"{name} cannot become a tensor ({error}). A row holds numbers only, and each of "
            "its steps has the same shape and dtype."
        ) from error
    if tensor.ndim == 0:
        raise ValueError(f"{name} is one number, not a row. For a single row, write pad([row]).")
    return tensor


def _convert(row: Any, dtype: torch.dtype | None) -> Tensor:
    if isinstance(row, Tensor):
        return row if dtype is None else row.to(dtype)
    if isinstance(row, np.ndarray):
        return torch.as_tensor(row.copy(), dtype=dtype)  # a copy has no negative strides
    if isinstance(row, list) and row and isinstance(row[0], Tensor | np.ndarray):
        steps = [_convert(step, dtype) for step in row]
        if len({step.dtype for step in steps}) > 1:
            raise TypeError("its steps differ in dtype")
        return torch.stack(steps)
    return torch.tensor(row, dtype=dtype)
