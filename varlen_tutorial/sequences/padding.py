"""From ragged rows to a rectangle and back.

A padded batch ``(B, T, *features)`` is also a list of ``B * T`` places. Padding writes the tokens
into their places in one operation, and unpadding reads them out in one. A loop over the rows would
give the same values, but its backward pass would copy the whole batch once for every row.
"""

import math
from collections.abc import Iterable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from varlen_tutorial.sequences.lengths import (
    Integers,
    checked_lengths,
    is_inexact,
    length_mask,
    padded_width,
    real_positions,
    send,
)
from varlen_tutorial.sequences.rows import as_rows


class Padded(NamedTuple):
    """A padded batch together with its lengths. It unpacks as ``data, lengths``.

    Example:
        >>> batch = pad([[7, 0], [5]]).to("meta")
        >>> batch.data.device.type, batch.lengths.device.type
        ('meta', 'cpu')
    """

    data: Tensor
    """Shape ``(B, T, *features)``, padded on the right."""
    lengths: Tensor
    """Shape ``(B,)``, int64, on the CPU."""

    def to(self, *args: Any, **kwargs: Any) -> "Padded":
        """Move or convert the data as ``Tensor.to`` does, and leave the lengths as they are."""
        return Padded(self.data.to(*args, **kwargs), self.lengths)


def pad(
    sequences: Iterable[Any],
    *,
    padding_value: float = 0,
    total_length: int | None = None,
    dtype: torch.dtype | None = None,
) -> Padded:
    """Pad ragged rows on the right into one batch-first tensor, and keep their lengths.

    It also serves as a ``DataLoader``'s ``collate_fn`` when each sample is one sequence.

    Args:
        sequences: Tensors, arrays or lists that differ on their first axis only. Python numbers
            promote as in ``torch.tensor``. An empty row takes the others' dtype and features.
        padding_value: What to write in the padding. The dtype must be able to hold it.
        total_length: The width. By default, the greatest length. Rows are never truncated.
        dtype: Convert every row to this dtype. Without it, tensors and arrays must agree.

    Example:
        >>> data, lengths = pad([[4, 0, 6], [7], []], padding_value=-1)
        >>> data
        tensor([[ 4,  0,  6],
                [ 7, -1, -1],
                [-1, -1, -1]])
        >>> lengths
        tensor([3, 1, 0])
    """
    rows = as_rows(sequences, dtype)
    lengths = torch.tensor([len(row) for row in rows], device="cpu")
    width = padded_width(lengths, total_length)
    positions = real_positions(lengths, width)
    data = place_tokens(torch.cat(rows), positions, (len(rows), width), padding_value)
    return Padded(data, lengths)


def unpad(data: Tensor, lengths: Integers) -> list[Tensor]:
    """Cut a padded batch back into its rows.

    Args:
        data: Shape ``(B, T, *features)``.
        lengths: One length per row.

    Example:
        >>> unpad(torch.tensor([[4, 0, 6], [7, 0, 0]]), [3, 1])
        [tensor([4, 0, 6]), tensor([7])]
    """
    lengths = checked_lengths(data, lengths)
    tokens = take_tokens(data, real_positions(lengths, data.shape[1]))
    return list(tokens.split_with_sizes(lengths.tolist()))


def fill_padding(data: Tensor, lengths: Integers, padding_value: float = 0) -> Tensor:
    """Return a copy of ``data`` with its padding overwritten, for use between layers.

    Unlike multiplying by a mask, this also removes NaN and inf, in both passes.

    Args:
        data: Shape ``(B, T, *features)``.
        lengths: One length per row.
        padding_value: What to write in the padding.

    Example:
        >>> fill_padding(torch.tensor([[1.0, 2.0], [3.0, torch.nan]]), [2, 1])
        tensor([[1., 2.],
                [3., 0.]])
    """
    lengths = checked_lengths(data, lengths)
    value = checked_padding_value(padding_value, data.dtype)
    mask = length_mask(lengths, data.shape[1], device=data.device)
    return data.masked_fill(~mask.view(*mask.shape, *[1] * (data.ndim - 2)), value)


def take_tokens(data: Tensor, positions: Tensor) -> Tensor:
    """Read the places at ``positions`` out of ``(B, T, *features)``, giving ``(N, *features)``."""
    return data.flatten(0, 1).index_select(0, send(positions, data.device))


def place_tokens(
    tokens: Tensor, positions: Tensor, shape: tuple[int, int], padding_value: float
) -> Tensor:
    """Write ``(N, *features)`` into the places at ``positions`` of a new ``(B, T, *features)``."""
    value = checked_padding_value(padding_value, tokens.dtype)
    places = tokens.new_full((math.prod(shape), *tokens.shape[1:]), value)
    return places.index_copy_(0, send(positions, tokens.device), tokens).unflatten(0, shape)


def checked_padding_value(value: Any, dtype: torch.dtype) -> float:
    """Return ``value`` as a Python number, unless ``dtype`` would truncate it or overflow."""
    if isinstance(value, Tensor | np.generic) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, Real):
        raise TypeError(f"padding_value must be one number, but it is {value!r}.")
    number: Any = value
    if is_inexact(dtype):
        if not math.isfinite(number) or abs(number) <= torch.finfo(dtype).max:
            return float(number)
    elif dtype == torch.bool:
        if number in (0, 1):
            return bool(number)
    elif torch.iinfo(dtype).min <= number <= torch.iinfo(dtype).max and number == int(number):
        return int(number)
    raise ValueError(
        f"padding_value is {value!r}, which {dtype} cannot hold. "
        "Choose another value, or convert the data."
    )
