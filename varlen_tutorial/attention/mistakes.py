"""Refusing input that a model would take without a word, and that is almost surely a mistake."""

from typing import Any

import torch
from torch import Tensor

from varlen_tutorial.attention.batch import NO_LABEL
from varlen_tutorial.attention.models import pad_id
from varlen_tutorial.sequences.concatenating import Concatenated

KEEP_THE_MASK = (
    "Pass the tokenizer's whole output, or {'input_ids': ids, 'attention_mask': mask}, or the "
    "rows with no padding: unpad(ids, lengths)."
)
TOY_VOCABULARY = 1000  # in a smaller one, a row can look like a pair by chance


def check_not_padded(given: Any, ids: Concatenated, name: str, inner: Any) -> None:
    """With no mask, padding would run as tokens."""
    rows = len(ids.lengths)
    if len(ids.lengths.unique()) != 1:
        return
    if getattr(given, "ndim", 0) == 2 and rows > 1:
        raise ValueError(
            f"{name} is a rectangle, and nothing says which of its places are padding. "
            f"{KEEP_THE_MASK} If it has no padding, pass list(ids)."
        )
    eos = getattr(inner.config.get_text_config(), "eos_token_id", None)
    runs = dict.fromkeys(eos if isinstance(eos, list) else [eos], 2)  # one EOS may well be real
    runs.setdefault(pad_id(inner), 1 if rows > 1 else 2)
    rectangle = ids.data.view(rows, -1)
    for filler, run in runs.items():
        ends = torch.stack([rectangle[:, :run], rectangle[:, -run:]])
        if filler is not None and ids.lengths[0] > run and ends.eq(filler).all(dim=2).any():
            raise ValueError(
                f"{name} looks padded: all are equally long, and one is filled out with the id "
                f"{filler}. {KEEP_THE_MASK} If those are real tokens, give a mask of ones."
            )


def check_types_are_not_missing(inputs: dict[str, Tensor], lengths: Tensor, inner: Any) -> None:
    """Pairs look like ``[CLS] a [SEP] b [SEP]``, and a model with token types needs theirs."""
    if "token_type_ids" in inputs or getattr(inner.config, "type_vocab_size", 0) < 2:
        return
    ids, lengths = inputs["input_ids"], lengths[lengths > 0]
    if len(lengths) < (1 if inner.config.vocab_size > TOY_VOCABULARY else 2):
        return
    firsts, lasts = ids[lengths.cumsum(0) - lengths], ids[lengths.cumsum(0) - 1]
    is_framed = len(firsts.unique()) == len(lasts.unique()) == 1 and firsts[0] != lasts[0]
    if is_framed and (ids == lasts[0]).sum() == 2 * len(lengths):
        raise ValueError(
            f"The rows look like pairs of texts, since each has the id {int(lasts[0])} twice, but "
            "have no token_type_ids. Pass the tokenizer's whole output. If every type really is "
            "0, give token_type_ids of zeros."
        )


def check_no_label_is_lost(labels: Tensor, ids: Tensor) -> None:
    """These are the places that the mask calls padding."""
    if ((labels != NO_LABEL) & (labels != ids)).any():
        raise ValueError(
            "Some labels lie where attention_mask is 0. Pad the labels with -100, on the same side "
            "as the ids, or give them with no padding."
        )


def check_labels_are_unshifted_ids(labels: Tensor, ids: Tensor) -> None:
    has_label = labels != NO_LABEL
    if has_label.sum() < 3 or (labels == ids)[has_label].all():
        return
    if ((labels == 0) | (labels == 1)).all():
        raise ValueError("labels looks like a mask. Give the ids, with -100 where it is 0.")
    # A row's last label is a token that the row no longer holds, so a few may differ.
    agree, agree_shifted = (
        (labels == ids)[has_label].sum(),
        (labels == ids.roll(-1))[has_label].sum(),
    )
    if agree_shifted >= max(3, 2 * int(agree), 0.7 * int(has_label.sum())):
        raise ValueError("labels looks shifted already. Put each label under its own token.")
