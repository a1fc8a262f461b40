"""From a padded batch to a ``PackedSequence`` and back.

Packed data holds the same tokens as the padded batch, in another order: step 0 of every row, then
step 1 of every row that has one, and so on, longest row first. :func:`packed_positions` lists the
place that each of them comes from. Packing reads those places and unpacking writes them.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence
from torch.utils.weak import WeakIdKeyDictionary

from varlen_tutorial.sequences.lengths import (
    Integers,
    checked_lengths,
    first_true,
    length_mask,
    padded_width,
    send,
)
from varlen_tutorial.sequences.padding import Padded, place_tokens, take_tokens

# A PackedSequence keeps sorted_indices on the data's device, but unpack needs them on the CPU.
# Remembering the CPU original for as long as the copy lives spares unpack a wait for the GPU.
_CPU_ORDERS = WeakIdKeyDictionary()


def packed_positions(sorted_lengths: Tensor, order: Tensor, width: int) -> Tensor:
    """For each packed token, its place in the padded batch: ``row * width + step``."""
    running = length_mask(sorted_lengths).T  # (steps, B): is this row still running at this step?
    step, rank = running.nonzero(as_tuple=True)
    return order[rank] * width + step


def pack(data: Tensor, lengths: Integers) -> PackedSequence:
    """Pack a padded batch whose rows are in any order.

    The result equals, field for field, that of
    ``pack_padded_sequence(data, lengths, batch_first=True, enforce_sorted=False)``.

    Args:
        data: Shape ``(B, T, *features)``, padded on the right.
        lengths: One length per row, each at least 1.

    Example:
        >>> packed = pack(*pad([[9], [1, 2, 3, 4], [5, 6]]))
        >>> packed.data
        tensor([1, 5, 9, 2, 6, 3, 4])
        >>> packed.batch_sizes, packed.sorted_indices
        (tensor([3, 2, 1, 1]), tensor([1, 2, 0]))
    """
    lengths = checked_lengths(data, lengths)
    if not len(lengths):
        raise ValueError("data has no rows, and a PackedSequence needs at least one.")
    if (lengths == 0).any():
        raise ValueError(
            f"lengths[{first_true(lengths == 0)}] is 0, and a PackedSequence cannot hold an empty "
            "row. Leave the row out, or use run_rnn, which accepts it."
        )
    # The very sort that torch uses, so that rows of equal length land where torch puts them.
    sorted_lengths, order = torch.sort(lengths, descending=True)
    tokens = take_tokens(data, packed_positions(sorted_lengths, order, data.shape[1]))
    batch_sizes = length_mask(sorted_lengths).sum(dim=0)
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
    sorted_lengths = length_mask(packed.batch_sizes).sum(dim=0)
    order = _cpu_order(packed)
    lengths = sorted_lengths[order.argsort()]
    width = padded_width(lengths, total_length)
    positions = packed_positions(sorted_lengths, order, width)
    data = place_tokens(packed.data, positions, (len(lengths), width), padding_value)
    return Padded(data, lengths)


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
    if tokens.shape[:1] != packed.data.shape[:1]:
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
    promised = int(packed.batch_sizes.sum())
    if len(packed.data) != promised:
        raise ValueError(
            f"packed holds {len(packed.data)} tokens, but its batch_sizes add up to {promised}. "
            "This happens when a length was greater than the padded width: check the lengths."
        )
