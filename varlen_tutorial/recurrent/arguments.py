"""The checks that ``run_rnn`` and ``fast_rnn`` share. torch skips most of them for packed input."""

import torch
from torch import Tensor, nn

from varlen_tutorial.recurrent.states import State, check_rnn, check_state, state_parts
from varlen_tutorial.sequences.lengths import LengthsOrMask, checked_lengths
from varlen_tutorial.sequences.recording import differ


def checked_rnn_lengths(
    rnn: nn.RNNBase, data: Tensor, lengths: LengthsOrMask, state: State | None
) -> Tensor:
    """Check all four arguments against each other, and return the lengths as CPU int64."""
    check_rnn(rnn)
    if torch.compiler.is_compiling() and not torch.compiler.is_dynamo_compiling():
        raise RuntimeError(
            "torch.export cannot record an RNN over packed rows. Use torch.jit.trace, or "
            "torch.onnx.export(..., dynamo=False)."
        )
    lengths = checked_lengths(data, lengths)
    if data.ndim != 3 or differ(data.shape[2], rnn.input_size):
        raise ValueError(
            f"data must have shape (B, T, {rnn.input_size}) to match rnn.input_size, but has "
            f"shape {tuple(data.shape)}. Embed token ids first; give single numbers a feature "
            "axis with .unsqueeze(-1)."
        )
    _check_like_weights(rnn, data, "data")
    if state is not None:
        check_state(rnn, state, lengths.shape[0])
        for part in state_parts(state):
            _check_like_weights(rnn, part, "state")
    return lengths


def _check_like_weights(rnn: nn.RNNBase, values: Tensor, name: str) -> None:
    weight = next(rnn.parameters())
    if values.device != weight.device:
        raise ValueError(
            f"{name} is on {values.device}, but rnn is on {weight.device}. Move one with .to()."
        )
    autocast = not values.is_meta and torch.is_autocast_enabled(values.device.type)
    if values.dtype != weight.dtype and not (autocast and values.is_floating_point()):
        raise TypeError(
            f"{name} has dtype {values.dtype}, but rnn has {weight.dtype}. "
            f"Convert it with .to({weight.dtype}). If it holds timestamps or other large numbers, "
            "subtract a start first, or the conversion will round them together."
        )
