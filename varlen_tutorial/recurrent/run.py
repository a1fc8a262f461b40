"""The plain route through an RNN: pack, call, unpack."""

from typing import Any

import torch
from torch import Tensor, nn

from varlen_tutorial.recurrent.arguments import checked_rnn_lengths
from varlen_tutorial.recurrent.states import State, join_state, state_parts, state_shapes
from varlen_tutorial.sequences.lengths import LengthsOrMask, send
from varlen_tutorial.sequences.packing import pack, unpack
from varlen_tutorial.sequences.padding import fill_padding
from varlen_tutorial.sequences.recording import is_recording


def run_rnn(
    rnn: nn.RNNBase, data: Tensor, lengths: LengthsOrMask, state: State | None = None
) -> tuple[Tensor, Any]:
    """Run an RNN over a padded batch, so that each row gets the result it would get alone.

    It can be traced, compiled with graph breaks, and exported to ONNX with ``dynamo=False``. Under
    ``torch.func``, which cannot pack, it calls ``rnn`` once for each row.

    Args:
        rnn: An ``nn.RNN``, ``nn.GRU`` or ``nn.LSTM``. Its ``batch_first`` is ignored.
        data: Shape ``(B, T, D)``, padded on the right.
        lengths: One length per row, or a ``(B, T)`` mask whose real steps come first. An empty
            row gives zero output and keeps its initial state.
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
    if torch.compiler.is_dynamo_compiling():  # it cannot compile an RNN, so step outside it, once
        return torch.compiler.disable(run_rnn)(rnn, data, lengths, state)
    lengths = checked_rnn_lengths(rnn, data, lengths, state)
    state = None if state is None else join_state([p.contiguous() for p in state_parts(state)])
    # A trace takes one branch for every later batch, so it takes the one that suits them all.
    if torch.jit.is_tracing() or not len(lengths) or not lengths.all():
        return _run_with_empty_rows(rnn, data, lengths, state)
    return _run(rnn, data, lengths, state)


def _run(
    rnn: nn.RNNBase, data: Tensor, lengths: Tensor, state: State | None
) -> tuple[Tensor, State]:
    packed = pack(data, lengths)
    if not is_recording() and _is_wrapped(packed.batch_sizes):
        return _run_each_row(rnn, data, lengths, state)
    packed_output, final_state = rnn(packed, state)
    return unpack(packed_output, total_length=data.shape[1]).data, final_state


def _is_wrapped(tensor: Tensor) -> bool:
    """``torch.func`` wraps every new tensor, and torch's packed RNN cannot read wrapped sizes."""
    return torch.func.debug_unwrap(tensor) is not tensor


def _run_each_row(
    rnn: nn.RNNBase, data: Tensor, lengths: Tensor, state: State | None
) -> tuple[Tensor, State]:
    outputs, finals = [], []
    for index, (row, length) in enumerate(zip(data, lengths, strict=True)):
        initial = None if state is None else [p[:, index].contiguous() for p in state_parts(state)]
        output, final = rnn(row[: int(length)], initial and join_state(initial))
        outputs.append(nn.functional.pad(output, (0, 0, 0, len(row) - len(output))))
        finals.append(state_parts(final))
    final_parts = [torch.stack(parts, dim=1) for parts in zip(*finals, strict=True)]
    return torch.stack(outputs), join_state(final_parts)


def _run_with_empty_rows(
    rnn: nn.RNNBase, data: Tensor, lengths: Tensor, state: State | None
) -> tuple[Tensor, State]:
    """Give each empty row one step of zeros, because packing needs it, and discard the result.

    The weights stay in the graph even when every row is empty, which distributed training needs.
    """
    batch_size, width = data.shape[:2]
    if state is None:
        state = join_state([data.new_zeros(shape) for shape in state_shapes(rnn, batch_size)])
    if not torch.jit.is_tracing() and batch_size == 0:
        # Packing needs a row too, so add an empty one and discard it.
        initial = [nn.functional.pad(part, (0, 0, 0, 1)) for part in state_parts(state)]
        one_row = nn.functional.pad(data, (0, 0, 0, 0, 0, 1))
        output, final = run_rnn(rnn, one_row, [0], join_state(initial))
        return output[:0], join_state([part[:, :0] for part in state_parts(final)])

    at_least_one_step = nn.functional.pad(fill_padding(data, lengths), (0, 0, 0, 1))
    output, final_state = _run(rnn, at_least_one_step, lengths.clamp(min=1), state)
    is_empty = send(lengths == 0, data.device)[:, None]
    pairs = zip(state_parts(state), state_parts(final_state), strict=True)
    kept = [torch.where(is_empty, initial, final) for initial, final in pairs]
    return fill_padding(output[:, :width], lengths), join_state(kept)
