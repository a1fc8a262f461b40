"""Looking beyond the samples, for a leak that starts only in a wide batch or a large one.

Positions that are rescaled past some width are one such leak, and an expert with room for only so
many tokens is another.
"""

from collections.abc import Collection
from itertools import cycle, islice
from typing import NamedTuple

from varlen_tutorial.diagnosis.invariance.inputs.rows import fullest, lengthened, longest_first
from varlen_tutorial.diagnosis.invariance.probing.probes import MANY_ROWS, Leak, Probes
from varlen_tutorial.diagnosis.invariance.running.trials import Change, Trial, widths_of

WIDE, MANY_STEPS = 128, 1024
SLACK = 16
"""Longer sums round more, and these leaks are not faint, so the tolerance is so much wider."""


class Reach(NamedTuple):
    leaks: list[Leak]
    rows: int
    """The most rows that a compared batch had."""
    steps: int
    """And the greatest width."""


def reach_further(probes: Probes, spare: float, outputs: Collection[str]) -> Reach:
    """Try ``outputs`` in a batch of many rows, and in one at most ``spare`` steps wider."""
    rows, layouts = probes.batch.rows, probes.reader.layouts
    per_row = {x for x in outputs if layouts[x].has_rows and not layouts[x].doubt}
    count, width = len(rows), max(widths_of(rows))

    def compare(change: Change, before: Trial, after: Trial) -> list[Leak] | None:
        try:
            leaks = probes.compare(change, before, after, slack=SLACK)
        except Exception:  # a model may refuse what is beyond its samples
            return None
        return [leak for leak in leaks if leak.difference.output in per_row]

    found: list[Leak] = []
    many = min(MANY_ROWS, MANY_STEPS // width)
    if per_row and many > count:
        crowd = Trial(longest_first(islice(cycle(rows), many)))
        if (leaks := compare(Change.CROWD, probes.batch, crowd)) is not None:
            found, count = leaks, many

    source = fullest([row for row in rows if not row.made])
    alone, length = Trial((source,)), max(source.lengths)
    extra = int(min(spare, max(length, WIDE - length)))
    while per_row and not found and length + extra > width:
        wide = Trial((lengthened(source, extra), source))
        if (leaks := compare(Change.LONGER_ROW, alone, wide)) is None:
            extra //= 2
            continue
        padded = Trial(alone.rows, widths_of(wide.rows))
        found = leaks and (compare(Change.FAR_WIDTH, alone, padded) or leaks)
        width = length + extra
    return Reach(found, count, width)
