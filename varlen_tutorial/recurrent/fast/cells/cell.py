"""What a cell must provide, and the views through which it sees one step at a time.

A *history* is ``(directions, rows + N, H)``: the initial state of every row, then the
state after each of the N tokens in packed order. So each step's states lie together,
just after those of the step before.

Going backwards, a gate's gradient is always the gradient of the state times a *slope*
that depends only on the forward pass. Every cell works out its slopes for all tokens
at once, which leaves little but a multiplication inside the loop. The loops run in
inference mode, which spares each small operation the last of autograd's bookkeeping.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from varlen_tutorial.recurrent.fast.layers import Weights
from varlen_tutorial.recurrent.fast.pieces import Piece


def times_sigmoid_slope(x: Tensor, y: Tensor, **into: Tensor) -> Tensor:
    """``x * y * (1 - y)`` in a single pass, written into ``grad_input`` if that is given."""
    return torch.ops.aten.sigmoid_backward(x, y, **into)


def times_tanh_slope(x: Tensor, y: Tensor, **into: Tensor) -> Tensor:
    """``x * (1 - y * y)``, likewise."""
    return torch.ops.aten.tanh_backward(x, y, **into)


class Cell(NamedTuple):
    """One kind of recurrent cell.

    Attributes:
        forward: ``(piece, weights, tokens, history)``. Fills in the history, and
            returns the tensors to save for ``backward``.
        backward: ``(piece, weight_hh, saved, previous, grads)``, where ``previous`` is
            the state before each token and ``grads`` is the history's gradient. Carries
            ``grads`` back through time in place, and returns the gradients of
            ``W_ih x + b_ih`` and of ``W_hh h + b_hh`` at each token.
        torch_kernel: The name of torch's own function for the same cell.
    """

    forward: Callable[[Piece, Weights, Tensor, Tensor], list[Tensor]]
    backward: Callable[[Piece, Tensor, list[Tensor], Tensor, Tensor], tuple[Tensor, Tensor]]
    torch_kernel: str


def each_step(
    piece: Piece, histories: Tensor, *buffers: Tensor, backwards: bool = False
) -> Iterator[tuple[Tensor, ...]]:
    """For each step: each history before and after it, then each buffer's share."""
    sizes = piece.batch_sizes
    columns: list[Sequence[Tensor]] = []
    for history in histories:
        states = history.split_with_sizes([piece.rows, *sizes], dim=1)
        before = [
            state if state.size(1) == rows else state[:, :rows]
            for state, rows in zip(states[:-1], sizes, strict=True)
        ]
        columns += [before, states[1:]]
    columns += [buffer.split_with_sizes(sizes, dim=1) for buffer in buffers]
    if backwards:
        columns = [column[::-1] for column in columns]
    return zip(*columns, strict=True)


def previous_slots(piece: Piece) -> Tensor:
    """For each token, where in a history the state before it lies."""
    sizes = torch.tensor([piece.rows, *piece.batch_sizes])
    distance = sizes[:-1].repeat_interleave(sizes[1:])
    return piece.rows + torch.arange(len(distance)) - distance
