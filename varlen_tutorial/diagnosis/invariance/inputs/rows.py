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
        size = f" ({self.made}{steps} {'step' if steps == '1' else 'steps'})" if steps else ""
        return f"sample {self.sample}{size}"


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
    for keep in (lambda n: n - 1, lambda n: n - 2, lambda n: n // 2, lambda n: 2, lambda n: 1):
        inputs = tuple(steps[: max(keep(len(steps)), 1)] for steps in source.inputs)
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


def twin(rows: Sequence[Row]) -> Row:
    """A row as long as the fullest, with other values, so that two rows can always be swapped."""
    source = fullest(rows)
    inputs = tuple(other_steps(rows, index, (n,)) for index, n in enumerate(source.lengths))
    return Row(inputs, source.sample, "other values for its ")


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
