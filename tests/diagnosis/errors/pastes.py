"""The forms in which an error reaches a reader's clipboard."""

import textwrap
import traceback

import pytest
from IPython.core.ultratb import FormattedTB

MEGABYTE = 1_000_000
OTHER_ERROR = (
    'Traceback (most recent call last):\n  File "data.py", line 3, in <module>\n    1 - mask\n'
    "RuntimeError: Subtraction, the `-` operator, with a bool tensor is not supported.\n"
)
LAUNCHER_ERROR = (
    'Traceback (most recent call last):\n  File "/usr/bin/torchrun", line 8, in <module>\n'
    "    sys.exit(main())\ntorch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n"
    "============\ntrain.py FAILED\n------------\nFailures:\n  <NO_OTHER_FAILURES>\n"
)


def python_text(error):
    return "".join(traceback.format_exception(error))


def jupyter_text(error):
    formatter = FormattedTB(mode="Context", theme_name="neutral")
    return formatter.text(type(error), error, error.__traceback__)


def pytest_text(error, style):
    report = pytest.ExceptionInfo.from_exception(error).getrepr(style=style)
    return (
        f"=== FAILURES ===\n___ test_model ___\n{report}\n"
        "--- Captured stdout call ---\nValueError: retrying\n=== short test summary info ===\n"
        f"FAILED test_model.py::test_model - {type(error).__name__}: {str(error)[:12]}...\n"
    )


def cut_every(text, width):
    """Wrap as a terminal does, in the middle of words."""
    lines = text.splitlines()
    return "\n".join(line[at : at + width] for line in lines for at in range(0, len(line), width))


def each_line(change):
    return lambda text: "\n".join(map(change, text.splitlines()))


# Each turns Python's own traceback into something that must get the same answer.
CHANGES = {
    "as printed": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "Windows paths": each_line(lambda line: line.replace("/", "\\")),
    "coloured": each_line(lambda line: f"\x1b[0;31m{line[:9]}\x1b[1m{line[9:]}\x1b[0m"),
    "colours without escapes": each_line(lambda line: f"[31m{line[:9]}[39;49m{line[9:]}"),
    "cut at 80": lambda text: cut_every(text, 80),
    "cut at 47": lambda text: cut_every(text, 47),
    "wrapped at words": each_line(lambda line: textwrap.fill(line, 60)),
    "on one line": lambda text: " ".join(text.split()),
    "indented": lambda text: textwrap.indent(text, "    "),
    "indentation lost": each_line(str.strip),
    "double-spaced": lambda text: text.replace("\n", "\n\n"),
    "no-break spaces": lambda text: text.replace(" ", "\u00a0"),
    "curly quotes": lambda text: text.replace("'", "\u2019").replace('"', "\u201c"),
    "backticks eaten": lambda text: text.replace("`", ""),
    "ranked": each_line(lambda line: f"[rank0]: {line}"),
    "time-stamped": each_line(lambda line: f"2026-01-05 09:30:11 worker-1  {line}"),
    "quoted in an e-mail": each_line(lambda line: f"> {line}"),
    "in a question": lambda text: f"\ufeffHi \U0001f44b\n\n```\n{text}```\n\nAny ideas?",
    "after a progress bar": lambda text: f" 10%|\u2588  | 1/10\r 20%|\u2588\u2588 | 2/10{text}",
    "chained": lambda text: f"{OTHER_ERROR}\nDuring handling of the above exception:\n\n{text}",
    "under torchrun": lambda text: text + LAUNCHER_ERROR,
}

KNOWN = "expected sequence of length 3 at dim 1 (got 2)"
FRAME = 'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\n'

SIZES = (
    "RuntimeError: The size of tensor a (8) must match the size of tensor b (3) "
    "at non-singleton dimension 1"
)
# As IPython, Colab, rich and pytest show a line among its neighbours, and an earlier error.
OTHER_FORMS = [
    "Cell In[3], line 2, in step(x)\n      1 {neighbour}\n----> 2 {failing}\n\n" + SIZES,
    "/tmp/ipython-input-7.py in <cell line: 0>()\n      1 {neighbour}\n----> 2 {failing}\n\n"
    + SIZES,
    "│ /home/a/train.py:9 in main │\n│    8 │ {neighbour} │\n│ ❱  9 │ {failing} │\n" + SIZES,
    "        {neighbour}\n>       {failing}\nE       " + SIZES + "\n\ntest.py:2: RuntimeError",
    FRAME + "    {neighbour}\nKeyError: 1\n" + FRAME + "    {failing}\n" + SIZES,
]

# Known words are in each of these, but not as the final error.
DECOYS = [
    f'{FRAME}    check("{KNOWN}")\nNameError: name "check" is not defined',
    f"{FRAME}    load()  # ValueError: {KNOWN}\nKeyboardInterrupt",
    f"{FRAME}    load()  # ValueError: {KNOWN}\n",
    f"{FRAME}    load()  # ValueError: {KNOWN}\nproject.Abort: out of data",
    f'{FRAME}assert "{KNOWN}" in log\nAssertionError',
    f"Cell In[3], line 2\n      1 # ValueError: {KNOWN}\n----> 2 load()\n\nKeyError: 'ids'",
    f"Cell In[3], line 101\n    100 # ValueError: {KNOWN}\n--> 101 load()\n",
    f"    def test():\n>       load('{KNOWN}')\nE       KeyError: 'ids'\n\ntest.py:2: KeyError",
    f"{OTHER_ERROR}\nDuring handling of the above exception:\n\n{FRAME}    x()\nKeyError: 'ids'",
    f"{OTHER_ERROR}\nThe above exception was the direct cause:\n\n{FRAME}    x()\nproject.Abort",
    f"KeyError: 'ids'\n\nYesterday it said {KNOWN}",
]

# Repeated many times, each makes one careless regular expression take quadratic time.
HOSTILE_UNITS = [
    *" \na1['",
    "[1;",
    "> ",
    " |",
    "E   \n",
    "\n ",
    "File '",
    'File "a", line 1\n',
    "a.py:",
    "a" * 299 + "\n",
    "Error",
    "ValueError: ",
    "must be ",
    "shape '[1, ",
    ">    x\n",
    "File a:1",
    "a.py in f(",
    "from user code: Traceback (",
    "/",
]
