"""Reading rows of token ids, or a tokenizer's output, and refusing what a model cannot take."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from varlen_tutorial.attention.batch import NO_LABEL, Batch
from varlen_tutorial.attention.mistakes import (
    KEEP_THE_MASK,
    check_labels_are_unshifted_ids,
    check_no_label_is_lost,
    check_not_padded,
    check_types_are_not_missing,
)
from varlen_tutorial.attention.models import position_limit, positions_for
from varlen_tutorial.sequences.concatenating import Concatenated, concatenate, steps
from varlen_tutorial.sequences.dtypes import is_inexact
from varlen_tutorial.sequences.integers import first_true
from varlen_tutorial.sequences.limits import listed_rows

INPUTS = ("input_ids", "token_type_ids", "attention_mask")
BOOKKEEPING = (
    *("offset_mapping", "special_tokens_mask", "length", "assistant_masks"),
    *("overflow_to_sample_mapping", "overflowing_tokens", "num_truncated_tokens"),
)


def read_batch(inner: Any, rows: Any, labels: Any = None, *, for_loss: bool = False) -> Batch:
    """The real tokens as int64, if the model has all their ids and positions."""
    fields = _fields(rows, labels, for_loss)
    ids_name = "input_ids" if isinstance(rows, Mapping) else "rows"
    given = {
        field: _as_integers(values, ids_name if field == "input_ids" else field)
        for field, values in fields.items()
    }
    ids, lengths = given["input_ids"], given["input_ids"].lengths
    if "attention_mask" in given:
        _check_same_lengths(given["attention_mask"], "attention_mask", lengths, ids_name)
        is_real, lengths = _real_tokens(given["attention_mask"])
    else:
        check_not_padded(fields["input_ids"], ids, ids_name, inner)

    real = {}
    for field, column in given.items():
        if not torch.equal(column.lengths, lengths):  # then it must be padded as the ids are
            _check_same_lengths(column, field, ids.lengths, ids_name)
            if field == "labels":
                check_no_label_is_lost(column.data[~is_real], ids.data[~is_real])
            column = Concatenated(column.data[is_real], lengths)
        real[field] = column.data
        _check_values(column, field, ids_name if field == "input_ids" else field, inner)
    if (limit := position_limit(inner)) is not None and (lengths > limit).any():
        row = first_true(lengths > limit)
        raise ValueError(
            f"{ids_name}[{row}] has {int(lengths[row])} tokens, but the model has positions for "
            f"{limit}. Truncate it, or cut it into windows."
        )
    check_types_are_not_missing(real, lengths, inner)
    if "labels" in real:
        check_labels_are_unshifted_ids(real["labels"], real["input_ids"])
    # Nothing in its own row predicts a row's first label.
    targets = real.pop("labels", real["input_ids"]).masked_fill(steps(lengths) == 0, NO_LABEL)
    return Batch(lengths, real, positions_for(inner, real["input_ids"], lengths), targets.roll(-1))


def _fields(rows: Any, labels: Any, for_loss: bool) -> dict[str, Any]:
    """The model's inputs and the labels, by name, with a list of rows in each."""
    if hasattr(rows, "_fields") or isinstance(rows, Concatenated):
        raise TypeError(f"rows is a {type(rows).__name__}, not a list of rows. {KEEP_THE_MASK}")
    if isinstance(rows, list) and rows and all(isinstance(row, Mapping) for row in rows):
        if any(row.keys() != rows[0].keys() for row in rows):
            raise ValueError("Each of rows is a dict, so they all need the same fields.")
        rows = {name: [row[name] for row in rows] for name in rows[0]}
    given = dict(rows) if isinstance(rows, Mapping) else {"input_ids": rows}
    known = (*INPUTS, "labels") if for_loss else INPUTS
    if "input_ids" not in given:
        raise ValueError(f"rows has no field 'input_ids'. Its fields are {list(given)}.")
    if others := [name for name in given if name not in (*known, *BOOKKEEPING)]:
        raise ValueError(
            f"rows has the fields {others}, which would not reach the model. Remove them, or call "
            f"the model yourself. The fields that are read are {list(known)}."
        )
    if labels is not None and "labels" in given:
        raise ValueError("There are labels both in rows and in labels=. Give them once.")
    fields = {name: given[name] for name in known if name in given}
    fields |= {} if labels is None else {"labels": labels}
    if for_loss and "assistant_masks" in given and "labels" not in fields:
        raise ValueError(
            "rows has assistant_masks, but no labels, so every token would be learned. Add labels: "
            "the ids, with -100 wherever assistant_masks is 0."
        )
    if isinstance(rows, Mapping) and _is_one_row(fields["input_ids"]):
        return {name: [row] for name, row in fields.items()}  # the encoding of a single text
    return fields


def _is_one_row(ids: Any) -> bool:
    if isinstance(ids, list):
        return bool(ids) and isinstance(ids[0], int)
    return isinstance(ids, Tensor | np.ndarray) and ids.ndim == 1 and ids.dtype != object


def _as_integers(rows: Any, name: str) -> Concatenated:
    rows = listed_rows(rows, name) if isinstance(rows, Iterator) else rows
    if isinstance(rows, list | tuple) and not rows:
        return Concatenated(*torch.zeros(2, 0, dtype=torch.int64, device="cpu"))
    try:
        batch = concatenate(rows)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"{name} must be a list of rows of integers, as in the output of tokenizer(texts). "
            + str(error).replace("sequences", name)
        ) from None
    data: Tensor = batch.data
    if data.ndim != 1:
        raise ValueError(
            f"Each of {name} must have shape (length,), but their steps have shape "
            f"{tuple(data.shape[1:])}. If a row has a batch axis of 1, pass row[0]."
        )
    if name == "attention_mask":
        if ((data != 0) & (data != 1)).any():
            raise ValueError("attention_mask must hold 1 at real tokens and 0 at padding.")
    elif len(data) and (is_inexact(data.dtype) or data.dtype == torch.bool):
        raise TypeError(f"{name} must hold ids, which are integers, not {data.dtype}.")
    return batch.to("cpu", torch.int64)


def _real_tokens(mask: Concatenated) -> tuple[Tensor, Tensor]:
    """Which places are real, and how many of them each row has."""
    is_real, row = mask.data == 1, torch.repeat_interleave(mask.lengths)
    begins = is_real & ((mask.positions == 0) | ~is_real.roll(1))
    if (has_gap := row[begins].bincount() > 1).any():
        raise ValueError(
            f"attention_mask[{first_true(has_gap)}] has padding between its tokens, and models "
            "disagree on the positions after it. To close the gap, pass unpad(ids, mask)."
        )
    return is_real, row[is_real].bincount(minlength=len(mask.lengths))


def _check_same_lengths(column: Concatenated, name: str, lengths: Tensor, ids_name: str) -> None:
    if len(column.lengths) != len(lengths):
        raise ValueError(
            f"{name} has {len(column.lengths)} rows, but {ids_name} has {len(lengths)}."
        )
    if (column.lengths != lengths).any():
        row = first_true(column.lengths != lengths)
        raise ValueError(
            f"{name}[{row}] has {int(column.lengths[row])} entries, but {ids_name}[{row}] has "
            f"{int(lengths[row])}. Give one for each token"
            + (", unshifted, and -100 for no label." if name == "labels" else ".")
        )


def _check_values(column: Concatenated, field: str, name: str, inner: Any) -> None:
    are_types = field == "token_type_ids"
    setting, kind = ("type_vocab_size", "types") if are_types else ("vocab_size", "ids")
    size = getattr(inner.config.get_text_config(), setting, None)
    if not size or field == "attention_mask":
        return
    bad = (column.data < 0) | (column.data >= size)
    if field == "labels":
        bad &= column.data != NO_LABEL
    if bad.any():
        token = first_true(bad)
        raise ValueError(
            f"{name}[{first_true(column.lengths.cumsum(0) > token)}] holds "
            f"{int(column.data[token])}, but the model's token {kind} run from 0 to {size - 1}."
        )
