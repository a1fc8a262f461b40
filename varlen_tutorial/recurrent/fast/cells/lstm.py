"""The LSTM, with torch's letters: input, forget and output gates, and candidate g.

i, f, o = sigmoid(W_i x + b_i + W_h h + b_h)
g = tanh(W_ig x + b_ig + W_hg h + b_hg)
c' = f * c + i * g
h' = o * tanh(c')
"""

import torch
from torch import Tensor

from varlen_tutorial.recurrent.fast.cells.cell import (
    Cell,
    each_step,
    times_sigmoid_slope,
    times_tanh_slope,
)
from varlen_tutorial.recurrent.fast.layers import Weights
from varlen_tutorial.recurrent.fast.pieces import Piece


def _forward(piece: Piece, weights: Weights, tokens: Tensor, history: Tensor) -> list[Tensor]:
    bias = (weights.bias_ih + weights.bias_hh)[:, None]
    gates = bias.baddbmm(tokens, weights.weight_ih.mT)
    squashed = torch.empty_like(history[1, :, piece.rows :])

    recurrent = weights.weight_hh.mT
    buffers = gates, gates.chunk(2, dim=2)[0], *gates.chunk(4, dim=2), squashed
    with torch.inference_mode():
        for h, h_next, c, c_next, ifgo, i_and_f, i, f, g, o, tanh_c in each_step(
            piece, history, *buffers
        ):
            ifgo.add_(h.bmm(recurrent))
            i_and_f.sigmoid_()
            g.tanh_()
            o.sigmoid_()
            torch.mul(f, c, out=c_next).addcmul_(i, g)
            torch.mul(o, torch.tanh(c_next, out=tanh_c), out=h_next)
    return [gates, squashed]


def _backward(
    piece: Piece, weight_hh: Tensor, saved: list[Tensor], previous: Tensor, grads: Tensor
) -> tuple[Tensor, Tensor]:
    gates, tanh_c = saved
    i, f, g, o = gates.chunk(4, dim=2)
    slopes = torch.empty_like(gates)
    slope_i, slope_f, slope_g, slope_o = slopes.chunk(4, dim=2)
    times_sigmoid_slope(g, i, grad_input=slope_i)
    times_sigmoid_slope(previous[1], f, grad_input=slope_f)
    times_tanh_slope(i, g, grad_input=slope_g)
    times_sigmoid_slope(tanh_c, o, grad_input=slope_o)
    slope_c = times_tanh_slope(o, tanh_c)

    # i, f and g act through c, so one multiplication serves all three. o acts on h.
    by_gate = slopes.unflatten(2, (4, -1))[:, :, :3]
    buffers = slopes, by_gate, grads[1, :, piece.rows :, None], slope_o, slope_c, f
    with torch.inference_mode():
        for dh, dh_next, dc, dc_next, *shares in each_step(piece, grads, *buffers, backwards=True):
            d_ifgo, d_ifg, dc_for_gates, d_o, h_by_c, f_now = shares
            dc_next.addcmul_(dh_next, h_by_c)
            d_ifg.mul_(dc_for_gates)
            d_o.mul_(dh_next)
            dc.addcmul_(dc_next, f_now)
            dh.add_(d_ifgo.bmm(weight_hh))
    return slopes, slopes


LSTM = Cell(_forward, _backward, "lstm")
