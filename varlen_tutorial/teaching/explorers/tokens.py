"""The labels of a batch's steps. ``web/tokens.js`` follows the same rules as the reader edits."""

import itertools
import math
import re
from collections.abc import Iterable
from string import ascii_lowercase
from typing import Any

Tokens = Iterable[Iterable[object]]

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")


def as_labels(tokens: Tokens) -> list[list[str]]:
    """The reader's tokens as text, a list for each row."""
    rows = enumerate(_as_list(tokens, "tokens"))
    return [[_as_text(step) for step in _as_list(row, f"tokens[{i}]")] for i, row in rows]


def numbering(labels: list[list[str]]) -> dict[str, Any]:
    """Which labels stay as the lengths change, and the first number for a step that has none."""
    flat = [label for row in labels for label in row]
    if not flat or not all(map(_NUMBER.fullmatch, flat)):
        return {"tokens": labels, "firstNumber": None}
    if flat == [str(number + 1) for number in range(len(flat))]:
        return {"tokens": [], "firstNumber": 1}
    return {"tokens": labels, "firstNumber": max(0, math.floor(max(map(float, flat)))) + 1}


def label_steps(lengths: list[int], tokens: list[list[str]], first: int | None) -> list[list[str]]:
    """A label for every step: the reader's, or else the next number, or else one such as a0."""
    numbers = itertools.count(first or 0)

    def label(row: int, step: int) -> str:
        if row < len(tokens) and step < len(tokens[row]):
            return tokens[row][step]
        return f"{ascii_lowercase[row]}{step}" if first is None else str(next(numbers))

    return [[label(row, step) for step in range(length)] for row, length in enumerate(lengths)]


def _as_list(values: object, name: str) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(
            f"{name} must be a list, but it is {values!r}. Give each row a list of labels, as in "
            '[["good", "dog"], ["yes"]]. For a sentence, use .split() or list().'
        )
    return list(values)


def _as_text(label: Any) -> str:
    """A label as one would write it: 3, where ``str`` would give tensor(3.)."""
    label = label.tolist() if hasattr(label, "tolist") else label
    return f"{label:g}" if isinstance(label, float) else str(label)
