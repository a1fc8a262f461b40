"""The rows to probe with: the samples, and more rows made from them.

Samples that all have one length would never be padded, so the checker also cuts the longest one
short. Everything it makes is built from real steps, so every token id is one the model accepts.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

MOST_SAMPLES = 32


@dataclass(frozen=True, eq=False)
class Row:
    """One example: a sequence for each of the model's inputs."""

    inputs: tuple[Tensor, ...]
    sample: int
    """The index of the sample that it is, or that it was made from."""
    made: str = ""
    """How it was made from that sample, if it was."""

    @property
    def lengths(self) -> tuple[int, ...]:
        return tuple(map(len, self.inputs))

    def __str__(self) -> str:
        steps = " and ".join(
            map(str, self.lengths if len({*self.lengths}) > 1 else self.lengths[:1])
        )
        details = self.made + (steps and f"{steps} {'step' if steps == '1' else 'steps'}")
        return f"sample {self.sample}" + (details and f" ({details})")


def longest_first(rows: Iterable[Row]) -> tuple[Row, ...]:
    """The order that every model accepts, even one that packs with ``enforce_sorted=True``."""
    return tuple(sorted(rows, key=lambda row: row.lengths, reverse=True))


def spread_of(rows: Sequence[Row]) -> tuple[Row, ...]:
    """At most ``MOST_SAMPLES`` rows, evenly spread from the longest to the shortest."""
    ordered = longest_first(rows)
    picks = np.linspace(0, len(rows) - 1, min(len(rows), MOST_SAMPLES)).round()
    return tuple(ordered[int(pick)] for pick in picks)


def shortened(rows: Sequence[Row], padding_values: Sequence[float]) -> list[Row]:
    """The fullest row, cut to several lengths that ``rows`` lacks."""
    source = fullest(rows)
    seen, cuts = {row.lengths for row in rows}, []
    sizes = np.array([[n - 1, n - 2, n // 2, 2, 1] for n in source.lengths]).T.clip(min=1)
    plans = [(source, lengths) for lengths in sizes]
    if any(len({*row.lengths}) > 1 for row in rows):  # then let each input be the shorter one
        even = max(rows, key=lambda row: min(row.lengths))
        plans += [(even, x) for x in np.where(np.eye(len(even.inputs)), 1, even.lengths)]
    for source, lengths in plans:
        inputs = tuple(steps[:n] for steps, n in zip(source.inputs, lengths, strict=True))
        row = Row(inputs, source.sample, "cut to ")
        # A model that masks with `ids != 0` would find no token at all in a row of zeros.
        blank = any(
            (cut == value).all() and (whole != value).any()
            for cut, whole, value in zip(inputs, source.inputs, padding_values, strict=True)
        )
        if row.lengths not in seen and not blank:
            seen.add(row.lengths)
            cuts.append(row)
    return cuts


def lengthened(row: Row, extra: int) -> Row:
    """``row``, going round again for ``extra`` more steps."""
    inputs = tuple(steps[torch.arange(len(steps) + extra) % len(steps)] for steps in row.inputs)
    return Row(inputs, row.sample, "repeated to ")


def twins(rows: Sequence[Row], sources: Sequence[Row]) -> list[Row]:
    """A row as long as each source, with other values. One lets two rows always be swapped."""
    inputs = []
    for index, lengths in enumerate(zip(*(row.lengths for row in sources), strict=True)):
        inputs.append(other_steps(rows, index, (sum(lengths),)).split(lengths))
    made = zip(zip(*inputs, strict=True), sources, strict=True)
    return [Row(steps, source.sample, "other values for its ") for steps, source in made]


def other_steps(rows: Sequence[Row], index: int, shape: Sequence[int]) -> Tensor:
    """Real steps of input ``index``, drawn at random but the same every time."""
    pool = torch.cat([row.inputs[index] for row in rows])
    generator = torch.Generator().manual_seed(0)
    picks = torch.randint(len(pool), tuple(shape), generator=generator, device="cpu")
    steps = pool[picks.to(pool.device)]
    # Halving keeps floats in their range, and makes them new even if all the steps are equal.
    return steps.nan_to_num(0.0, 0.0, 0.0) / 2 if steps.is_floating_point() else steps


def fullest(rows: Sequence[Row]) -> Row:
    return max(rows, key=lambda row: (min(row.lengths) > 0, sum(row.lengths)))
