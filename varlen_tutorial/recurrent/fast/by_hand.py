"""The by-hand route: our own loop over the steps, forwards and backwards.

torch's packed RNN is also a loop, but autograd records every small operation in it,
and gives each step's slice of the input a gradient as large as the whole input. Here
a whole piece is one ``autograd.Function``, and the loop does only what has to wait for
the step before:

- One matrix product applies the input weights to every token, before the loop.
- One ``bmm`` a step serves both directions.
- Each step writes into its own view of buffers that were split beforehand.
- One matrix product finds each weight's gradient, after the backward loop.
"""

from typing import Any

import torch
from torch import Tensor

from varlen_tutorial.recurrent.fast.cells import CELLS
from varlen_tutorial.recurrent.fast.cells.cell import Cell, previous_slots
from varlen_tutorial.recurrent.fast.layers import Weights
from varlen_tutorial.recurrent.fast.pieces import Piece, run_in_pieces

# A piece ends once it has this many tokens, which keeps its buffers small enough for the cache.
MOST_TOKENS = 2048


def by_hand(
    mode: str, weights: Weights, batch_sizes: list[int], tokens: Tensor, state: Tensor
) -> tuple[Tensor, Tensor]:
    """Run one layer of an RNN, a GRU or an LSTM over packed tokens."""

    def run_piece(piece: Piece, tokens: Tensor, state: Tensor) -> Any:
        return _Loop.apply(CELLS[mode], piece, tokens, state, *weights)

    return run_in_pieces(run_piece, _small_pieces(batch_sizes), tokens, state)


def _small_pieces(batch_sizes: list[int]) -> list[Piece]:
    pieces = []
    start = tokens = 0
    for step, rows in enumerate(batch_sizes):
        if tokens >= MOST_TOKENS:
            pieces.append(Piece(batch_sizes[start:step]))
            start, tokens = step, 0
        tokens += rows
    return [*pieces, Piece(batch_sizes[start:])]


class _Loop(torch.autograd.Function):
    """One piece. Its history holds the initial state, then each token's state."""

    @staticmethod
    def forward(ctx: Any, cell: Cell, piece: Piece, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        tokens, state, *weights = inputs
        parts, directions, rows, hidden_size = state.shape
        history = state.new_empty(parts, directions, rows + tokens.size(1), hidden_size)
        history[:, :, :rows] = state
        saved = cell.forward(piece, Weights(*weights), tokens, history)

        ctx.cell, ctx.piece, ctx.last_slots = cell, piece, rows + piece.last_tokens()
        ctx.save_for_backward(*inputs, history, *saved)
        return history[0, :, rows:], history.index_select(2, ctx.last_slots)

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor, grad_final: Tensor) -> Any:
        create_graph = torch.is_grad_enabled()
        if create_graph or _is_vectorised(grad_output) or _is_vectorised(grad_final):
            return None, None, *_torchs_backward(ctx, grad_output, grad_final, create_graph)
        tokens, _, weight_ih, weight_hh, _, _, history, *saved = ctx.saved_tensors
        rows = ctx.piece.rows

        grads = torch.zeros_like(history)
        grads[0, :, rows:] = grad_output
        grads.index_add_(2, ctx.last_slots, grad_final)
        previous = history.index_select(2, previous_slots(ctx.piece))
        grad_ih, grad_hh = ctx.cell.backward(ctx.piece, weight_hh, saved, previous, grads)

        wanted = ctx.needs_input_grad[2:]
        grad_bias_ih = grad_ih.sum(dim=1)
        return (
            None,
            None,
            grad_ih.bmm(weight_ih) if wanted[0] else None,
            grads[:, :, :rows],
            grad_ih.mT.bmm(tokens) if wanted[2] else None,
            grad_hh.mT.bmm(previous[0]) if wanted[3] else None,
            grad_bias_ih,
            # A copy, or the two biases' .grad would share their memory.
            grad_bias_ih.clone() if grad_hh is grad_ih else grad_hh.sum(dim=1),
        )


def _is_vectorised(grad: Tensor) -> bool:
    """Whether ``grad`` stands for many gradients at once, as in a vectorised Jacobian."""
    functorch = torch._C._functorch
    return functorch.is_legacy_batchedtensor(grad) or functorch.is_batchedtensor(grad)


@torch.enable_grad()
def _torchs_backward(
    ctx: Any, grad_output: Tensor, grad_final: Tensor, create_graph: bool
) -> list[Tensor | None]:
    """Run the piece again in torch's packed RNN, whose backward pass never works in place."""
    # Fresh views, or the gradient would also follow the state into earlier pieces.
    inputs = [tensor.view_as(tensor) for tensor in ctx.saved_tensors[:6]]
    batch_sizes = torch.tensor(ctx.piece.batch_sizes)
    all_tokens, state, *all_weights = inputs
    results, grads = [], []
    for direction, tokens in enumerate(all_tokens):
        initial = state[:, direction, None]
        output, *final = getattr(torch, ctx.cell.torch_kernel)(
            tokens,
            batch_sizes,
            initial.unbind() if len(initial) == 2 else initial[0],
            [weight[direction] for weight in all_weights],
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=True,
            bidirectional=False,
        )
        results += [output, torch.cat(final)]
        grads += [grad_output[direction], grad_final[:, direction]]

    wanted = [tensor for tensor in inputs if tensor.requires_grad]
    found = iter(torch.autograd.grad(results, wanted, grads, create_graph=create_graph))
    return [next(found) if tensor.requires_grad else None for tensor in inputs]
