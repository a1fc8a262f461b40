"""Find the final error in whatever a reader pasted.

The error index page takes the same steps in book/_static/error_index.js, with the regular
expressions below. So they use only syntax that JavaScript shares, and each takes linear time.
"""

import re
from collections import deque
from typing import NamedTuple

from varlen_tutorial.diagnosis.errors.wordings import squash

# Applied in order. They leave plain ASCII lines with nothing in front of the traceback.
CLEANING = (
    (r"\r\n?", "\n"),
    # Colours, also when the escape character was spelt out or lost on the way.
    (r"(?:\x1b|\\x1b|\\u001b|\\033)?\[[0-9;]{1,24}m|\x1b\[[0-9;]{0,24}[A-Za-z]", ""),
    (r"[\u2018\u2019\u201c\u201d\x22]", "'"),
    (r"[\u2010-\u2015\u2212]", "-"),
    (r"[\t\u00a0]", " "),
    (r"[^\n -~]+", ""),
    # torchrun's ranks, and the margin of an e-mail or an exception group.
    (r"^(?:\[(?:rank|default)\d{1,6}\]: ?|> | {0,8}\| ){1,4}", ""),
)

PATTERNS = {
    # A launcher's own traceback says only that the real one came earlier.
    "launcher": r"\.(?:ChildFailedError|CalledProcessError):",
    "start": r"Traceback \(most recent call last\)",
    "pytest_margin": r"^E(?: {3,}|$)",
    "pytest_frame": r"^[^ \n]{1,300}\.py:\d{1,9}: (?:in \w|\w{0,60}Error$)",
    # As Python, IPython, old IPython and rich print a frame.
    "frame": (
        r"(?:^ *)?File '[^'\n]{1,300}', line \d|^ *(?:File [^ \n]{0,300}[/\\]|Cell In ?\[\d"
        r"|<ipython-input-|[^ \n]{1,300}\.py(?::\d{1,9}:?)? in [\w<])"
    ),
    # Python indents the code under a frame; IPython and rich number it.
    "numbered": r"^[ >-]*(?:$|\d+(?: |$))",
    "error_name": (r"(?:\wError|Exception) ?:|^[\w.]{0,80}(?:Error|Exception|Interrupt|Exit) *$"),
    "message_end": r"\n *(?:\n|[-=]{3})",
}

# Every known wording lies within this many characters of a message's start or end.
MESSAGE_LIMIT = 2000


class FinalError(NamedTuple):
    """The last error of a traceback, squashed for comparison."""

    message: str
    frame: str  # the innermost frame, or "" if the text has none


def final_error(text: str) -> FinalError:
    """Pick out the last error and its frame, leaving earlier errors and quoted code behind."""
    for pattern, replacement in CLEANING:
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    text = _without_pytest(_without_launcher(text))

    frame = ""
    if last_frame := _last("frame", text):
        frame, text = _split_frame(text[last_frame.start() :])
    # The error comes straight after its frames. In a log with no frames, the last one counts.
    if name := _pattern("error_name").search(text) if frame else _last("error_name", text):
        frame += text[: name.start()] if frame else ""
        text = _pattern("message_end").split(text[name.end() :].lstrip(), maxsplit=1)[0]

    message = squash(text)
    if len(message) > 2 * MESSAGE_LIMIT:
        message = message[:MESSAGE_LIMIT] + message[-MESSAGE_LIMIT:]
    return FinalError(message, squash(frame))


def _without_launcher(text: str) -> str:
    launcher = _last("launcher", text)
    start = launcher and _last("start", text[: launcher.start()])
    return text[: start.start()] if start else text


def _without_pytest(text: str) -> str:
    """Of a pytest report, keep the last frame and the last run of lines marked E."""
    margin, lines = _pattern("pytest_margin"), text.split("\n")
    marked = [number for number, line in enumerate(lines) if margin.match(line)]
    if not marked:
        return text
    first = marked[-1]
    while first and margin.match(lines[first - 1]):
        first -= 1
    error = [margin.sub("", line) for line in lines[first : marked[-1] + 1]]
    frame = _last("pytest_frame", text)
    return "\n".join([f"File '{frame[0]}', line 1", *error] if frame else error)


def _split_frame(text: str) -> tuple[str, str]:
    """Split text whose first line is a frame into the frame with its code, and what follows."""
    lines = text.rstrip().split("\n")
    if len(lines) == 1:  # a whole traceback on one line, or one that was cut short
        return text, text if _last("error_name", text) else ""
    indented, numbered = " " * (len(lines[0]) - len(lines[0].lstrip()) + 1), _pattern("numbered")
    end = 1
    while end < len(lines) and (lines[end].startswith(indented) or numbered.match(lines[end])):
        end += 1
    return "\n".join(lines[:end]), "\n".join(lines[end:])


def _pattern(name: str) -> re.Pattern[str]:
    return re.compile(PATTERNS[name], re.MULTILINE)


def _last(name: str, text: str) -> re.Match[str] | None:
    matches = deque(_pattern(name).finditer(text), maxlen=1)
    return matches[0] if matches else None
