"""Choose the catalogue's entries for an error. The error index page chooses in the same way."""

import re
from functools import cache
from typing import Literal, NamedTuple

from varlen_tutorial.diagnosis.errors.catalogue import Entry, entries
from varlen_tutorial.diagnosis.errors.evidence import Evidence, evidence_in
from varlen_tutorial.diagnosis.errors.tracebacks import FinalError
from varlen_tutorial.diagnosis.errors.wordings import Wording

Hit = tuple[Entry, Wording]


class Match(NamedTuple):
    """One entry that is certain or likely, or candidates that the evidence does not rank."""

    verdict: Literal["certain", "likely", "undecided"]
    hits: tuple[Hit, ...]

    @property
    def entries(self) -> tuple[Entry, ...]:
        """In the order of the page, which says nothing of their chances."""
        names = {entry.name for entry, _ in self.hits}
        return tuple(entry for entry in entries() if entry.name in names)


@cache
def ranked_wordings() -> tuple[Hit, ...]:
    """Every wording, the strongest evidence first, and then the longest."""
    pairs = [(entry, wording) for entry in entries() for wording in entry.wordings]
    return tuple(sorted(pairs, key=lambda pair: (-pair[1].weight, -len(pair[1].text))))


def best_match(error: FinalError) -> Match | None:
    """The words say which entries are possible, and the frames choose among those."""
    hits = [hit for hit in ranked_wordings() if hit[1].is_in(error.message)]
    if error.frames:
        evidence = evidence_in(error.frames)
        supported = [hit for hit in hits if _fits(hit[1], evidence)]
    else:
        hits = [hit for hit in hits if not hit[1].never_alone]
        supported = [hit for hit in hits if not hit[1].needs_frames]
    if not supported:
        # With no frames to go by, an entry that needs them cannot be ruled out.
        return Match("undecided", tuple(hits)) if hits and not error.frames else None

    entry, best = supported[0]
    if best.certain or not best.needs_frames:
        return Match("certain" if best.certain else "likely", (supported[0],))
    tied = tuple(hit for hit in supported if hit[1].weight == best.weight)
    return Match("likely" if all(other is entry for other, _ in tied) else "undecided", tied)


def _fits(wording: Wording, evidence: Evidence) -> bool:
    return bool(
        (evidence.of_sequences or not wording.generic)
        and (wording.certain or not evidence.of_images)
        and re.search(wording.inside, evidence.paths)
        and re.search(wording.line, evidence.line)
        and not (wording.unless and re.search(wording.unless, evidence.line))
    )
