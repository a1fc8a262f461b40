"""Reading rows of token ids and labels, and refusing those that a model cannot take."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from varlen_tutorial.attention.models import position_limit
from varlen_tutorial.sequences.concatenating import Concatenated, concatenate
from varlen_tutorial.sequences.dtypes import is_inexact
from varlen_tutorial.sequences.integers import first_true
from varlen_tutorial.sequences.limits import listed_rows

NO_LABEL = -100


def checked_rows(rows: Iterable[Any], inner: Any) -> Concatenated:
    """The rows as int64, if the model has all their ids and positions."""
    batch = _as_ids(rows, "rows")
    _check_ids(batch, "rows", inner, exempt=None)
    limit = position_limit(inner)
    if limit is not None and (batch.lengths > limit).any():
        row = first_true(batch.lengths > limit)
        raise ValueError(
            f"rows[{row}] has {int(batch.lengths[row])} tokens, but the model has positions for "
            f"{limit}. Truncate it, or cut it into windows."
        )
    return batch


def next_tokens(batch: Concatenated, labels: Iterable[Any] | None, inner: Any) -> Concatenated:
    """What each token must predict: the next label of its own row, and nothing at the row's end."""
    given = batch if labels is None else _as_ids(labels, "labels")
    if len(given.lengths) != len(batch.lengths):
        raise ValueError(
            f"labels has {len(given.lengths)} rows, but rows has {len(batch.lengths)}."
        )
    if (given.lengths != batch.lengths).any():
        row = first_true(given.lengths != batch.lengths)
        raise ValueError(
            f"labels[{row}] has {int(given.lengths[row])} entries, but rows[{row}] has "
            f"{int(batch.lengths[row])}. Give one label a token, unshifted, and -100 for none."
        )
    _check_ids(given, "labels", inner, exempt=NO_LABEL)
    shifted = given.data.masked_fill(given.positions == 0, NO_LABEL).roll(-1)
    return Concatenated(shifted, batch.lengths)


def without_idle_ends(
    batch: Concatenated, targets: Concatenated
) -> tuple[Concatenated, Concatenated]:
    """End each row at its last token with a target. Causal attention hides the rest from it."""
    row = torch.repeat_interleave(batch.lengths)
    positions = batch.positions.cpu()
    reach = (positions + 1) * (targets.data != NO_LABEL).cpu()
    lengths = torch.zeros_like(batch.lengths).scatter_reduce(0, row, reach, "amax")
    needed = positions < lengths[row]
    return Concatenated(batch.data[needed], lengths), Concatenated(targets.data[needed], lengths)


def _as_ids(rows: Iterable[Any], name: str) -> Concatenated:
    rows = listed_rows(rows, name) if isinstance(rows, Iterator) else rows
    if isinstance(rows, list | tuple) and not rows:
        return Concatenated(torch.zeros(0).long(), torch.zeros(0).long())
    try:
        batch = concatenate(rows)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"{name} must be a list of rows of token ids, such as tokenizer(texts)['input_ids']. "
            + str(error).replace("sequences", name)
        ) from None
    data: Tensor = batch.data
    if data.ndim != 1:
        raise ValueError(
            f"Each of {name} must have shape (length,), but their steps have shape "
            f"{tuple(data.shape[1:])}. If a row has a batch axis of 1, pass row[0]."
        )
    if len(data) and (is_inexact(data.dtype) or data.dtype == torch.bool):
        raise TypeError(f"{name} must hold token ids, which are integers, not {data.dtype}.")
    return batch.to(torch.int64)


def _check_ids(batch: Concatenated, name: str, inner: Any, exempt: int | None) -> None:
    size = getattr(inner.config.get_text_config(), "vocab_size", None)
    if size is None:
        return
    bad = (batch.data < 0) | (batch.data >= size)
    if exempt is not None:
        bad &= batch.data != exempt
    if bad.any():
        token = first_true(bad)
        raise ValueError(
            f"{name}[{first_true(batch.lengths.cumsum(0) > token)}] holds "
            f"{int(batch.data[token])}, but the model's token ids run from 0 to {size - 1}."
        )
