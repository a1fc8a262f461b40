"""From a padded batch to a ``PackedSequence`` and back.

Packed data holds the same tokens as the padded batch, in another order: step 0 of every row, then
step 1 of every row that has one, and so on, longest row first. :func:`packed_order` lists the
place that each of them comes from. Packing reads those places and unpacking writes them.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence
from torch.utils.weak import WeakIdKeyDictionary

from varlen_tutorial.sequences.integers import first_true
from varlen_tutorial.sequences.lengths import (
    LengthsOrMask,
    checked_lengths,
    first_steps,
    lengths_and_width,
    send,
)
from varlen_tutorial.sequences.padding import (
    Padded,
    check_values,
    fill_padding,
    place_tokens,
    take_tokens,
)
from varlen_tutorial.sequences.recording import differ

# A PackedSequence keeps sorted_indices on the data's device, but unpack needs them on the CPU.
# Remembering the CPU original for as long as the copy lives spares unpack a wait for the GPU.
_CPU_ORDERS = WeakIdKeyDictionary()


class PackedOrder(NamedTuple):
    """Where each of a batch's N real tokens goes when it is packed."""

    order: Tensor
    """``(B,)``: the rows, longest first."""
    batch_sizes: Tensor
    """How many rows are still running at each step."""
    step: Tensor
    """``(N,)``: each packed token's step."""
    rank: Tensor
    """``(N,)``: its row, as an index into ``order``."""
    positions: Tensor
    """``(N,)``: its place in the padded batch, ``row * width + step``."""


def packed_order(lengths: Tensor, width: int, order: Tensor | None = None) -> PackedOrder:
    """Work out the packed order from checked lengths, and from the rows' order if it is known."""
    if order is None:
        # The very sort that torch uses, so that rows of equal length land where torch puts them.
        sorted_lengths, order = torch.sort(lengths, descending=True)
    else:
        sorted_lengths = lengths[order]
    steps = torch.arange(int(sorted_lengths[0]), device="cpu")
    running = steps[:, None] < sorted_lengths  # (steps, B): is this row still running?
    step, rank = running.nonzero(as_tuple=True)
    return PackedOrder(order, running.sum(dim=1), step, rank, order[rank] * width + step)


def pack(data: Tensor, lengths: LengthsOrMask) -> PackedSequence:
    """Pack a padded batch whose rows are in any order.

    The result equals, field for field, that of
    ``pack_padded_sequence(data, lengths, batch_first=True, enforce_sorted=False)``.

    Args:
        data: Shape ``(B, T, *features)``, padded on the right.
        lengths: One length per row, each at least 1. Or a ``(B, T)`` mask whose real steps come
            first in every row.

    Example:
        >>> packed = pack(*pad([[9], [1, 2, 3, 4], [5, 6]]))
        >>> packed.data
        tensor([1, 5, 9, 2, 6, 3, 4])
        >>> packed.batch_sizes, packed.sorted_indices
        (tensor([3, 2, 1, 1]), tensor([1, 2, 0]))
    """
    lengths = checked_lengths(data, lengths)
    if torch.jit.is_tracing():  # ONNX knows packing only as torch's own operation
        return pack_padded_sequence(data, lengths, batch_first=True, enforce_sorted=False)
    if not len(lengths):
        raise ValueError("data has no rows, and a PackedSequence needs at least one.")
    if (lengths == 0).any():
        raise ValueError(
            f"lengths[{first_true(lengths == 0)}] is 0, and a PackedSequence cannot hold an empty "
            "row. Leave the row out, or use run_rnn, which accepts it."
        )
    order, batch_sizes, _, _, positions = packed_order(lengths, data.shape[1])
    tokens = take_tokens(data, positions)
    sorted_indices = send(order, data.device)
    if sorted_indices is not order:
        _CPU_ORDERS[sorted_indices] = order
    return PackedSequence(tokens, batch_sizes, sorted_indices, send(order.argsort(), data.device))


def unpack(
    packed: PackedSequence, *, padding_value: float = 0, total_length: int | None = None
) -> Padded:
    """Turn any ``PackedSequence`` into a batch-first padded batch, in the caller's order.

    Args:
        packed: From :func:`pack`, from torch's own packing functions, or out of an RNN.
        padding_value: What to write in the padding.
        total_length: The width. By default, the greatest length, which may be less than the
            width that was packed.

    Example:
        >>> packed = pack(*pad([[9], [5, 6]]))
        >>> unpack(packed, total_length=3).data
        tensor([[9, 0, 0],
                [5, 6, 0]])
    """
    _check_packed(packed)
    if torch.jit.is_tracing():
        return _unpack_in_a_trace(packed, padding_value, total_length)
    order = _cpu_order(packed)
    sorted_lengths = first_steps(packed.batch_sizes, len(order)).sum(dim=0)
    lengths, width = lengths_and_width(sorted_lengths[order.argsort()], total_length)
    check_values(packed.data, len(lengths), width)
    positions = packed_order(lengths, width, order).positions
    data = place_tokens(packed.data, positions, (len(lengths), width), padding_value)
    return Padded(data, lengths)


def _unpack_in_a_trace(
    packed: PackedSequence, padding_value: float, total_length: int | None
) -> Padded:
    """Call torch's own function. ONNX ignores its width and pad value, so set them afterwards."""
    data, lengths = pad_packed_sequence(packed, batch_first=True)
    lengths, width = lengths_and_width(lengths.long(), total_length)
    steps = torch.arange(width, device=data.device) % data.shape[1]
    return Padded(fill_padding(data.index_select(1, steps), lengths, padding_value), lengths)


def map_packed(fn: Callable[[Tensor], Tensor], packed: PackedSequence) -> PackedSequence:
    """Apply a per-token function, such as an embedding or a linear layer, to packed data.

    Args:
        fn: Takes all the tokens, ``(N, *features)``, and returns one result per token.
        packed: Its ``batch_sizes`` and both index fields carry over to the result.

    Example:
        >>> packed = pack(*pad([[9], [5, 6]]))
        >>> unpack(map_packed(lambda tokens: tokens * 10, packed)).data
        tensor([[90,  0],
                [50, 60]])
    """
    _check_packed(packed)
    tokens = fn(packed.data)
    if not isinstance(tokens, Tensor):
        raise TypeError(
            f"fn must return a tensor, but returned a {type(tokens).__name__}. "
            "An RNN is not a per-token function: call it on the PackedSequence itself."
        )
    if differ(tokens.shape[:1], packed.data.shape[:1]):
        raise ValueError(
            f"fn must return one result for each of the {len(packed.data)} tokens, "
            f"but returned shape {tuple(tokens.shape)}."
        )
    return packed._replace(data=tokens)


def _cpu_order(packed: PackedSequence) -> Tensor:
    if packed.sorted_indices is None:
        return torch.arange(int(packed.batch_sizes[0]), device="cpu")
    if packed.sorted_indices in _CPU_ORDERS:
        return _CPU_ORDERS[packed.sorted_indices]
    return packed.sorted_indices.cpu()


def _check_packed(packed: PackedSequence) -> None:
    if not isinstance(packed, PackedSequence):
        raise TypeError(
            f"packed must be a PackedSequence, but it is a {type(packed).__name__}. "
            "An RNN returns (output, state), and its output is packed only if its input was."
        )
    promised = packed.batch_sizes.sum()
    if differ(packed.data.shape[0], promised):
        raise ValueError(
            f"packed holds {len(packed.data)} tokens, but its batch_sizes add up to "
            f"{int(promised)}. This happens when a length was greater than the padded width: "
            "check the lengths."
        )
