"""Saying how a reader's result differs from the right one."""

from numbers import Number
from typing import Any

import numpy as np
import torch
from torch import Tensor


def difference(result: Any, expected: Any) -> str | None:
    """Say how ``result`` differs from ``expected``, or return None if it does not."""
    if isinstance(expected, Tensor):
        return _tensor_difference(result, expected)
    if isinstance(result, Tensor | np.ndarray | np.generic):
        result = result.tolist()
    if isinstance(expected, list | tuple):
        wanted = f"a {type(expected).__name__} of length {len(expected)}"
        if not isinstance(result, list | tuple | range):
            return f"Expected {wanted}, not {_type_of(result)}."
        if len(result) != len(expected):
            return f"Expected {wanted}, not of length {len(result)}."
        return next(filter(None, map(difference, result, expected)), None)
    if isinstance(expected, float) and isinstance(result, int | float):
        return _tensor_difference(torch.tensor(float(result)), torch.tensor(expected))
    if isinstance(expected, Number | str) and type(result) is not type(expected):
        return f"Expected {_type_of(expected)}, not {_type_of(result)}."  # 1.0 is no index
    return None if result == expected else "The values differ."


def was_changed(after: Any, before: Any) -> bool:
    """Whether a call left an argument other than it was."""
    if isinstance(before, list | tuple):
        return len(after) != len(before) or any(map(was_changed, after, before))
    return isinstance(before, Tensor | int | float) and difference(after, before) is not None


def _tensor_difference(result: Any, expected: Tensor) -> str | None:
    if isinstance(result, np.ndarray | np.generic) and result.dtype.kind in "biuf":
        # NumPy's usual widths are not torch's, so only the kind of number has to agree.
        same_kind = result.dtype.kind == expected.detach().numpy().dtype.kind
        result = torch.tensor(result.copy(), dtype=expected.dtype if same_kind else None)
    if not isinstance(result, Tensor):
        return f"The result should be a tensor, not {_type_of(result)}."
    if result.shape != expected.shape:
        return f"The shape should be {tuple(expected.shape)}, not {tuple(result.shape)}."
    if result.dtype != expected.dtype:
        return f"The dtype should be {expected.dtype}, not {result.dtype}."
    result = result.cpu()
    if not expected.is_floating_point():
        return None if result.equal(expected) else "The values differ."
    if torch.allclose(result, expected, rtol=1e-4, atol=1e-5, equal_nan=True):
        return None
    gap = (result - expected).abs().max().item()
    # The two would look alike when printed.
    return f"The values differ, by up to {gap:.1g}." if gap < 1e-3 else "The values differ."


def _type_of(value: Any) -> str:
    name = type(value).__name__
    return "None" if value is None else f"{'an' if name[0] in 'aeiou' else 'a'} {name}"
