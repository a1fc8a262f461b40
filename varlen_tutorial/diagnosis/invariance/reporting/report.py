"""What the checker found, as text and as HTML."""

import textwrap
from dataclasses import dataclass
from html import escape

from varlen_tutorial.contents import cite

MOST_SHOWN = 12


@dataclass(frozen=True)
class Finding:
    """A leak, or something that could not be checked.

    Example:
        >>> from varlen_tutorial import check_batch_invariance
        >>> report = check_batch_invariance(lambda data, lengths: data[:, -1], [[1, 2, 3], [4]])
        >>> finding = report.findings[-1]
        >>> finding.cause, finding.row, finding.difference
        ('padded width', 1, 4.0)
    """

    cause: str
    """``"pad value"``, ``"padded width"``, ``"neighbouring rows"``, ``"row order"``,
    ``"earlier batch"`` or ``"not checked"``."""
    message: str
    """What happened, in a sentence."""
    fix: str
    """The likely fix. It is empty if the evidence points to none."""
    chapter: int
    """The chapter of the book that explains it."""
    output: str | None = None
    """Which output, such as ``"output[1]"`` or ``"output['logits']"``."""
    row: int | None = None
    """The index of the sample whose row shows it most. The row may be that sample cut short."""
    difference: float | None = None
    """The largest change at a real position. It is NaN if one of the two values is not finite,
    and inf if the shape changed."""
    module: str | None = None
    """The first module in whose own code real positions go wrong, as ``named_modules`` names it.
    The outermost module goes by the name of its class."""
    place: str | None = None
    """The same in words, with the children between which it happens."""
    training: bool = False
    """Whether it shows in training mode only."""
    section: str = ""
    """The title of the section, in :attr:`chapter`, that explains it."""

    def __str__(self) -> str:
        return "\n".join(_as_text(line) for line in _lines([self]))


@dataclass(frozen=True, repr=False)
class InvarianceReport:
    """The result of :func:`check_batch_invariance`. Print it, or end a notebook cell with it.

    Example:
        >>> from varlen_tutorial import check_batch_invariance
        >>> report = check_batch_invariance(lambda data, lengths: data[:, 0], [[1.0, 2.0], [3.0]])
        >>> report.ok, report.findings
        (True, ())
        >>> report.raise_if_failed()
    """

    findings: tuple[Finding, ...]
    """The leaks, and whatever could not be checked."""
    notes: tuple[str, ...] = ()
    """Advice. It does not affect :attr:`ok`."""
    outputs: tuple[str, ...] = ()
    """The names of the outputs that were compared."""
    most_rows: int = 0
    """The most rows in any batch that was compared."""
    most_steps: int = 0
    """The greatest width of any batch that was compared."""

    @property
    def ok(self) -> bool:
        """True if everything could be checked and no leak was found."""
        return not self.findings

    def __bool__(self) -> bool:
        return self.ok

    def raise_if_failed(self) -> None:
        """Raise ``AssertionError``, with the report as its message, unless :attr:`ok` is true."""
        __tracebackhide__ = True  # pytest then points at the caller's line
        if not self.ok:
            raise AssertionError(str(self))

    def __repr__(self) -> str:
        verdict, summary = self._headline()
        blocks = ["\n".join(map(_as_text, block)) for block in self._blocks()]
        return "\n\n".join([_as_text((verdict, summary)), *blocks])

    def _repr_html_(self) -> str:
        verdict, summary = self._headline()
        colour = {"Passed": "#2e9e5b", "Failed": "#d9534f", "Inconclusive": "#c98a00"}[verdict]
        blocks = "".join(
            f'<div style="{_BLOCK}">{"".join(map(_as_html, block))}</div>'
            for block in self._blocks()
        )
        # Text and background are inherited, so the report suits any theme.
        return (
            '<div class="invariance-report mathjax_ignore" '
            f'style="border-left:5px solid {colour};{_FRAME}">'
            f"{_as_html((verdict, summary))}{blocks}</div>"
        )

    def _headline(self) -> tuple[str, str]:
        if self.ok:
            reach = f", with up to {self.most_rows} rows"
            reach += f" and up to {self.most_steps} steps" if self.most_steps else ""
            return "Passed", f"no leak found in {', '.join(self.outputs[:MOST_SHOWN])}{reach}."
        causes = [finding.cause for finding in self.findings if finding.cause != "not checked"]
        if not causes:
            return "Inconclusive", "no leak was found, but not everything could be checked."
        *others, last = (f"the {cause}" for cause in dict.fromkeys(causes))
        listed = f"{', '.join(others)} and {last}" if others else last
        return "Failed", f"a row's result depends on {listed}."

    def _blocks(self) -> list[list[tuple[str, str]]]:
        """Findings with one place and one fix are one fault, so they share a block."""
        faults: dict[tuple[str | None, str], list[Finding]] = {}
        for finding in self.findings[:MOST_SHOWN]:
            faults.setdefault((finding.place, finding.fix), []).append(finding)
        blocks = [_lines(findings) for findings in faults.values()]
        if (hidden := len(self.findings) - MOST_SHOWN) > 0:
            blocks.append([("More", f"{hidden} more in .findings.")])
        return blocks + [[("Note", note)] for note in self.notes]


def _lines(findings: list[Finding]) -> list[tuple[str, str]]:
    """Labels and sentences for findings that share a place and a fix."""
    lines = [
        (
            finding.cause.capitalize() + (", in training" if finding.training else ""),
            finding.message,
        )
        for finding in findings
    ]
    first = findings[0]
    if first.place:
        lines.append(("First wrong", f"{first.place}."))
    label, advice = ("Likely fix", first.fix) if first.fix else ("Next", "Track it down by hand.")
    return [*lines, (label, f"{advice} See {cite(first.chapter, first.section)}.")]


def _as_text(line: tuple[str, str]) -> str:
    return textwrap.fill(": ".join(line), 88, subsequent_indent="    ", break_on_hyphens=False)


def _as_html(line: tuple[str, str]) -> str:
    label, sentence = map(escape, line)
    return f'<div style="margin:0.25em 0"><strong>{label}:</strong> {sentence}</div>'


_FRAME = "padding:0.2em 0.8em;max-width:48em;line-height:1.45;overflow-wrap:anywhere"
_BLOCK = "margin-top:0.5em;padding-top:0.25em;border-top:1px solid #8886"
