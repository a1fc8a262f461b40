"""Checking a reader's answer against an exercise's specification."""

import copy
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import Tensor

from varlen_tutorial.teaching.printing import format_named

Cases: TypeAlias = Callable[[], Iterable[tuple[Any, ...]]]
"""Makes the arguments to try, smallest first, so that the first failure is easy to read."""


@dataclass(frozen=True)
class Exercise:
    """A slow, obvious ``specification``, and the cases on which an answer must agree with it."""

    specification: Callable[..., Any]
    cases: Cases

    def check(self, answer: Callable[..., Any]) -> None:
        """Print whether ``answer`` is right, with the smallest counterexample if it is not."""
        print(self.verdict(answer))

    def verdict(self, answer: Callable[..., Any]) -> str:
        """The text that :meth:`check` prints."""
        # The cases are the same every time, and the chapter's own random numbers do not move.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            cases = list(self.cases())
            for arguments in cases:
                if failure := self._failure(answer, arguments):
                    return failure
        return f"Correct on all {len(cases)} cases."

    def _failure(self, answer: Callable[..., Any], arguments: tuple[Any, ...]) -> str | None:
        expected = self.specification(*copy.deepcopy(arguments))
        given = copy.deepcopy(arguments)
        try:
            result = answer(*given)
        except Exception as error:
            problem, result = "Your function raised an error.", f"{type(error).__name__}: {error}"
        else:
            if result is None:
                return "Not attempted yet: the function returns None."
            problem = _difference(result, expected) or ""
            if not problem and _was_changed(given, arguments):
                problem = "The result is right, but your function changed its arguments."
        if not problem:
            return None
        names = inspect.signature(self.specification).parameters
        shown = {**dict(zip(names, arguments, strict=False)), "expected": expected, "yours": result}
        return f"Not yet. {problem}\n{format_named(shown)}"


def exercise(cases: Cases) -> Callable[[Callable[..., Any]], Exercise]:
    """Turn the decorated specification into an :class:`Exercise`."""
    return lambda specification: Exercise(specification, cases)


def _difference(result: Any, expected: Any) -> str | None:
    """Say how ``result`` differs from ``expected``, or return None if it does not."""
    if isinstance(expected, Tensor):
        return _tensor_difference(result, expected)
    if isinstance(result, Tensor):
        result = result.tolist()
    if isinstance(expected, list | tuple):
        if not isinstance(result, list | tuple) or len(result) != len(expected):
            return f"The result should be a {type(expected).__name__} of length {len(expected)}."
        return next(filter(None, map(_difference, result, expected)), None)
    if isinstance(expected, float) and isinstance(result, int | float):
        return _tensor_difference(torch.tensor(float(result)), torch.tensor(expected))
    return None if result == expected else "The values differ."


def _tensor_difference(result: Any, expected: Tensor) -> str | None:
    if not isinstance(result, Tensor):
        return f"The result should be a tensor, not a {type(result).__name__}."
    if result.shape != expected.shape:
        return f"The shape should be {tuple(expected.shape)}, not {tuple(result.shape)}."
    if result.dtype != expected.dtype:
        return f"The dtype should be {expected.dtype}, not {result.dtype}."
    same = torch.allclose(result.cpu(), expected, rtol=1e-4, atol=1e-5, equal_nan=True)
    return None if same else "The values differ."


def _was_changed(after: Any, before: Any) -> bool:
    if isinstance(before, list | tuple):
        return len(after) != len(before) or any(map(_was_changed, after, before))
    return isinstance(before, Tensor | int | float) and _difference(after, before) is not None
