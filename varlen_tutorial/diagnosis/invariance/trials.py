"""A trial is one call of the model. An experiment is two trials that differ in one thing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal

import torch
from torch import Tensor, nn

from varlen_tutorial.diagnosis.invariance.rows import Row, other_steps
from varlen_tutorial.sequences.lengths import length_mask
from varlen_tutorial.sequences.padding import pad

Filling = Literal["real steps", "large steps", "almost zero", "nan"]


class Change(Enum):
    """What differs between two trials: the cause that it points to, and how to say it."""

    PAD_VALUE = "pad value", "when the padding holds other values"
    WIDTH = "padded width", "when more padding is added"
    COUNTED = "padded width", "when the padding is left out of the batch statistics"
    LONGER_ROW = "neighbouring rows", "when a longer row joins the batch"
    OTHER_VALUES = "neighbouring rows", "when the other rows hold other values"
    BATCH_SIZE = "neighbouring rows", "when the batch has more rows"
    ORDER = "row order", "when the rows are reordered"

    def __init__(self, cause: str, when: str) -> None:
        self.cause, self.when = cause, when


@dataclass(frozen=True)
class Trial:
    """Some rows, and everything about the call that ought to make no difference to them."""

    rows: tuple[Row, ...]
    widths: tuple[int, ...] | None = None
    """One width for each input. By default, that of the longest row."""
    filling: tuple[int, Filling] | None = None
    """Which input's padding to overwrite, and with what."""
    only: Row | None = None
    """Give every row but this one other values."""
    jitter: int = 0
    """If not 0, the seed of a disturbance about as large as rounding."""
    twice: bool = False
    """Call the model twice and keep the second result."""
    training: bool = False
    silenced: frozenset[nn.Module] = frozenset()
    """Modules that stay in eval mode even so."""
    hooks: tuple[tuple[nn.Module, Callable[..., Any]], ...] = ()
    """Forward hooks to hold for the call."""


def widths_of(rows: Sequence[Row]) -> tuple[int, ...]:
    """The narrowest width of each input that holds all the rows."""
    return tuple(map(max, zip(*(row.lengths for row in rows), strict=True)))


def arguments_of(trial: Trial, padding_values: Sequence[float]) -> list[Tensor]:
    """``data, lengths`` for each input: new tensors, which the model is free to overwrite."""
    arguments: list[Tensor] = []
    for index, width in enumerate(trial.widths or widths_of(trial.rows)):
        sequences = [
            row.inputs[index]
            if trial.only in (None, row)
            else other_steps(trial.rows, index, (row.lengths[index],))
            for row in trial.rows
        ]
        data, lengths = pad(sequences, padding_value=padding_values[index], total_length=width)
        if trial.filling and trial.filling[0] == index:
            padding = ~length_mask(lengths, width, device=data.device)
            steps = other_steps(trial.rows, index, (int(padding.sum()),))
            data[padding] = _filled(steps, trial.filling[1])
        arguments += [data, lengths]
    return arguments


def _filled(steps: Tensor, filling: Filling) -> Tensor:
    match filling:
        case "real steps":
            return steps
        case "large steps":
            return (steps * 16).nan_to_num()
        case "almost zero":
            return steps.abs().clamp(max=1) * torch.finfo(steps.dtype).eps ** 2
        case "nan":
            return torch.full_like(steps, torch.nan)
