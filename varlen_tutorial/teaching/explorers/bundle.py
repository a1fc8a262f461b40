"""Join the JavaScript modules that one view needs, and their style sheets.

Every display stores its whole script in the notebook, so each takes only what it
imports. A module's style sheet is the file beside it with the same name.
"""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

_WEB = Path(__file__).with_name("web")
_IMPORT = re.compile(r'^import \{[^}]*\} from "(.+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


class Bundle(NamedTuple):
    """A script with no imports or exports left, and the styles that it needs."""

    script: str
    style: str


@cache
def bundle(*entries: str) -> Bundle:
    """Bundle these files of ``web/``. Their top-level names must all differ."""
    sources: dict[Path, str] = {}
    for entry in entries:
        _collect((_WEB / entry).resolve(), sources)
    script = _EXPORT.sub("", _IMPORT.sub("", "\n".join(sources.values())))
    sheets = [module.with_suffix(".css") for module in sources]
    style = "".join(sheet.read_text("utf-8") for sheet in sheets if sheet.exists())
    return Bundle("\n".join(_code_lines(script)), " ".join(_code_lines(style)))


def _collect(module: Path, sources: dict[Path, str]) -> None:
    """Add a module's source after those of the modules that it imports."""
    if module not in sources:
        source = module.read_text("utf-8")
        for imported in _IMPORT.findall(source):
            _collect((module.parent / imported).resolve(), sources)
        sources[module] = source


def _code_lines(source: str) -> list[str]:
    lines = (line.strip() for line in source.splitlines())
    return [line for line in lines if line and not line.startswith(("//", "/*"))]
