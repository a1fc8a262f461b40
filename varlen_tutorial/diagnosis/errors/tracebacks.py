"""Find the final error, and the frames that led to it, in whatever a reader pasted.

The error index page takes the same steps in book/_static/error_index.js, with the regular
expressions below. So they use only syntax that JavaScript shares, and each takes linear time.
"""

import re
from collections import deque
from typing import NamedTuple

from varlen_tutorial.diagnosis.errors.wordings import squash

# Applied in order. They leave plain ASCII lines, with every frame headed as Python heads it.
CLEANING = (
    (r"\r\n?", "\n"),
    # Colours, also when the escape character was spelt out or lost on the way.
    (r"(?:\x1b|\\x1b|\\u001b|\\033)?\[[0-9;]{1,24}m|\x1b\[[0-9;]{0,24}[A-Za-z]", ""),
    (r"[\u2018\u2019\u201c\u201d\x22]", "'"),
    (r"[\u2010-\u2015\u2212]", "-"),
    (r"[\t\u00a0]", " "),
    (r"\u2771", "->"),  # rich's mark for the failing line
    (r"[^\n -~]+", ""),
    # pytest's long style names the file after the failing line.
    (r"^> {3}(.*)\n((?:(?:[E ].*)?\n){0,500})([^ \n]{1,300}\.py:\d+:) ?\w*$", r"\3 in _\n \1\n\2"),
    # torchrun's ranks, and the margin of an e-mail or an exception group.
    (r"^(?:\[(?:rank|default)\d{1,6}\]: ?|> | {0,8}\| ){1,4}", ""),
    # A frame as IPython heads it, and as old IPython, pytest and rich do.
    (
        r"^ *(?:File (?=[^'\n]{1,300}:\d)([^'\n]{1,300}?):\d+|Cell In ?\[\d+\], line \d+)"
        r"(?:, in ([\w.<>]+).*| *)$",
        r"File '\1', line 1, in \2",
    ),
    (
        r"^ *([^ \n]{1,300}\.py|<ipython-input-[\w-]{1,40}>)(?::\d{1,9}:?)? in ([\w<>]+)"
        r"(?:\(.*\)$)?",
        r"File '\1', line 1, in \2",
    ),
    # torch.compile ends its message with frames of its own.
    (r"from\s{1,9}user\s{1,9}code:[\s\S]*?(?=Traceback \(|(?![\s\S]))", ""),
)

PATTERNS = {
    # A launcher's own traceback says only that the real one came earlier.
    "launcher": r"\.(?:ChildFailedError|CalledProcessError):",
    "start": r"Traceback \(most recent call last\)",
    "pytest_margin": r"^E(?: {3,}|$)",
    "pytest_kept": r"^File '.*\n.*|^___.*|^(?:During handling|The above exception).*",
    "frame": r"(?:^ *)?File '[^'\n]{0,300}', line \d",
    # Python indents the code under a frame. IPython and rich number it, with its neighbours.
    "numbered": r"^[ >-]*(?:$|\d+(?: |$))",
    "neighbour": r"^ *\d+(?: .*)?$",
    "error_name": (
        r"(?:\wError|Exception|\.Unsupported|LimitHit) ?:"
        r"|^[\w.]{0,80}(?:Error|Exception|Interrupt|Exit) *$"
    ),
    "message_end": r"\n *(?:\n(?![\n ]{0,9}Explanation:)|[-=]{3})",
    # These two are for text with no spaces, in which it cannot matter where a line was wrapped.
    "earlier_error_end": r"(?<!original)traceback\(most|duringhandlingof|theaboveexception|___test",
    "frame_head": r"file'([^']{0,300})',line\d+(?:,in)?",
}

# Every known wording lies within this many characters of a message's start or end.
MESSAGE_LIMIT = 2000
# How much is read of the frames' text, from its end, and of each frame's code, from its start.
FRAMES_LIMIT, CODE_LIMIT = 50_000, 400


class Frame(NamedTuple):
    """One call in a traceback, in lower case and without spaces."""

    path: str
    code: str  # the function's name, and then the line that it had reached


class FinalError(NamedTuple):
    """The last error of a traceback."""

    message: str  # squashed for comparison
    frames: tuple[Frame, ...]  # the outermost first; none if the text is only a message


def final_error(text: str) -> FinalError:
    """Pick out the last error and its frames, leaving earlier errors behind."""
    for pattern, replacement in CLEANING:
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    text = _without_pytest(_without_launcher(text))

    # The error comes straight after its frames. In a log with no frames, the last one counts.
    frame = _last("frame", text)
    start = frame.start() + _frame_size(text[frame.start() :]) if frame else 0
    before, text = text[:start], text[start:]
    if name := _pattern("error_name").search(text) if frame else _last("error_name", text):
        before += text[: name.start()]
        text = _pattern("message_end").split(text[name.end() :].lstrip(), maxsplit=1)[0]

    message = squash(text)
    if len(message) > 2 * MESSAGE_LIMIT:
        message = message[:MESSAGE_LIMIT] + message[-MESSAGE_LIMIT:]
    return FinalError(message, _frames(before[-FRAMES_LIMIT:]))


def _without_launcher(text: str) -> str:
    launcher = _last("launcher", text)
    start = launcher and _last("start", text[: launcher.start()])
    return text[: start.start()] if start else text


def _without_pytest(text: str) -> str:
    """Of a pytest report, keep the last run of lines marked E, and the frames before it."""
    margin, lines = _pattern("pytest_margin"), text.split("\n")
    marked = [number for number, line in enumerate(lines) if margin.match(line)]
    if not marked:
        return text
    first = marked[-1]
    while first and margin.match(lines[first - 1]):
        first -= 1
    error = [margin.sub("", line) for line in lines[first : marked[-1] + 1]]
    return "\n".join([*_pattern("pytest_kept").findall("\n".join(lines[:first])), *error])


def _frame_size(text: str) -> int:
    """How much of a text that starts with a frame is that frame and its code."""
    lines = text.rstrip().split("\n")
    if len(lines) == 1:  # a whole traceback on one line, or one that was cut short
        return 0 if _last("error_name", text) else len(text)
    indented, numbered = " " * (len(lines[0]) - len(lines[0].lstrip()) + 1), _pattern("numbered")
    end = 1
    while end < len(lines) and (lines[end].startswith(indented) or numbered.match(lines[end])):
        end += 1
    return len("\n".join(lines[:end]))


def _frames(text: str) -> tuple[Frame, ...]:
    text = "".join(_pattern("neighbour").sub("", text).lower().replace("\\", "/").split())
    parts = _pattern("frame_head").split(_pattern("earlier_error_end").split(text)[-1])
    return tuple(
        Frame(path, code[:CODE_LIMIT]) for path, code in zip(parts[1::2], parts[2::2], strict=True)
    )


def _pattern(name: str) -> re.Pattern[str]:
    return re.compile(PATTERNS[name], re.MULTILINE)


def _last(name: str, text: str) -> re.Match[str] | None:
    matches = deque(_pattern(name).finditer(text), maxlen=1)
    return matches[0] if matches else None
