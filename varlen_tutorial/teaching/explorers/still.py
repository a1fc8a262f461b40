"""Tables for an explorer's still picture, in HTML that JupyterLab's sanitiser keeps."""

from collections.abc import Iterable
from html import escape

from varlen_tutorial.teaching.palette import INK, PAD_FILL, row_colour


def cell(text: object, row: int | None = None) -> str:
    """A table cell in the colour of a row, or in padding's grey if there is none."""
    fill = PAD_FILL if row is None else row_colour(row)
    return f'<td style="background-color:{fill};color:{INK}">{escape(str(text))}</td>'


def table(lines: Iterable[tuple[str, Iterable[str]]]) -> str:
    """A table with one line for each heading and its cells."""
    body = "".join(
        f"<tr><th>{escape(heading)}</th>{''.join(cells)}</tr>" for heading, cells in lines
    )
    return f"<table>{body}</table>"


def facts(values: dict[str, object]) -> str:
    """A list of named values."""
    items = "".join(
        f"<li>{escape(name)}: <code>{escape(str(value))}</code></li>"
        for name, value in values.items()
    )
    return f"<ul>{items}</ul>"
