"""``explain``: from an error to its cause, its fix and the section that teaches it."""

import textwrap
import traceback
from dataclasses import dataclass, replace

from varlen_tutorial.contents import SECTIONS, Section
from varlen_tutorial.diagnosis.errors import own_errors
from varlen_tutorial.diagnosis.errors.catalogue import entries
from varlen_tutorial.diagnosis.errors.matching import match
from varlen_tutorial.diagnosis.errors.tracebacks import final_error

UNDECIDED = "The message does not say which mistake this is"
HOW_TO_CHOOSE = (
    "It may have nothing to do with sequences. What sequences can cause is below, in no order. "
    'Run each check: "yes" points to that cause.'
)


@dataclass(frozen=True, repr=False)
class Explanation:
    """What ``explain`` found. Print it, or leave it as the last line of a notebook cell.

    Attributes:
        title: The mistake, in one line.
        cause: What went wrong, or with ``candidates`` what may have.
        fix: What to do about it, in plain torch.
        chapter: The number of the chapter that teaches it.
        certain: False if other mistakes give the same message.
        alternatives: The titles of the ``candidates``.
        section: The title of the section, in that chapter, that teaches it.
        when: A check to run, which tells this mistake from others with the same message.
        candidates: Unless it is ``certain``, an explanation of each mistake that fits.
        reading: Every section that teaches it, as a sentence names them.
    """

    title: str
    cause: str
    fix: str
    chapter: int
    certain: bool
    alternatives: tuple[str, ...] = ()
    section: str = ""
    when: str = ""
    candidates: tuple["Explanation", ...] = ()
    reading: str = ""

    def __repr__(self) -> str:
        if self.candidates:
            heading = f"{self.title}\n{textwrap.fill(HOW_TO_CHOOSE, 84)}"
            return "\n\n".join([heading, *map(repr, self.candidates)])
        first = ("Cause:", self.cause) if self.certain else ("Check:", self.when)
        lines = [self.title]
        for label, text in [first, ("Fix:", self.fix), ("Read:", f"{self.reading}.")]:
            line = f"  {label:<7}{text}"
            lines += textwrap.wrap(line, 84, subsequent_indent=" " * 9, break_on_hyphens=False)
        return "\n".join(lines)


def explain(error: BaseException | str) -> Explanation | None:
    """Look up an error that variable-length data can cause.

    A message that only one mistake gives gets that mistake. Any other gets its candidates, with no
    favourite, and a check to run for each. Give it the whole traceback if you have it, since the
    library that raised the error can rule some out. Your own code is never taken as evidence. For
    an error that one of this package's helpers raised, you get the section to read. Of chained
    errors, the last one is explained.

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
    final = final_error(error)
    if helpers := own_errors.refused_by(final):
        return _explained(helpers.title, own_errors.CAUSE, own_errors.FIX, helpers.sections, True)
    hits, certain = match(final)
    names = {entry.name for entry, _ in hits}
    found = tuple(
        _explained(entry.title, entry.cause, entry.fix, entry.sections, certain, entry.check)
        for entry in entries()
        if entry.name in names
    )
    if certain or not found:
        return found[0] if found else None
    titles = tuple(one.title for one in found)
    cause = f"Other mistakes give this message too, but possibly: {'. Or: '.join(titles)}."
    fix = " ".join(f"{one.when} If so: {one.fix}" for one in found)
    undecided = _explained(UNDECIDED, cause, fix, (SECTIONS["explain"],), False)
    return replace(undecided, alternatives=titles, candidates=found)


def _explained(
    title: str, cause: str, fix: str, sections: tuple[Section, ...], certain: bool, check: str = ""
) -> Explanation:
    (chapter, _, section), reading = sections[0], " and ".join(map(str, sections))
    return Explanation(
        title, cause, fix, chapter, certain, (), section, check * (not certain), (), reading
    )
