"""One wording of an error message, and how it becomes a regular expression.

A wording is torch's own text with gaps in it:

- ``{n}`` is a number, and ``{same}`` is a number that is the same both times;
- ``{a|b}`` is one of the choices;
- ``{*}`` is any short stretch of text.

Wordings and messages are compared squashed, without case, spaces or most punctuation, so it
does not matter where a terminal wrapped the line or whether a forum ate the backticks.
"""

import re
from dataclasses import dataclass
from functools import cached_property

GAP = re.compile(r"\{([^}]*)\}")
NOT_COMPARED = re.compile(r"[^A-Za-z0-9()\[\],'-]+")


def squash(text: str) -> str:
    """Reduce text to the characters that are compared."""
    return NOT_COMPARED.sub("", text).lower()


@dataclass(frozen=True)
class Wording:
    """Words that point to one entry of the catalogue."""

    text: str
    certain: bool = False  # no other mistake gives these words
    raised_in: str = ""  # they count only if the traceback's last frame holds this
    reported: str = ""  # where others met them, if our tests cannot raise them

    @cached_property
    def pattern(self) -> str:
        """The regular expression, in the syntax that Python and JavaScript share."""
        pattern = ""
        for position, piece in enumerate(GAP.split(self.text.strip("'"))):
            pattern += _gap(piece, pattern) if position % 2 else _literal(piece)
        # A name or a number must not be part of a longer one: 'list' is not 'ModuleList'.
        if self.text.startswith("'"):
            pattern = "(?<![a-z0-9])" + pattern
        if self.text.endswith("'"):
            pattern += "(?![a-z0-9])"
        return pattern + r"(?!\d)" if self.text.endswith("}") else pattern


def _literal(text: str) -> str:
    return re.escape(squash(text)).replace("'", "'?")


def _gap(gap: str, pattern_so_far: str) -> str:
    # Every repeat is bounded, so no message can make a search slow.
    number = r"\d{1,20}"
    if gap == "n":
        return number
    if gap == "same":
        return r"\1" if f"({number})(?!" in pattern_so_far else rf"({number})(?!\d)"
    if gap == "*":
        return ".{0,60}?"
    return "(?:" + "|".join(_literal(choice) for choice in gap.split("|")) + ")"
