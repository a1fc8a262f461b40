"""Checking a reader's answer against an exercise's specification."""

import copy
import dis
import inspect
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch

from varlen_tutorial.teaching.exercises.differences import difference, was_changed
from varlen_tutorial.teaching.printing import format_named

Answer: TypeAlias = Callable[..., Any]
Cases: TypeAlias = Callable[[], Iterable[tuple[Any, ...]]]
"""Makes the arguments to try, smallest first, so that the first failure is easy to read."""


@dataclass(frozen=True)
class Exercise:
    """A slow, obvious ``specification``, and the cases on which an answer must agree with it."""

    specification: Answer
    cases: Cases

    def attempt(self, answer: Answer) -> Answer:
        """Check the function below this decorator. It looks up no name, so it finds no other."""
        self.check(answer)
        return answer

    def solution(self, answer: Answer) -> Answer:
        """The same for the book's solution, in words that no reader can take for their own mark."""
        print(self.verdict(answer, praise="The book's solution passes"))
        return answer

    def check(self, answer: Answer) -> None:
        """Print whether ``answer`` is right, with the smallest counterexample if it is not."""
        print(self.verdict(answer))

    def verdict(self, answer: Answer, praise: str = "Correct on") -> str:
        """The text that :meth:`check` prints."""
        if _is_empty(answer):
            return "Not attempted yet: the function returns None."
        # The cases are the same every time, and the chapter's own random numbers do not move.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            cases = list(self.cases())
            for arguments in cases:
                if failure := self._failure(answer, arguments):
                    return failure
        return f"{praise} all {len(cases)} cases."

    def _failure(self, answer: Answer, arguments: tuple[Any, ...]) -> str | None:
        expected = self.specification(*copy.deepcopy(arguments))
        given = copy.deepcopy(arguments)
        try:
            result = answer(*given)
        except Exception as error:
            problem = f"Your function raised an error{_where(error, answer)}"
            result = f"{type(error).__name__}: {error}"
        else:
            problem = difference(result, expected) or ""
            if result is None:
                problem = "Your function returns None for this input. Is a `return` missing?"
            elif not problem and was_changed(given, arguments):
                problem = "The result is right, but your function changed its arguments."
        if not problem:
            return None
        names = inspect.signature(self.specification).parameters
        shown = {**dict(zip(names, arguments, strict=False)), "expected": expected, "yours": result}
        return f"Not yet. {problem}\n{format_named(shown)}"


def exercise(cases: Cases) -> Callable[[Answer], Exercise]:
    """Turn the decorated specification into an :class:`Exercise`."""
    return lambda specification: Exercise(specification, cases)


def _is_empty(answer: Answer) -> bool:
    """Whether the function does nothing but return None, as an untouched stub does."""

    def steps(function: Answer) -> list[tuple[str, Any]]:
        return [(s.opname, s.argval) for s in dis.get_instructions(function) if s.opname != "NOP"]

    return inspect.isfunction(answer) and steps(answer) == steps(lambda: None)


def _where(error: Exception, answer: Answer) -> str:
    """The last line that ran in the cell, or file, that holds the answer."""
    file = answer.__code__.co_filename if inspect.isfunction(answer) else None
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
    return f" at line {frames[-1].lineno}: {frames[-1].line}" if frames else "."
