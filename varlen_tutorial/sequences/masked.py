"""Pooling, softmax and loss over the real tokens only.

Each function replaces or drops the padding *before* any arithmetic. Multiplying by a mask
afterwards is not enough, because ``nan * 0`` is ``nan``, in the backward pass too.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from varlen_tutorial.sequences.dtypes import WIDE_UNSIGNED, is_inexact
from varlen_tutorial.sequences.lengths import (
    LengthsOrMask,
    check_padded,
    checked_mask,
    real_positions,
)
from varlen_tutorial.sequences.masks import as_mask, read_back
from varlen_tutorial.sequences.padding import fill_outside, take_tokens
from varlen_tutorial.sequences.recording import differ


def masked_mean(data: Tensor, lengths: LengthsOrMask) -> Tensor:
    """Average each row over its real steps.

    Args:
        data: Floating point, shape ``(B, T, *features)``.
        lengths: One length per row, or a ``(B, T)`` mask.

    Returns:
        Shape ``(B, *features)``, with zeros for an empty row.

    Example:
        >>> masked_mean(*pad([[1.0, 2.0, 6.0], [-4.0], []]))
        tensor([ 3., -4.,  0.])
    """
    mask = checked_mask(data, lengths)
    _require_floating(data, "data")
    wide_dtype = torch.promote_types(data.dtype, torch.float32)  # a float16 sum soon overflows
    totals = fill_outside(data, mask, 0).sum(dim=1, dtype=wide_dtype)
    return (totals / _counts(mask, totals).clamp(min=1)).to(data.dtype)


def masked_max(data: Tensor, lengths: LengthsOrMask) -> Tensor:
    """Take each row's greatest value over its real steps.

    Args:
        data: Shape ``(B, T, *features)``.
        lengths: One length per row, or a ``(B, T)`` mask.

    Returns:
        Shape ``(B, *features)``, with zeros for an empty row.

    Example:
        >>> masked_max(*pad([[1.0, 2.0, 6.0], [-4.0], []]))
        tensor([ 6., -4.,  0.])
    """
    mask = checked_mask(data, lengths)
    if data.dtype in WIDE_UNSIGNED:  # torch has no max for these: shift them into int64's range
        shift = torch.iinfo(torch.int64).min
        greatest = masked_max(data.long() + shift, mask) - shift
        greatest = greatest.masked_fill(_counts(mask, greatest) == 0, 0)
        return greatest.to(data.dtype)
    if not torch.jit.is_tracing() and data.shape[1] == 0:  # max refuses an axis of size 0
        return data.sum(dim=1, dtype=data.dtype)
    greatest = fill_outside(data, mask, _lowest(data.dtype)).max(dim=1).values
    return greatest.masked_fill(_counts(mask, greatest) == 0, 0)


def masked_softmax(scores: Tensor, lengths: LengthsOrMask, *, dim: int = -1) -> Tensor:
    """Take a softmax over the real positions of ``dim``.

    Args:
        scores: Floating point, with the batch on axis 0, such as ``(B, heads, queries, keys)``.
        lengths: For each row, how many positions of ``dim`` are real. Or a ``(B, T)`` mask,
            where T is the size of ``dim``.
        dim: The padded axis. Padding on any other axis is not known here, and is left alone.

    Returns:
        Weights in the shape of ``scores``, exactly 0 at padding and throughout an empty row.

    Example:
        >>> masked_softmax(torch.ones(3, 2), [2, 1, 0])
        tensor([[0.5000, 0.5000],
                [1.0000, 0.0000],
                [0.0000, 0.0000]])
    """
    mask = checked_mask(scores, lengths, name="scores", time_dim=dim)
    _require_floating(scores, "scores")
    shape = [scores.shape[0]] + [1] * (scores.ndim - 1)
    shape[dim] = scores.shape[dim]
    padding = ~mask.reshape(shape)
    # A softmax over nothing but -inf is NaN, so an empty row gets zeros as scores instead.
    filler = torch.where(_counts(mask, scores) == 0, 0.0, -torch.inf).to(scores.dtype)
    return torch.where(padding, filler, scores).softmax(dim).masked_fill(padding, 0)


def masked_loss(
    loss_fn: Callable[[Tensor, Tensor], Tensor],
    predictions: Tensor,
    targets: Tensor,
    lengths: LengthsOrMask,
    *,
    mask: Tensor | None = None,
) -> Tensor:
    """Select the real tokens, then apply ``loss_fn`` to them.

    ``loss_fn`` keeps its own reduction, class weights and ``ignore_index``. Where it ignores every
    token, torch's mean is NaN, and this gives zero. An ``ignore_index`` other than -100 is read
    from a loss module or a ``functools.partial``. Inside a function of your own it cannot be
    seen: pass ``mask=targets != ignore_index`` as well.

    Args:
        loss_fn: Any of torch's losses, or a function of ``(N, ...)`` predictions and targets.
        predictions: Shape ``(B, T, ...)``, with any class axis last.
        targets: Shape ``(B, T, ...)``.
        lengths: One length per row, or a ``(B, T)`` mask.
        mask: A second ``(B, T)`` mask. False drops a real token too, such as a missing reading.
            A mask on a GPU has to be read back, because it decides how many tokens are left.

    Returns:
        What ``loss_fn`` returns, or a zero that can be backpropagated if no token is left.

    Example:
        >>> targets = torch.tensor([[1.0, 2.0], [2.0, torch.nan]])
        >>> masked_loss(torch.nn.MSELoss(), torch.zeros(2, 2), targets, [2, 1])
        tensor(3.)
    """
    real = checked_mask(predictions, lengths, name="predictions", on_cpu=True)
    check_padded(targets, "targets")
    _check_pairing(predictions, targets)
    if mask is not None:
        real = real & read_back(as_mask(mask, (real.shape[0], real.shape[1]), "mask"))
    positions = real_positions(real)
    real_predictions = take_tokens(predictions, positions)
    if not torch.jit.is_tracing() and not len(positions):
        return real_predictions.sum()
    real_targets = take_tokens(targets, positions)
    loss = loss_fn(real_predictions, real_targets)
    if not isinstance(loss, Tensor):
        return loss
    # Decided on the device, with no `if`, so that Python need not wait for the labels.
    return loss.masked_fill(loss.isnan() & _all_ignored(loss_fn, real_targets), 0)


def _all_ignored(loss_fn: Any, targets: Tensor) -> Tensor:
    """Whether the loss has no target left to average over. Only class labels can be ignored."""
    if is_inexact(targets.dtype):
        return torch.zeros_like(targets, dtype=torch.bool).all()
    default = getattr(loss_fn, "keywords", {}).get("ignore_index", -100)
    ignore_index = getattr(loss_fn, "ignore_index", default)
    return (targets.long() == (ignore_index if isinstance(ignore_index, int) else -100)).all()


def _counts(mask: Tensor, like: Tensor) -> Tensor:
    """How many real steps each row has, shaped ``(B, 1, ...)`` to broadcast against ``like``."""
    return mask.sum(dim=1).view(like.shape[0], *[1] * (like.ndim - 1))


def _lowest(dtype: torch.dtype) -> float:
    if dtype.is_floating_point:
        return -torch.inf
    return False if dtype == torch.bool else torch.iinfo(dtype).min


def _require_floating(values: Tensor, name: str) -> None:
    if not values.is_floating_point():
        raise TypeError(f"{name} must be floating point, but is {values.dtype}. Use .float().")


def _check_pairing(predictions: Tensor, targets: Tensor) -> None:
    ours, theirs = predictions.shape[2:], targets.shape[2:]
    if differ(predictions.shape[:2], targets.shape[:2]):
        problem = (
            "but both must start with the same (B, T). Put any class axis last, "
            "and unpack with total_length to keep the width."
        )
    elif differ(ours, theirs) and not differ(math.prod(ours), math.prod(theirs)):
        problem = (
            "so a loss would broadcast one against the other. "
            "Give them the same shape, for example with .squeeze(-1)."
        )
    else:
        return
    raise ValueError(
        f"predictions has shape {tuple(predictions.shape)} and targets {tuple(targets.shape)}, "
        + problem
    )
