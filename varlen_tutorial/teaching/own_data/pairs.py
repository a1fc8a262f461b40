"""From a file's rows to ``(text, label)`` pairs, for training and for holding out."""

import random
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from varlen_tutorial.teaching.own_data.table import Row, excerpt, listed, read_rows

Pair = tuple[str, str | int]

# What spreadsheets, R, pandas and databases write in an empty cell. Some can be real labels.
MAY_MEAN_MISSING = {"#n/a", "n/a", "na", "<na>", "nan", "null", "none", r"\n", "-", "?"}


def read_pairs(
    path: str | Path, *, text: str = "text", label: str = "label", encoding: str | None = None
) -> list[Pair]:
    """Read labelled texts from a CSV file, and print a remark on anything doubtful.

    Args:
        path: A file separated by commas, semicolons, tabs or bars. A title above its header is
            skipped, unless it looks like a row.
        text: The name of the column of texts, in either case.
        label: The name of the column of labels, in either case.
        encoding: Such as ``"gbk"``. By default it is detected, and printed unless it is Unicode.

    Returns:
        A ``(text, label)`` pair for each row, in the file's order. If every label is a whole
        number, the labels are ints, so that they sort as numbers.

    Raises:
        ValueError: If a row is broken. The message names its line and says what to do.
    """
    rows = _spell_labels_alike(read_rows(path, text, label, encoding))
    counts = Counter(row.label for row in rows)
    if len(counts) < 2:
        found = f"Every row has the label {excerpt(rows[0].label)}" if rows else "There are no rows"
        raise ValueError(f"{found}. A classifier needs texts with at least two different labels.")
    _remark_on_doubtful_labels(rows, counts)
    numbers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in counts)
    return [(row.text, int(row.label) if numbers else row.label) for row in rows]


def split_pairs(pairs: Sequence[Pair]) -> tuple[list[Pair], list[Pair]]:
    """Hold out about a fifth of each label's texts. Copies of a text stay on one side.

    Returns:
        The training pairs and the held-out ones, shuffled. Neither depends on the order of
        ``pairs``.

    Example:
        >>> training, held_out = split_pairs([(f"text {n}", n % 2) for n in range(20)])
        >>> len(training), sorted(label for _, label in held_out)
        (16, [0, 0, 1, 1])
    """
    shuffled = sorted(pairs)
    random.Random(0).shuffle(shuffled)
    texts_of = defaultdict(list)
    for text, label in dict(shuffled).items():
        texts_of[label].append(text)
    # Starting at the second text leaves each label at least one to train on.
    held = {text for texts in texts_of.values() for text in texts[1::5]}
    if not held:
        raise ValueError(
            "No label has two different texts, so there is none to hold out. Add more rows, "
            "or check that the labels are classes, which many texts share."
        )
    return [p for p in shuffled if p[0] not in held], [p for p in shuffled if p[0] in held]


def _spell_labels_alike(rows: list[Row]) -> list[Row]:
    """Give ``Good`` and ``good``, or ``1`` and ``1.0``, whichever spelling is commoner."""
    whole = [row._replace(label=re.sub(r"^(-?\d+)[.,]00?$", r"\1", row.label)) for row in rows]
    usual: dict[str, str] = {}
    for label, _ in Counter(row.label for row in whole).most_common():
        usual.setdefault(_plain(label), label)
    remarks = [
        f"Line {line}: the label {excerpt(label)} is read as {excerpt(usual[_plain(label)])}."
        for label, line in _first_lines(whole).items()
        if label != usual[_plain(label)]
    ]
    if remarks:
        print(listed(remarks))
    return [row._replace(label=usual[_plain(row.label)]) for row in whole]


def _plain(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold()  # also undoes full-width letters


def _remark_on_doubtful_labels(rows: list[Row], counts: Counter[str]) -> None:
    remarks = []
    for label, line in _first_lines(rows).items():
        start = f"Line {line}: the label {excerpt(label)}"
        if label.casefold() in MAY_MEAN_MISSING:
            remarks.append(f"{start} counts as a class. If it means no label, delete its rows.")
        elif counts[label] == 1:
            remarks.append(f"{start} is on no other line. If it is a slip, mend that line.")
    if remarks:
        print(listed(remarks))


def _first_lines(rows: list[Row]) -> dict[str, int]:
    lines: dict[str, int] = {}
    for row in rows:
        lines.setdefault(row.label, row.line)
    return lines
