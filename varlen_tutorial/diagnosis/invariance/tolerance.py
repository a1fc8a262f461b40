"""Telling a difference from rounding.

A row's result is rarely the same to the last bit in two batches, because torch adds its numbers in
another order. How far that moves a value depends on the dtype, on the size of the value, and on how
much the model magnifies small errors. The last is measured, by adding some.
"""

import math
from collections import defaultdict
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


class Tolerance:
    """A value may move by ``relative[output] * (its own size + typical[output])``."""

    def __init__(
        self, reader: Reader, batch: Trial, epsilon: float, relative: float | None = None
    ) -> None:
        self.batch, self.reference = batch, reader.read(batch)
        floats = defaultdict(list)
        for (name, _), values in self.reference.items():
            if values is not None and values.is_floating_point():
                floats[name].append(values.flatten().double())
        self.typical = {name: _typical_size(torch.cat(parts)) for name, parts in floats.items()}

        # Two thirds of the digits must agree: 2e-5 in float32, 4e-2 in bfloat16.
        self.relative = dict.fromkeys(floats, epsilon ** (2 / 3) if relative is None else relative)
        self.measured = dict.fromkeys(floats, 0.0)
        for seed in (1, 2) if relative is None else ():
            try:
                jittered = reader.read(replace(batch, jitter=seed))
            except Exception:  # the model insists on exact inputs
                return
            for name, _, before, after in _pairs(self.reference, jittered):
                if name in floats and after is not None and before.shape == after.shape:
                    moved = (after.double() - before.double()).abs() / self._scale(name, before)
                    noise = float(moved.nan_to_num(0, 0, 0).max()) if moved.numel() else 0
                    self.measured[name] = max(self.measured[name], 3 * noise)
                    self.relative[name] = max(self.relative[name], 3 * noise)

    def _scale(self, name: str, values: Tensor) -> Tensor:
        return values.double().abs() + self.typical.get(name, 0)

    def differences(self, first: Reading, second: Reading) -> list[Difference]:
        """Every output and row that both readings have, and that differs."""
        found = []
        for name, row, before, after in _pairs(first, second):
            if (size := self._change(name, before, after)) != 0:
                found.append(Difference(name, row, size))
        return found

    def _change(self, name: str, before: Tensor, after: Tensor | None) -> float:
        if after is None or before.shape != after.shape:
            return math.inf if before.numel() or (after is not None and after.numel()) else 0
        if before.equal(after):
            return 0
        before, after = before.double(), after.double()
        finite = before.isfinite() & after.isfinite()
        if not (finite | (before == after) | (before.isnan() & after.isnan())).all():
            return math.nan
        gaps = (after - before).abs()
        too_far = finite & (gaps > self.relative.get(name, 0) * self._scale(name, before))
        return float(gaps[too_far].max()) if too_far.any() else 0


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
