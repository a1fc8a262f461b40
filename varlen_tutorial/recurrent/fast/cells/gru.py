"""The GRU, with torch's letters: reset gate r, update gate z and candidate n.

r, z = sigmoid(W_i x + b_i + W_h h + b_h)
m = W_hn h + b_hn
n = tanh(W_in x + b_in + r * m)
h' = (1 - z) * n + z * h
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
    cut = [2 * history.size(-1)]
    bias_i_rz, bias_in = weights.bias_ih[:, None].tensor_split(cut, dim=2)
    bias_h_rz, bias_hn = weights.bias_hh[:, None].tensor_split(cut, dim=2)
    # The input's part of n moves out of the gates, and m takes its place. Then one
    # addition a step brings in all three recurrent terms.
    gates = tokens.bmm(weights.weight_ih.mT)
    all_rz, all_m = gates.tensor_split(cut, dim=2)
    candidates = all_m + bias_in
    all_m.copy_(bias_hn)
    all_rz.add_(bias_i_rz + bias_h_rz)

    recurrent = weights.weight_hh.mT
    with torch.inference_mode():
        for h, h_next, rzm, rz, r, z, m, n in each_step(
            piece, history, gates, all_rz, *gates.chunk(3, dim=2), candidates
        ):
            rzm.add_(h.bmm(recurrent))
            rz.sigmoid_()
            n.addcmul_(r, m).tanh_()
            torch.lerp(n, h, z, out=h_next)
    return [gates, candidates]


def _backward(
    piece: Piece, weight_hh: Tensor, saved: list[Tensor], previous: Tensor, grads: Tensor
) -> tuple[Tensor, Tensor]:
    gates, n = saved
    r, z, m = gates.chunk(3, dim=2)
    slopes = torch.empty_like(gates)
    slope_r, slope_z, slope_m = slopes.chunk(3, dim=2)
    slope_n = times_tanh_slope(1 - z, n)
    torch.mul(slope_n, r, out=slope_m)
    times_sigmoid_slope(slope_n * m, r, grad_input=slope_r)
    times_sigmoid_slope(previous[0] - n, z, grad_input=slope_z)

    # With an axis for the gate, one multiplication turns three slopes into gradients.
    by_gate = slopes.unflatten(2, (3, -1))
    grad_output = grads[0, :, piece.rows :]
    buffers = slopes, by_gate, grad_output[:, :, None], z
    with torch.inference_mode():
        for dh, dh_next, d_rzm, each_gate, dh_for_gates, z_now in each_step(
            piece, grads, *buffers, backwards=True
        ):
            each_gate.mul_(dh_for_gates)
            dh.addcmul_(dh_next, z_now).add_(d_rzm.bmm(weight_hh))
    return torch.cat([slope_r, slope_z, slope_n.mul_(grad_output)], dim=2), slopes


GRU = Cell(_forward, _backward, "gru")
