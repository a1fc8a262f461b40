"""The package's own errors. Each says what to do already, so it needs only a section to read.

They are known by the file that raised them, so a new message needs nothing here, and a new
module gets its folder's section until it is given one of its own.
"""

import re
from typing import NamedTuple

from varlen_tutorial.contents import SECTIONS, Section
from varlen_tutorial.diagnosis.errors.evidence import SIGNS
from varlen_tutorial.diagnosis.errors.tracebacks import Frame

CAUSE = "The helper checks its arguments, and its message says what it found."
FIX = "Do as the message says."
RAISE = r"raise\w*\("


class Helpers(NamedTuple):
    """Some of the package's helpers, and the section that teaches them."""

    subject: str
    paths: str  # a regular expression, for what follows the package's folder
    section_name: str

    @property
    def title(self) -> str:
        return f"The book's helper for {self.subject} refused its input"

    @property
    def pattern(self) -> str:
        return f"varlen_tutorial/(?:{self.paths})"

    @property
    def section(self) -> Section:
        return SECTIONS[self.section_name]


# The first that fits counts, so a folder comes after its files.
HELPERS = (
    Helpers("pooling, a softmax or a loss", "sequences/(?:masked|loss)", "pooling"),
    Helpers("packing or unpacking", "sequences/packing", "run-rnn"),
    Helpers("reordering", "sequences/ordering", "ordering-helpers"),
    Helpers("concatenating", "sequences/concatenating", "end-to-end"),
    Helpers("padding or lengths", "sequences/", "padding-helpers"),
    Helpers("attention with no padding", "attention/", "only-the-blocks"),
    Helpers("a fast RNN", "recurrent/fast", "fast-rnn"),
    Helpers("an RNN or its state", "recurrent/", "run-rnn"),
    Helpers("collating", "loading/collat", "collate-helper"),
    Helpers("a stream", "loading/stream", "streams"),
    Helpers("bucketing", "loading/", "bucketing"),
    Helpers("checking a model", "diagnosis/invariance/", "checker"),
    Helpers("explaining an error", "diagnosis/", "explain"),
)


def refused_by(frames: tuple[Frame, ...]) -> Helpers | None:
    """If the package itself raised the error, the helpers that the reader had called."""
    if not frames or not _helpers_in(frames[-1]) or not re.search(RAISE, frames[-1].code):
        return None
    called = None
    for frame in reversed(frames):
        helpers = _helpers_in(frame)
        if not helpers and not re.search(SIGNS["plumbing"], frame.path):
            break
        called = helpers or called
    return called


def _helpers_in(frame: Frame) -> Helpers | None:
    return next((helpers for helpers in HELPERS if re.search(helpers.pattern, frame.path)), None)
