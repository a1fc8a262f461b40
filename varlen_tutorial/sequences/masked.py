"""Pooling, softmax and loss over the real tokens only.

Each function replaces or drops the padding *before* any arithmetic. Multiplying by a mask
afterwards is not enough, because ``nan * 0`` is ``nan``, in the backward pass too.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from varlen_tutorial.sequences.lengths import (
    Integers,
    checked_lengths,
    length_mask,
    real_positions,
    send,
)
from varlen_tutorial.sequences.padding import fill_padding, take_tokens


def masked_mean(data: Tensor, lengths: Integers) -> Tensor:
    """Average each row over its real steps.

    Args:
        data: Floating point, shape ``(B, T, *features)``.
        lengths: One length per row.

    Returns:
        Shape ``(B, *features)``, with zeros for an empty row.

    Example:
        >>> masked_mean(*pad([[1.0, 2.0, 6.0], [-4.0], []]))
        tensor([ 3., -4.,  0.])
    """
    lengths = checked_lengths(data, lengths)
    _require_floating(data, "data")
    wide_dtype = torch.promote_types(data.dtype, torch.float32)  # a float16 sum soon overflows
    totals = fill_padding(data, lengths).sum(dim=1, dtype=wide_dtype)
    return (totals / _per_row(lengths.clamp(min=1), totals)).to(data.dtype)


def masked_max(data: Tensor, lengths: Integers) -> Tensor:
    """Take each row's greatest value over its real steps.

    Args:
        data: Shape ``(B, T, *features)``.
        lengths: One length per row.

    Returns:
        Shape ``(B, *features)``, with zeros for an empty row.

    Example:
        >>> masked_max(*pad([[1.0, 2.0, 6.0], [-4.0], []]))
        tensor([ 6., -4.,  0.])
    """
    lengths = checked_lengths(data, lengths)
    if data.shape[1] == 0:  # max refuses an axis of size 0
        return data.sum(dim=1, dtype=data.dtype)
    greatest = fill_padding(data, lengths, _lowest(data.dtype)).max(dim=1).values
    return greatest.masked_fill(_per_row(lengths == 0, greatest), 0)


def masked_softmax(scores: Tensor, lengths: Integers, *, dim: int = -1) -> Tensor:
    """Take a softmax over the real positions of ``dim``.

    Args:
        scores: Floating point, with the batch on axis 0, such as ``(B, heads, queries, keys)``.
        lengths: For each row, how many positions of ``dim`` are real.
        dim: The padded axis. Padding on any other axis is not known here, and is left alone.

    Returns:
        Weights in the shape of ``scores``, exactly 0 at padding and throughout an empty row.

    Example:
        >>> masked_softmax(torch.ones(3, 2), [2, 1, 0])
        tensor([[0.5000, 0.5000],
                [1.0000, 0.0000],
                [0.0000, 0.0000]])
    """
    lengths = checked_lengths(scores, lengths, name="scores", time_dim=dim)
    _require_floating(scores, "scores")
    shape = [len(lengths)] + [1] * (scores.ndim - 1)
    shape[dim] = scores.shape[dim]
    padding = ~length_mask(lengths, scores.shape[dim], device=scores.device).view(shape)
    # A softmax over nothing but -inf is NaN, so an empty row gets zeros as scores instead.
    filler = torch.where(_per_row(lengths == 0, scores), 0.0, -torch.inf).to(scores.dtype)
    return torch.where(padding, filler, scores).softmax(dim).masked_fill(padding, 0)


def masked_loss(
    loss_fn: Callable[[Tensor, Tensor], Tensor],
    predictions: Tensor,
    targets: Tensor,
    lengths: Integers,
    *,
    mask: Tensor | None = None,
) -> Tensor:
    """Select the real tokens, then apply ``loss_fn`` to them.

    ``loss_fn`` keeps its own reduction, class weights and ``ignore_index``. If it ignores every
    token, torch's mean is NaN: pass ``mask=targets != -100`` to get a zero instead.

    Args:
        loss_fn: Any of torch's losses, or a function of ``(N, ...)`` predictions and targets.
        predictions: Shape ``(B, T, ...)``, with any class axis last.
        targets: Shape ``(B, T, ...)``.
        lengths: One length per row.
        mask: Bool, shape ``(B, T)``. False drops a real token too, such as a missing reading.
            A mask on a GPU has to be read back, because it decides how many tokens are left.

    Returns:
        What ``loss_fn`` returns, or a zero that can be backpropagated if no token is left.

    Example:
        >>> targets = torch.tensor([[1.0, 2.0], [2.0, torch.nan]])
        >>> masked_loss(torch.nn.MSELoss(), torch.zeros(2, 2), targets, [2, 1])
        tensor(3.)
    """
    lengths = checked_lengths(predictions, lengths, name="predictions")
    checked_lengths(targets, lengths, name="targets")
    _check_pairing(predictions, targets)
    positions = real_positions(lengths, predictions.shape[1])
    if mask is not None:
        _check_mask(mask, predictions)
        positions = positions[mask.cpu().flatten()[positions]]
    real_predictions = take_tokens(predictions, positions)
    if not len(positions):
        return real_predictions.sum()
    return loss_fn(real_predictions, take_tokens(targets, positions))


def _per_row(values: Tensor, like: Tensor) -> Tensor:
    """Shape ``(B,)`` as ``(B, 1, ...)`` on the device of ``like``, ready to broadcast."""
    return send(values, like.device).view(len(values), *[1] * (like.ndim - 1))


def _lowest(dtype: torch.dtype) -> float:
    if dtype.is_floating_point:
        return -torch.inf
    return False if dtype == torch.bool else torch.iinfo(dtype).min


def _require_floating(values: Tensor, name: str) -> None:
    if not values.is_floating_point():
        raise TypeError(f"{name} must be floating point, but is {values.dtype}. Use .float().")


def _check_pairing(predictions: Tensor, targets: Tensor) -> None:
    shapes = f"predictions has shape {tuple(predictions.shape)} and targets {tuple(targets.shape)}"
    if predictions.shape[1] != targets.shape[1]:
        raise ValueError(
            f"{shapes}, but both must start with the same (B, T). Put any class axis last, "
            "and unpack with total_length to keep the width."
        )
    ours, theirs = predictions.shape[2:], targets.shape[2:]
    if ours != theirs and ours.numel() == theirs.numel():
        raise ValueError(
            f"{shapes}, so a loss would broadcast one against the other. "
            "Give them the same shape, for example with .squeeze(-1)."
        )


def _check_mask(mask: Tensor, predictions: Tensor) -> None:
    if not isinstance(mask, Tensor) or mask.dtype != torch.bool:
        found = mask.dtype if isinstance(mask, Tensor) else f"a {type(mask).__name__}"
        raise TypeError(f"mask must be a bool tensor, True at tokens to keep, but is {found}.")
    if mask.shape != predictions.shape[:2]:
        raise ValueError(
            f"mask must have shape (B, T) = {tuple(predictions.shape[:2])}, "
            f"but has shape {tuple(mask.shape)}."
        )
