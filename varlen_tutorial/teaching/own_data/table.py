"""Finding the texts and the labels in a CSV file, or the lines that are broken."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import chardet

SEPARATORS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar"}
MOST_LISTED = 5


class Row(NamedTuple):
    """A text, its label, and the line of the file that they start on."""

    line: int
    text: str
    label: str


class _Header(NamedTuple):
    line: int
    separator: str
    width: int
    named: int  # how many columns there are, up to the last that has a name
    text: int
    label: int


def read_rows(path: str | Path, text: str, label: str, encoding: str | None) -> list[Row]:
    """The columns named ``text`` and ``label``, without blank rows or stray spaces."""
    file = _find(path)
    lines = _read_lines(file, encoding)
    csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines))))  # a text may be long
    header = _find_header(file, lines, text, label)
    records = list(_records(lines, header))
    rows = [Row(line, *_pick(cells, header)) for line, cells, _ in records]

    labels = {row.label for row in rows} - {""}
    widths = Counter(len(cells) for _, cells, _ in records)
    width = max([header.width, *(usual for usual, _ in widths.most_common(1))])
    faults = [
        f"Line {line}, {excerpt(source)}, is above the header but looks like a row. Move the "
        "header above it or, if it is a title, delete it."
        for line, source in enumerate(lines[: header.line - 1], start=1)
        if all(_pick(_cells(source, header.separator), header))
        or labels.intersection(map(_tidy, re.split("[,;\t|]", source)[1:]))
    ]
    for line, cells, source in records:
        if fault := _quote_fault(source, header, labels) or _cell_fault(cells, header, width):
            faults.append(f"Line {line}, {excerpt(source[0])}, {fault}")
            if len(source) > 1:
                break  # the lines below may look broken only because of this one
    if faults:
        raise ValueError(f"{file.name} needs mending.\n{listed(faults)}")
    return rows


def excerpt(text: str) -> str:
    """The start of ``text``, quoted for a message."""
    text = text.strip()
    return repr(text if len(text) <= 60 else text[:59] + "…")


def listed(remarks: list[str]) -> str:
    """The first few remarks, one a line, and a count of the rest."""
    rest = len(remarks) - MOST_LISTED
    return "\n".join(remarks[:MOST_LISTED] + [f"And {rest:,} more."] * (rest > 0))


def _find(path: str | Path) -> Path:
    typed = str(path).strip().strip("\"'“”‘’")  # "Copy as path" adds quotes
    file = Path(typed).expanduser()
    if file.is_dir():
        raise ValueError(f"{file} is a folder. Give the path of the CSV file in it.")
    if re.search(r"[\0-\x1f]", typed):
        raise ValueError(
            f"Python has read a backslash in {typed!r} as an escape. "
            r'Put an r before the quotes, as in r"C:\new\texts.csv".'
        )
    if not file.exists():
        raise FileNotFoundError(f"There is no file {file.absolute()}. Give its whole path.")
    return file


def _read_lines(file: Path, encoding: str | None) -> list[str]:
    content = file.read_bytes()
    codec = encoding or chardet.detect(content, max_bytes=len(content) + 1)["encoding"] or "utf-8"
    try:
        text = content.decode(codec)
    except (UnicodeError, LookupError) as error:
        raise ValueError(f'{file.name} is not text ({error}). Save it as "CSV UTF-8".') from None
    if not (encoding or text.isascii() or codec.lower().startswith("utf")):
        word = excerpt(next((word for word in text.split() if not word.isascii()), text))
        print(f"{file.name} was read as {codec}. If {word} is garbled, pass encoding=.")
    return list(io.StringIO(text, newline=None))


def _tidy(cell: str) -> str:
    """As in the corpus: an accented letter is one character, and spaces come singly."""
    return " ".join(unicodedata.normalize("NFC", cell).split()).strip("\ufeff\u200b ")


def _cells(line: str, separator: str) -> list[str]:
    return list(map(_tidy, next(csv.reader([line], delimiter=separator, skipinitialspace=True))))


def _find_header(file: Path, lines: list[str], text: str, label: str) -> _Header:
    """The first line that names both columns. It also shows which separator the file has."""
    wanted = [_tidy(text).casefold(), _tidy(label).casefold()]
    for number, line in enumerate(lines, start=1):
        for separator in SEPARATORS:
            names = _cells(line.casefold(), separator)
            if not set(wanted) <= set(names):
                continue
            if repeated := [name for name in wanted if names.count(name) > 1]:
                raise ValueError(
                    f"Line {number} of {file.name} names more than one column {repeated[0]!r}. "
                    "Rename all but one."
                )
            named = max(place for place, name in enumerate(names, start=1) if name)
            return _Header(number, separator, len(names), named, *map(names.index, wanted))
    start = [f"Line {n} is {excerpt(line)}" for n, line in enumerate(lines, 1) if line.strip()]
    raise ValueError(
        f"{file.name} has no header with the columns {text!r} and {label!r}, separated by a comma, "
        "a semicolon or a tab. Put one above the rows, or give your columns' names, as in "
        'read_pairs(MY_FILE, text="review", label="stars").\n' + "\n".join(start[:3])
    )


def _records(lines: list[str], header: _Header) -> Iterator[tuple[int, list[str], list[str]]]:
    """Each row's line number, its cells, and the lines that it was read from."""
    reader = csv.reader(lines[header.line :], delimiter=header.separator, skipinitialspace=True)
    start, names = header.line, _cells(lines[header.line - 1].casefold(), header.separator)
    for untidy in reader:
        cells, end = [_tidy(cell) for cell in untidy], header.line + reader.line_num
        # Joining two files leaves a second header among the rows.
        if any(cells) and [cell.casefold() for cell in cells] != names:
            yield start + 1, cells, lines[start:end]
        start = end


def _pick(cells: list[str], header: _Header) -> list[str]:
    return [cells[place] if place < len(cells) else "" for place in (header.text, header.label)]


def _quote_fault(source: list[str], header: _Header, labels: set[str]) -> str | None:
    # csv's own strict mode would also refuse a harmless space after a closing quote.
    separator = re.escape(header.separator)
    cell = rf' *+(?:"(?:[^"]++|"")*+" *|(?!")[^{separator}\n]*+)'
    if not re.fullmatch(rf"{cell}(?:{separator}{cell})*\n?", "".join(source)):
        return (
            "opens a quote that does not close at the end of its cell. Put the whole text in "
            'quotes, and double any quote inside it: "a ""fine"" day".'
        )
    # A stray quote further down can close an open one, and make one text of the rows between.
    place = header.label if header.label < header.text else header.label - header.width
    split = [line.split(header.separator) for line in source if re.search(r"\w", line)]
    if len(split) > 1 and all(
        len(cells) >= header.width and _tidy(cells[place]) in labels for cells in split
    ):
        return (
            f"opens a quote that runs over {len(split)} lines, and each looks like a row. "
            "Close the quote or, if they are one text, put it on one line."
        )
    return None


def _cell_fault(cells: list[str], header: _Header, width: int) -> str | None:
    # An empty cell too many is harmless, unless it was pushed out of a column of its own.
    pushed_out = len(cells) > width and header.named > max(header.text, header.label) + 1
    if any(cells[header.named :]) or pushed_out:
        return (
            f"has more cells than the header's {header.named}. If its text holds a "
            f"{SEPARATORS[header.separator]}, put the text in quotes. If not, name every column."
        )
    for name, cell in zip(("text", "label"), _pick(cells, header), strict=True):
        if not cell:
            return f"has no {name}. Give it one, or delete the line."
    return None
