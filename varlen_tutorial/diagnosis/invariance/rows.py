"""The rows to probe with: the caller's samples, and more rows made from them.

Samples that all have one length would never be padded, so the checker also cuts the longest one
short. Everything it makes is built from real steps, so every token id is one the model accepts.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from varlen_tutorial.sequences.padding import Padded, unpad
from varlen_tutorial.sequences.rows import as_rows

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
        steps = " and ".join(map(str, self.lengths))
        return f"sample {self.sample} ({self.made}{steps} {'step' if steps == '1' else 'steps'})"


def read_samples(samples: Iterable[Any], parameters: Sequence[nn.Parameter]) -> list[Row]:
    """Check the samples and turn them into rows that suit a model with these ``parameters``."""
    if isinstance(samples, Padded):
        samples = unpad(*samples)
    if isinstance(samples, str | Mapping | PackedSequence):
        raise TypeError(f"samples must be a list of sequences, not a {type(samples).__name__}.")
    given = [sample if _has_several_inputs(sample) else (sample,) for sample in samples]
    if not given:
        raise ValueError("samples is empty. Give a few unpadded sequences that the model accepts.")
    for index, sample in enumerate(given):
        if len(sample) != len(given[0]):
            raise ValueError(
                f"samples[{index}] holds {len(sample)} sequence(s), but samples[0] holds "
                f"{len(given[0])}. Every sample needs one sequence for each input of the model."
            )
    columns = [_read_input(column, parameters) for column in zip(*given, strict=True)]
    return [Row(inputs, index) for index, inputs in enumerate(zip(*columns, strict=True))]


def _has_several_inputs(sample: Any) -> bool:
    return isinstance(sample, tuple) and not all(map(np.isscalar, sample))


def _read_input(sequences: Sequence[Any], parameters: Sequence[nn.Parameter]) -> list[Tensor]:
    try:
        rows = as_rows(sequences)
    except (TypeError, ValueError) as error:
        cause = str(error).replace("sequences[", "samples[").partition(". ")[0].rstrip(".")
        raise type(error)(
            f"{cause}. A sample is one unpadded sequence of numbers, or a tuple of such sequences, "
            "with no label. Samples differ on their first axis only."
        ) from None
    if not any(map(len, rows)):
        raise ValueError("Every sample is empty in one input. Give at least one with some steps.")
    if any(tensor.is_meta for tensor in (rows[0], *parameters)):
        raise ValueError("The meta device holds no values to compare. Use the CPU or a GPU.")

    # Lists and arrays have no torch dtype of their own, so they take the model's.
    dtype, device = rows[0].dtype, rows[0].device
    floats = [parameter for parameter in parameters if parameter.is_floating_point()]
    if floats and dtype.is_floating_point and not any(isinstance(s, Tensor) for s in sequences):
        dtype = floats[0].dtype
        rows = as_rows(sequences, dtype)
    if parameters and device.type == "cpu":
        device = parameters[0].device
    return [row.detach().to(device) for row in rows]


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
        blank = any((s == value).all() for s, value in zip(inputs, padding_values, strict=True))
        if row.lengths not in seen and not blank:
            seen.add(row.lengths)
            cuts.append(row)
    return cuts


def lengthened(rows: Sequence[Row], spare: float) -> list[Row]:
    """The fullest row twice over, if ``rows`` are too alike in length to need much padding.

    It grows by at most ``spare`` steps.
    """
    source = fullest(rows)
    lengths = np.array([row.lengths for row in rows])
    if not spare or (lengths.max(axis=0) >= (2 * lengths.min(axis=0)).clip(min=3)).all():
        return []
    inputs = tuple(
        torch.cat([steps, steps[: int(min(spare, len(steps)))]]) for steps in source.inputs
    )
    return [Row(inputs, source.sample, "repeated to ")]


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
