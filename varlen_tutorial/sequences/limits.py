"""Refusing absurd input before it can use up the memory. The API page states these limits."""

import math
import operator
from collections.abc import Iterable, Sequence, ValuesView
from typing import Any

MOST_PLACES = 2**31 - 1  # attention kernels count tokens in int32
MOST_VALUES = 2**34
MOST_LEVELS = 32
# An iterator cannot say whether it ends, so it is read only this far.
MOST_STREAMED_ROWS = 10**6
MOST_STREAMED_VALUES = 10**8


def check_count(count: int, subject: str, most: int = MOST_PLACES) -> None:
    """Refuse a ``count`` above ``most``. ``subject`` is the message's start."""
    if count > most:
        raise ValueError(f"{subject} {count:,}, but the limit is {most:,}.")


def check_depth(depth: int, name: str) -> None:
    """Refuse to go further down than any real data does."""
    if depth > MOST_LEVELS:
        raise ValueError(
            f"The nesting of {name} is more than {MOST_LEVELS} deep, or it contains itself."
        )


def count_values(values: Any, name: str) -> int:
    """How many numbers a regular nest of lists holds, going by the first item at each level."""
    count, depth = 1, 0
    while isinstance(values, (list, tuple, range)) and values:
        count, depth, values = count * len(values), depth + 1, values[0]
        check_depth(depth, name)
    if count > MOST_PLACES:
        check_count(count, f"The number of values in {name} is")
    return count * math.prod(getattr(values, "shape", ()))


def listed_rows(rows: Iterable[Any], name: str) -> list[Any]:
    """``list(rows)``, unless they are too many or do not seem to end."""
    if isinstance(rows, Sequence | ValuesView) or hasattr(rows, "shape"):
        check_count(operator.length_hint(rows), f"The number of rows in {name} is")
        return list(rows)
    found, values = [], 0
    for row in rows:
        found.append(row)
        values += count_values(row, "a row")
        if len(found) > MOST_STREAMED_ROWS or values > MOST_STREAMED_VALUES:
            raise ValueError(
                f"{name} has given {len(found):,} rows, with {values:,} values, and has not ended. "
                f"Take one batch of it with itertools.islice or, if it does end, pass list({name})."
            )
    return found
