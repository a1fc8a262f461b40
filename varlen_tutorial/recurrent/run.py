"""The plain route through an RNN: pack, call, unpack."""

from typing import Any

import torch
from torch import Tensor, nn

from varlen_tutorial.recurrent.arguments import checked_rnn_lengths
from varlen_tutorial.recurrent.states import (
    State,
    directions,
    join_state,
    state_parts,
    state_shapes,
)
from varlen_tutorial.sequences.lengths import Integers, send
from varlen_tutorial.sequences.packing import pack, unpack
from varlen_tutorial.sequences.padding import fill_padding


def run_rnn(
    rnn: nn.RNNBase, data: Tensor, lengths: Integers, state: State | None = None
) -> tuple[Tensor, Any]:
    """Run an RNN over a padded batch, so that each row gets the result it would get alone.

    Args:
        rnn: An ``nn.RNN``, ``nn.GRU`` or ``nn.LSTM``. Its ``batch_first`` is ignored.
        data: Shape ``(B, T, D)``, padded on the right.
        lengths: One length per row. An empty row gives zero output and keeps its initial state.
        state: The initial state as ``rnn`` takes it, in the caller's order. By default, zeros.

    Returns:
        ``(output, state)``, both in the caller's order. The output has shape
        ``(B, T, directions * H)`` and zeros at the padding. The state is ``h_n``, or
        ``(h_n, c_n)`` for an LSTM.

    Example:
        >>> gru = nn.GRU(3, 4, bidirectional=True)
        >>> output, h_n = run_rnn(gru, torch.ones(3, 7, 3), [2, 0, 5])
        >>> output.shape, h_n.shape
        (torch.Size([3, 7, 8]), torch.Size([2, 3, 4]))
    """
    lengths = checked_rnn_lengths(rnn, data, lengths, state)
    state = None if state is None else join_state([p.contiguous() for p in state_parts(state)])
    if not len(lengths) or not lengths.all():
        return _run_with_empty_rows(rnn, data, lengths, state)
    packed_output, final_state = rnn(pack(data, lengths), state)
    return unpack(packed_output, total_length=data.shape[1]).data, final_state


def _run_with_empty_rows(
    rnn: nn.RNNBase, data: Tensor, lengths: Tensor, state: State | None
) -> tuple[Tensor, State]:
    """Give each empty row one step of zeros, because packing needs it, and discard the result.

    The weights stay in the graph even when every row is empty, which distributed training needs.
    """
    batch_size, width = data.shape[:2]
    if state is None:
        state = join_state([data.new_zeros(shape) for shape in state_shapes(rnn, batch_size)])
    if batch_size == 0:
        features = directions(rnn) * state_parts(state)[0].shape[2]
        return data.sum(dim=2, keepdim=True).repeat(1, 1, features), state

    at_least_one_step = nn.functional.pad(fill_padding(data, lengths), (0, 0, 0, int(width == 0)))
    output, final_state = run_rnn(rnn, at_least_one_step, lengths.clamp(min=1), state)
    is_empty = send(lengths == 0, data.device)[:, None]
    pairs = zip(state_parts(state), state_parts(final_state), strict=True)
    kept = [torch.where(is_empty, initial, final) for initial, final in pairs]
    return fill_padding(output[:, :width], lengths), join_state(kept)
