"""The plain RNN: ``h' = activation(W_ih x + b_ih + W_hh h + b_hh)``."""

from collections.abc import Callable

import torch
from torch import Tensor

from varlen_tutorial.recurrent.fast.cells.cell import Cell, each_step
from varlen_tutorial.recurrent.fast.layers import Weights
from varlen_tutorial.recurrent.fast.pieces import Piece


def _plain_cell(
    activate_: Callable[[Tensor], Tensor],
    slope_at: Callable[[Tensor], Tensor],
    apply_slope_: Callable[[Tensor, Tensor], Tensor],
    torch_kernel: str,
) -> Cell:
    def forward(piece: Piece, weights: Weights, tokens: Tensor, history: Tensor) -> list[Tensor]:
        bias = (weights.bias_ih + weights.bias_hh)[:, None]
        from_input = bias.baddbmm(tokens, weights.weight_ih.mT)
        recurrent = weights.weight_hh.mT
        with torch.inference_mode():
            for h, h_next, share in each_step(piece, history, from_input):
                activate_(torch.add(share, h.bmm(recurrent), out=h_next))
        return [history[0, :, piece.rows :]]

    def backward(
        piece: Piece, weight_hh: Tensor, saved: list[Tensor], previous: Tensor, grads: Tensor
    ) -> tuple[Tensor, Tensor]:
        (output,) = saved
        slopes = slope_at(output)
        with torch.inference_mode():
            for dh, dh_next, slope in each_step(piece, grads, slopes, backwards=True):
                dh.add_(apply_slope_(slope, dh_next).bmm(weight_hh))
        return slopes, slopes

    return Cell(forward, backward, torch_kernel)


def _unless_inactive_(h: Tensor, grad: Tensor) -> Tensor:
    """Select, as torch does, and do not multiply: an inactive unit stops even a NaN."""
    return torch.ops.aten.threshold_backward.grad_input(grad, h, 0, grad_input=h)


RNN_TANH = _plain_cell(Tensor.tanh_, lambda h: 1 - h * h, Tensor.mul_, "rnn_tanh")
RNN_RELU = _plain_cell(Tensor.relu_, Tensor.clone, _unless_inactive_, "rnn_relu")
