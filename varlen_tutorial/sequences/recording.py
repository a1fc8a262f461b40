"""Staying right while torch records a model: in a trace, ``torch.compile`` or an export.

A recording keeps the tensor operations and forgets the Python around them. So a length must never
become a Python number, and a check of values must itself be a tensor operation.
"""

import warnings
from typing import Any

import torch
from torch import Tensor


def is_recording() -> bool:
    """Whether this call is being recorded, to be replayed on other inputs."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing()


def guarded(values: Tensor, bad: Tensor, message: str) -> Tensor:
    """Return ``values``, by operations that fail on replay if any of ``bad`` is True."""
    count = bad.sum()
    if torch.compiler.is_compiling() and hasattr(torch, "_assert_async"):
        torch._assert_async(count == 0, message)
    # Traces and ONNX files drop assertions, but they do refuse an index that is out of range.
    return values[None].index_select(0, count[None])[0]


def differ(size: Any, other: Any) -> bool:
    """Compare two sizes or shapes for a check. A trace would warn that it forgets the check."""
    if not torch.jit.is_tracing():
        return size != other
    with warnings.catch_warnings(action="ignore", category=torch.jit.TracerWarning):
        return bool(size != other)
