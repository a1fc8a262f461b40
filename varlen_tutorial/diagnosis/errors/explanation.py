"""``explain``: from an error to its cause, its fix and the section that teaches it."""

import textwrap
import traceback
from dataclasses import dataclass

from varlen_tutorial.contents import SECTIONS, cite
from varlen_tutorial.diagnosis.errors import own_errors
from varlen_tutorial.diagnosis.errors.catalogue import Entry
from varlen_tutorial.diagnosis.errors.matching import best_match
from varlen_tutorial.diagnosis.errors.tracebacks import final_error

LINE_WIDTH = 84
DOUBT = "Other mistakes give this message too"
UNDECIDED = "The message does not say which mistake this is"
HOW_TO_CHOOSE = (
    "It may have nothing to do with sequences. These are the known causes, in no order. If you "
    "gave only the last line, the whole traceback may settle it."
)


@dataclass(frozen=True, repr=False)
class Explanation:
    """What ``explain`` found. Print it, or leave it as the last line of a notebook cell.

    Attributes:
        title: The mistake, in one line.
        cause: What went wrong. It says "possibly" unless ``certain`` is true.
        fix: What to do about it, in plain torch.
        chapter: The number of the chapter that teaches it.
        certain: False if other mistakes give the same message.
        alternatives: The titles of the ``candidates``.
        section: The title of the section, in that chapter, that teaches it.
        when: How to tell this mistake from others with the same message, if there are any.
        candidates: If the evidence favours no one mistake, an explanation of each that fits.
            ``cause`` and ``fix`` then cover them all.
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

    def __repr__(self) -> str:
        if self.candidates:
            lines = [self.title, textwrap.fill(HOW_TO_CHOOSE, LINE_WIDTH)]
            for one in self.candidates:
                lines += ["", one.title, _paragraph("If:", f"{one.when}.")]
                lines += [_paragraph("Fix:", one.fix), _paragraph("Read:", f"{one._lesson}.")]
            return "\n".join(lines)
        parts = [("Cause:", self.cause), ("Fix:", self.fix)]
        parts += [("Or:", f"{title}.") for title in self.alternatives]
        example = "" if self.cause == own_errors.CAUSE else ", and the error index for an example"
        parts += [("Read:", f"{self._lesson}{example}.")]
        heading = self.title if self.certain else f"Possibly: {self.title}"
        return "\n".join([heading, *(_paragraph(label, text) for label, text in parts)])

    @property
    def _lesson(self) -> str:
        return cite(self.chapter, self.section)


def explain(error: BaseException | str) -> Explanation | None:
    """Look up an error that variable-length data can cause.

    Give it the whole traceback if you have it: torch uses some messages for many mistakes, and
    the frames and the failing line tell them apart. Such a message alone gets its candidates,
    with no favourite. For an error that one of this package's helpers raised, you get the section
    to read. Of chained errors, the last one is explained.

    Args:
        error: An exception, or its text: the message alone, or a traceback as Python, Jupyter,
            pytest or ``torchrun`` prints it.

    Returns:
        An ``Explanation``, or ``None`` if the error is not in the book's error index, or if its
        message is a common one and its traceback shows no sign of sequences.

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
    if helpers := own_errors.refused_by(final.frames):
        chapter, _, section = helpers.section
        cause, fix = own_errors.CAUSE, own_errors.FIX
        return Explanation(helpers.title, cause, fix, chapter, True, section=section)
    match = best_match(final)
    if match is None:
        return None
    if match.verdict == "undecided":
        return _undecided(match.entries)
    return _from_entry(match.entries[0], certain=match.verdict == "certain")


def _from_entry(entry: Entry, certain: bool) -> Explanation:
    cause = entry.cause if certain else f"{DOUBT}, but possibly {_in_lower_case(entry.cause)}"
    chapter, _, section = entry.section
    return Explanation(entry.title, cause, entry.fix, chapter, certain, (), section, entry.when)


def _undecided(entries: tuple[Entry, ...]) -> Explanation:
    titles = tuple(entry.title for entry in entries)
    chapter, _, section = entries[0].section if len(entries) == 1 else SECTIONS["explain"]
    return Explanation(
        title=UNDECIDED,
        cause=f"{DOUBT}, but possibly: {'. Or: '.join(titles)}.",
        fix=" ".join(f"If {entry.when}: {_in_lower_case(entry.fix)}" for entry in entries),
        chapter=chapter,
        certain=False,
        alternatives=titles,
        section=section,
        candidates=tuple(_from_entry(entry, certain=False) for entry in entries),
    )


def _in_lower_case(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]


def _paragraph(label: str, text: str) -> str:
    label = f"  {label:<7}"
    indent = " " * len(label)
    return textwrap.fill(
        text, LINE_WIDTH, initial_indent=label, subsequent_indent=indent, break_on_hyphens=False
    )
