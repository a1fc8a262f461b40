"""Choose the catalogue's entry for an error. The error index page chooses in the same way."""

import re
from functools import cache
from typing import NamedTuple

from varlen_tutorial.diagnosis.errors.catalogue import Entry, entries
from varlen_tutorial.diagnosis.errors.tracebacks import final_error
from varlen_tutorial.diagnosis.errors.wordings import Wording, squash


class Match(NamedTuple):
    """The likeliest entry, the wording that chose it, and other entries with that message."""

    entry: Entry
    wording: Wording
    others: tuple[Entry, ...]


@cache
def ranked_wordings() -> tuple[tuple[Entry, Wording], ...]:
    """Every wording, the most specific first: those tied to a frame, then the longest."""
    pairs = [(entry, wording) for entry in entries() for wording in entry.wordings]
    return tuple(sorted(pairs, key=lambda pair: (not pair[1].raised_in, -len(pair[1].text))))


def best_match(text: str) -> Match | None:
    """Match the final error of a traceback, or a message on its own."""
    message, frame = final_error(text)
    hits = [pair for pair in ranked_wordings() if re.search(pair[1].pattern, message)]
    in_this_frame = [pair for pair in hits if squash(pair[1].raised_in) in frame]
    if not in_this_frame:
        return None
    entry, wording = in_this_frame[0]
    if wording.certain or wording.raised_in:
        return Match(entry, wording, ())
    # With no frame to go by, an entry that needs one cannot be ruled out.
    others = {other.name: other for other, _ in (in_this_frame if frame else hits)}
    del others[entry.name]
    return Match(entry, wording, tuple(others.values()))
