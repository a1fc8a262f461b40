"""``explain``: from an error to its cause, its fix and the section that teaches it."""

import textwrap
import traceback
from dataclasses import dataclass

from varlen_tutorial.contents import cite
from varlen_tutorial.diagnosis.errors.matching import best_match

LINE_WIDTH = 84


@dataclass(frozen=True, repr=False)
class Explanation:
    """What ``explain`` found. Print it, or leave it as the last line of a notebook cell.

    Attributes:
        title: The mistake, in one line.
        cause: What went wrong. It says "possibly" unless ``certain`` is true.
        fix: What to do about it, in plain torch.
        chapter: The number of the chapter that teaches it.
        certain: False if other mistakes give the same message.
        alternatives: The titles of other entries in the error index that have this message.
        section: The title of the section, in that chapter, that teaches it.
    """

    title: str
    cause: str
    fix: str
    chapter: int
    certain: bool
    alternatives: tuple[str, ...] = ()
    section: str = ""

    def __repr__(self) -> str:
        parts = [("Cause:", self.cause), ("Fix:", self.fix)]
        parts += [("Or:", f"{title}.") for title in self.alternatives]
        lesson = cite(self.chapter, self.section)
        parts += [("Read:", f"{lesson}, and the error index for an example.")]
        heading = self.title if self.certain else f"Possibly: {self.title}"
        return "\n".join([heading, *(_paragraph(label, text) for label, text in parts)])


def explain(error: BaseException | str) -> Explanation | None:
    """Look up an error that variable-length data can cause.

    Give it the whole traceback if you have it: torch uses some messages for several mistakes,
    and the last frame can tell them apart. Of chained errors, the last one is explained.

    Args:
        error: An exception, or its text: the message alone, or a traceback as Python, Jupyter,
            pytest or ``torchrun`` prints it.

    Returns:
        An ``Explanation``, or ``None`` if the error is not in the book's error index.

    Raises:
        TypeError: If ``error`` is neither an exception nor a string.

    Example:
        >>> found = explain("ValueError: expected sequence of length 3 at dim 1 (got 2)")
        >>> found.title
        'Lists of different lengths cannot be one tensor'
        >>> found.chapter, found.section, found.certain
        (1, 'Three sequences do not', True)
        >>> explain(ZeroDivisionError("division by zero")) is None
        True
    """
    if isinstance(error, BaseException):
        error = "".join(traceback.format_exception(error, chain=False))
    if not isinstance(error, str):
        raise TypeError(
            f"error must be an exception or its text, but it is of type {type(error).__name__}. "
            "Pass what `except Exception as error` caught, or the traceback as a string."
        )
    match = best_match(error)
    if match is None:
        return None
    entry, certain = match.entry, match.wording.certain
    cause = entry.cause if certain else _as_a_guess(entry.cause)
    alternatives = tuple(other.title for other in match.others)
    chapter, _, section = entry.section
    return Explanation(entry.title, cause, entry.fix, chapter, certain, alternatives, section)


def _as_a_guess(cause: str) -> str:
    return f"Other mistakes give this message too, but possibly {cause[0].lower()}{cause[1:]}"


def _paragraph(label: str, text: str) -> str:
    label = f"  {label:<7}"
    indent = " " * len(label)
    return textwrap.fill(
        text, LINE_WIDTH, initial_indent=label, subsequent_indent=indent, break_on_hyphens=False
    )
