"""Reading an RNN's state.

A state has shape ``(layers * directions, B, H)`` whatever ``batch_first`` says. Its first axis
runs layer 0 forward, layer 0 backward, layer 1 forward, and so on. An LSTM's state is a pair of
such tensors, ``(h, c)``. With ``proj_size``, that is the last size of ``h``.
"""

from collections.abc import Sequence
from typing import TypeAlias, TypeVar

from torch import Tensor, nn

from varlen_tutorial.sequences.recording import differ

State: TypeAlias = Tensor | tuple[Tensor, Tensor]
SameState = TypeVar("SameState", Tensor, tuple[Tensor, Tensor])


def directions(rnn: nn.RNNBase) -> int:
    """2 for a bidirectional RNN, otherwise 1."""
    return 2 if rnn.bidirectional else 1


def state_shapes(rnn: nn.RNNBase, batch_size: int) -> list[tuple[int, int, int]]:
    """The shape of ``h``, followed for an LSTM by the shape of ``c``."""
    slots = rnn.num_layers * directions(rnn)
    h_shape = (slots, batch_size, rnn.proj_size or rnn.hidden_size)
    c_shape = (slots, batch_size, rnn.hidden_size)
    return [h_shape, c_shape] if isinstance(rnn, nn.LSTM) else [h_shape]


def state_parts(state: State) -> list[Tensor]:
    """``[h]`` or ``[h, c]``, so that one piece of code serves every cell."""
    return [state] if isinstance(state, Tensor) else list(state)


def join_state(parts: Sequence[Tensor]) -> State:
    """The inverse of :func:`state_parts`."""
    return parts[0] if len(parts) == 1 else (parts[0], parts[1])


def check_rnn(rnn: nn.RNNBase) -> None:
    """Refuse anything but torch's recurrent layers and their subclasses."""
    if not isinstance(rnn, nn.RNNBase):
        raise TypeError(
            f"rnn must be an nn.RNN, nn.GRU or nn.LSTM, but it is a {type(rnn).__name__}."
        )


def check_state(rnn: nn.RNNBase, state: State, batch_size: int | None = None) -> None:
    """Refuse a state that does not belong to ``rnn``, or to a batch of ``batch_size`` rows."""
    check_rnn(rnn)
    is_pair = isinstance(state, tuple | list) and len(state) == 2
    if isinstance(rnn, nn.LSTM):
        if not is_pair or not all(isinstance(part, Tensor) for part in state):
            raise TypeError(
                f"state must be a pair of tensors (h, c) for an LSTM, "
                f"but it is a {type(state).__name__}. Pass the RNN's whole second result."
            )
    elif not isinstance(state, Tensor):
        raise TypeError(
            f"state must be one tensor for {type(rnn).__name__}, but it is a "
            f"{type(state).__name__}. Only an LSTM's state is a pair."
        )
    parts = state_parts(state)
    if batch_size is None:
        batch_size = parts[0].shape[1] if parts[0].ndim == 3 else 1
    for name, part, shape in zip("hc", parts, state_shapes(rnn, batch_size), strict=False):
        if differ(part.shape, shape):
            raise ValueError(
                f"state's {name} must have shape (layers * directions, B, H) = {shape}, but has "
                f"shape {tuple(part.shape)}. The batch axis is second, whatever batch_first says."
            )


def merge_directions(rnn: nn.RNNBase, state: SameState) -> SameState:
    """Put each layer's two directions side by side, to start a one-way decoder.

    Args:
        rnn: The layer that made ``state``.
        state: ``h_n``, or ``(h_n, c_n)`` for an LSTM.

    Returns:
        Shape ``(layers, B, directions * H)``, forward half first; a pair of those for an LSTM.

    Example:
        >>> encoder = nn.GRU(3, 4, num_layers=2, bidirectional=True)
        >>> _, state = run_rnn(encoder, torch.ones(5, 7, 3), [7, 1, 2, 2, 6])
        >>> state.shape, merge_directions(encoder, state).shape
        (torch.Size([4, 5, 4]), torch.Size([2, 5, 8]))
    """
    check_state(rnn, state)
    if isinstance(state, Tensor):
        return _side_by_side(rnn, state)
    return _side_by_side(rnn, state[0]), _side_by_side(rnn, state[1])


def final_hidden(rnn: nn.RNNBase, state: State) -> Tensor:
    """Get one vector per row: the top layer's final hidden state.

    Args:
        rnn: The layer that made ``state``.
        state: ``h_n``, or ``(h_n, c_n)`` for an LSTM.

    Returns:
        Shape ``(B, directions * H)``, forward half first.

    Example:
        >>> lstm = nn.LSTM(3, 4, num_layers=2, bidirectional=True)
        >>> _, state = run_rnn(lstm, torch.ones(5, 7, 3), [7, 1, 2, 2, 6])
        >>> final_hidden(lstm, state).shape
        torch.Size([5, 8])
    """
    check_state(rnn, state)
    return _side_by_side(rnn, state_parts(state)[0])[-1]


def _side_by_side(rnn: nn.RNNBase, part: Tensor) -> Tensor:
    by_layer = part.reshape(rnn.num_layers, directions(rnn), *part.shape[1:])
    return by_layer.transpose(1, 2).flatten(2).contiguous()  # (layers, B, directions * H)
