"""Choose the catalogue's entries for an error. The error index page chooses in the same way.

The evidence is the message, and the library files that the call went through. The reader's own code
is none: what they call a variable says nothing of what it holds.
"""

import re
from functools import cache

from varlen_tutorial.diagnosis.errors.catalogue import Entry, entries
from varlen_tutorial.diagnosis.errors.tracebacks import FinalError
from varlen_tutorial.diagnosis.errors.wordings import Wording

Hit = tuple[Entry, Wording]


@cache
def all_wordings() -> list[Hit]:
    """Longest first, so that a special case of a message comes before the general one."""
    pairs = [(entry, wording) for entry in entries() for wording in entry.wordings]
    return sorted(pairs, key=lambda pair: -len(pair[1].text))


def match(error: FinalError) -> tuple[list[Hit], bool]:
    """The wordings that fit, and whether that is one wording which only its mistake gives."""
    paths = " ".join(frame.path for frame in error.frames)
    hits = [hit for hit in all_wordings() if hit[1].is_in(error.message)]
    anywhere = [hit for hit in hits if not hit[1].inside]
    there = [hit for hit in hits if hit[1].inside and re.search(hit[1].inside, paths)]
    if proven := [hit for hit in there + anywhere if hit[1].certain]:
        return proven[:1], True
    # With no frames to go by, a wording that needs them cannot be ruled out.
    return (there or anywhere) if paths else [hit for hit in hits if not hit[1].never_alone], False
