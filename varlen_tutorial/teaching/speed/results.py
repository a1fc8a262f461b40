"""Reading ``results.json``, which ``python run.py bench`` writes.

It maps each section of the benchmarks to the ``machine`` that ran it and its ``cases``. A case maps
each contender to its measurements, one for each round: seconds, or bytes for memory.
"""

import json
from pathlib import Path
from typing import NamedTuple, TypeAlias, TypedDict

import numpy as np

from varlen_tutorial.teaching.speed.timing import Samples

RESULTS_FILE = Path(__file__).with_name("results.json")

Cases: TypeAlias = dict[str, Samples]


class Section(TypedDict):
    machine: str
    cases: Cases


Results: TypeAlias = dict[str, Section]


class Ratio(NamedTuple):
    """The median of the rounds' ratios, and the quartiles that hold the middle half of them."""

    median: float
    low: float
    high: float

    def __str__(self) -> str:
        digits = 2 if self.median < 3 else 1
        spread = f" ({self.low:.{digits}f}–{self.high:.{digits}f})" if self.low < self.high else ""
        return f"{self.median:.{digits}f}×{spread}"


def load_results(path: Path = RESULTS_FILE) -> Results:
    """The stored results, by section."""
    return json.loads(path.read_text(encoding="utf-8"))


def ratio(samples: Samples, first: str, second: str) -> Ratio:
    """``first`` over ``second``, round by round, so that the machine's drift cancels.

    Example:
        >>> print(ratio({"slow": [2, 8, 6], "quick": [1, 2, 3]}, "slow", "quick"))
        2.00× (2.00–3.00)
    """
    return Ratio(*np.percentile(np.divide(samples[first], samples[second]), [50, 25, 75]).tolist())


def ratios(cases: Cases, first: str, second: str) -> list[float]:
    """The median ratio of ``first`` to ``second`` in each case."""
    return [ratio(samples, first, second).median for samples in cases.values()]
