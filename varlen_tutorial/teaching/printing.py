"""Printing values and errors the same way on every device."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

DECIMALS = 3


def format_value(value: Any) -> str:
    """Write ``value`` with floats rounded, and without a tensor's device or ``grad_fn``."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        value = torch.tensor(value.copy())
    if isinstance(value, Tensor):
        if value.ndim == 0:
            return format_value(value.item())
        values = value.detach().cpu()
        if values.is_floating_point():
            values = values.double().round(decimals=DECIMALS) + 0.0  # adding 0.0 turns -0.0 to 0.0
        return np.array2string(
            values.numpy(), separator=", ", suppress_small=True, floatmode="maxprec_equal"
        )
    if isinstance(value, torch.Size):
        return str(tuple(value))
    if isinstance(value, float):
        return str(round(value, DECIMALS) + 0.0)
    if isinstance(value, list | tuple):
        items = [repr(item) if isinstance(item, str) else format_value(item) for item in value]
        separator = ",\n" if any("\n" in item for item in items) else ", "
        inside = separator.join(items).replace("\n", "\n ")
        return f"[{inside}]" if isinstance(value, list) else f"({inside})"
    return str(value)


def format_named(values: dict[str, Any]) -> str:
    """One ``name: value`` per line, with the values lined up."""
    indent = max(map(len, values), default=0) + 2
    lines = [
        f"{name + ':':<{indent}}" + format_value(value).replace("\n", "\n" + " " * indent)
        for name, value in values.items()
    ]
    return "\n".join(line.rstrip() for line in "\n".join(lines).splitlines())


def show(**values: Any) -> None:
    """Print each value after its name, rounded to three decimals.

    Example:
        >>> show(mean=torch.tensor([0.12345, -2.0]), shape=torch.Size([2, 3]))
        mean:  [ 0.123, -2.000]
        shape: (2, 3)
    """
    print(format_named(values))


@contextmanager
def expect_error(kind: type[Exception]) -> Iterator[None]:
    """Print the error that the block raises, without its traceback. No error is a failure.

    Example:
        >>> with expect_error(ValueError):
        ...     torch.tensor([[1, 2], [3]])
        ValueError: expected sequence of length 2 at dim 1 (got 1)
    """
    try:
        yield
    except kind as error:
        print(f"{type(error).__name__}: {error}")
    else:
        raise AssertionError(f"This block should have raised {kind.__name__}, but it ran.")


@contextmanager
def quietly() -> Iterator[None]:
    """Hide warnings, also those that torch's C++ code writes straight to stderr."""
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere, warnings.catch_warnings(action="ignore"):
            os.dup2(nowhere.fileno(), 2)
            yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
