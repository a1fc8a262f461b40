"""Telling a difference from rounding.

A row's result is rarely the same to the last bit in two batches, because torch adds its numbers in
another order. How far that moves a value depends on the dtype, on the size of the value, and on how
much the model magnifies small errors. The last is measured, by adding some.
"""

import math
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from varlen_tutorial.diagnosis.invariance.reader import Reader, Reading
from varlen_tutorial.diagnosis.invariance.rows import Row
from varlen_tutorial.diagnosis.invariance.trials import Trial


@dataclass(frozen=True)
class Difference:
    """One output of one row moved by more than rounding."""

    output: str
    row: Row | None
    """None for a total over several rows."""
    size: float
    """The largest change: NaN if a value became or stopped being finite, inf for a new shape."""

    @property
    def rounded(self) -> float:
        """Two digits, the same on any device. Four first, so 1.75 cannot fall to either side."""
        return float(f"{float(f'{self.size:.4g}'):.2g}")


class Tolerance:
    """A value may move by a fraction of its own size plus the typical size in its output."""

    def __init__(
        self, reader: Reader, batch: Trial, epsilon: float, relative: float | None = None
    ) -> None:
        self.batch, self.reference = batch, reader.read(batch)
        floats = defaultdict(list)
        for (name, _), values in self.reference.items():
            if values is not None and values.is_floating_point():
                floats[name].append(values.flatten().double())
        self.typical = {name: _typical_size(torch.cat(parts)) for name, parts in floats.items()}

        # Two thirds of the digits must agree: to 2e-5 in float32, and 4e-2 in bfloat16.
        self.relative = epsilon ** (2 / 3) if relative is None else relative
        self.noise = dict.fromkeys(floats, 0.0)
        """The fraction that rounding was measured to need, with a margin, for each float output."""
        self.excused: set[str] = set()
        """The outputs in which a difference was put down to that noise."""
        for seed in (1, 2) if relative is None else ():
            with suppress(Exception):  # the model may insist on exact inputs
                self._measure_noise(reader.read(replace(batch, jitter=seed)))

    def _measure_noise(self, jittered: Reading) -> None:
        for name, _, before, after in _pairs(self.reference, jittered):
            if name in self.noise and after is not None and after.numel() == before.numel() > 0:
                moved = (after.double() - before.double()).abs() / self._scale(name, before)
                self.noise[name] = max(self.noise[name], 3 * float(moved.nan_to_num(0, 0).max()))

    def _scale(self, name: str, values: Tensor) -> Tensor:
        return values.double().abs() + self.typical.get(name, 0)

    def differences(self, first: Reading, second: Reading, noisy: bool = True) -> list[Difference]:
        """Every output and row that both readings have, and that differs."""
        found = []
        for name, row, before, after in _pairs(first, second):
            size = self._change(name, before, after, self.relative)
            noise = self.noise.get(name, 0) if noisy else 0
            if size != 0 and self._change(name, before, after, noise) == 0:
                self.excused.add(name)
            elif size != 0:
                found.append(Difference(name, row, size))
        return found

    def _change(self, name: str, before: Tensor, after: Tensor | None, fraction: float) -> float:
        """The largest change, or 0 if every value stayed within ``fraction`` of its scale."""
        if after is None or before.shape != after.shape:
            return math.inf if before.numel() or (after is not None and after.numel()) else 0
        if before.equal(after):
            return 0
        allowed = fraction * self._scale(name, before) if before.is_floating_point() else 0
        before, after = before.double(), after.double()
        finite = before.isfinite() & after.isfinite()
        if not (finite | (before == after) | (before.isnan() & after.isnan())).all():
            return math.nan
        gaps = (after - before).abs()
        return float(gaps[finite].max()) if (finite & (gaps > allowed)).any() else 0


def _pairs(first: Reading, second: Reading) -> list[tuple[str, Row | None, Tensor, Tensor | None]]:
    pairs = []
    for (name, rows), before in first.items():
        if before is not None and (name, rows) in second:
            row = rows if isinstance(rows, Row) else None if len(rows) > 1 else next(iter(rows))
            pairs.append((name, row, before, second[name, rows]))
    return pairs


def _typical_size(values: Tensor) -> float:
    """The median of the distinct sizes, so that a fill of 0 or -1e9 counts only once."""
    sizes = values[values.isfinite() & (values != 0)].abs().unique()
    return float(sizes.median()) if len(sizes) else 0
