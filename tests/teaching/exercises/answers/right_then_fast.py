"""Answers to the exercises of chapters 11 and 12."""

import torch
import torch.nn.functional as F
from torch import nn

from varlen_tutorial import fill_padding, length_mask, masked_softmax, pad, run_rnn
from varlen_tutorial.teaching.exercises.leaks import first_and_last, smoothed_total, soft_peak
from varlen_tutorial.teaching.exercises.speed import backward_positions, frozen_gru, weight_gradient


def peak(fill):
    def answer(data, lengths):
        return (fill(data, length_mask(lengths, data.shape[1])).softmax(1) * data).sum(1)

    return answer


def weights_masked(data, lengths):
    return (fill_padding(data.softmax(1), lengths) * data).sum(1)


def exponentials_masked(data, lengths):
    weights = data.exp() * length_mask(lengths, data.shape[1])
    return (weights * data).sum(1) / weights.sum(1)


def ends(last, join):
    def answer(data, lengths):
        return join(torch.stack([data[:, 0], last(data, lengths)])).reshape(len(data), -1)

    return answer


def last_real(data, lengths):
    return data[torch.arange(len(data)), lengths - 1]


def rows_first(pair):
    return pair.transpose(0, 1)


def smoothed(*fills, fill=fill_padding):
    def answer(data, lengths):
        for stage in range(3):
            data = fill(data, lengths) if stage in fills else data
            data = F.avg_pool1d(data, 3, stride=1, padding=1) if stage < 2 else data.sum(1)
        return data

    return answer


def backwards(place):
    def answer(lengths, width):
        step, row = length_mask(lengths).T.nonzero(as_tuple=True)
        return place(row, step, lengths, width)

    return answer


def longest_first(lengths, width):
    lengths, order = lengths.sort(descending=True, stable=True)
    return backwards(lambda row, t, n, width: order[row] * width + n[row] - 1 - t)(lengths, width)


def all_places(lengths, width):
    last = torch.arange(len(lengths)) * width + lengths - 1
    return last[:, None] - torch.arange(width)


def products(grads, states):
    return torch.stack([grad.T @ state for grad, state in zip(grads, states, strict=True)])


def freezing(force, width=lambda data, lengths: data.shape[1]):
    def answer(gru, data, lengths):
        weights = gru.state_dict()
        column = force(gru.hidden_size)[:, None]
        weights["weight_ih_l0"] = torch.cat([weights["weight_ih_l0"], column], dim=1)
        frozen = nn.GRU(gru.input_size + 1, gru.hidden_size, batch_first=True)
        frozen.load_state_dict(weights)
        is_padding = ~length_mask(lengths, width(data, lengths))
        return frozen(torch.cat([data, is_padding[..., None]], dim=2))[1][0]

    return answer


def gates(*forces):
    return lambda hidden: torch.tensor(forces).repeat_interleave(hidden)


WRONG = {
    soft_peak: {
        "padding zeroed": peak(lambda data, mask: data * mask),
        "untouched": peak(lambda data, mask: data),
        "weights masked afterwards": weights_masked,
        "padding found by value": peak(lambda data, mask: data.masked_fill(data == 0, -torch.inf)),
        "padding lowered by 100": peak(lambda data, mask: data - 100 * ~mask),
        "exponentials overflow": exponentials_masked,
    },
    first_and_last: {
        "dealt to other rows": ends(last_real, lambda pair: pair),
        "last column": ends(lambda data, n: data[:, -1], rows_first),
        "interleaved": ends(last_real, lambda pair: pair.permute(1, 2, 0)),
        "width is the longest": ends(lambda data, n: last_real(data, n - n.max()), rows_first),
        "D is 2": lambda data, n: ends(last_real, rows_first)(data.expand(-1, -1, 2), n),
    },
    smoothed_total: {
        "input not filled": smoothed(1, 2),
        "not filled between": smoothed(0, 2),
        "result not filled": smoothed(0, 1),
    },
    backward_positions: {
        "flipped within the width": backwards(lambda row, t, n, width: (row + 1) * width - 1 - t),
        "width is the longest": backwards(lambda row, t, n, width: row * n.max() + n[row] - 1 - t),
        "forward, reversed": backwards(lambda row, t, n, width: (row * width + t).flip(0)),
        "longest row first": longest_first,
        "row after row": lambda n, width: all_places(n, width)[length_mask(n, width)],
    },
    weight_gradient: {
        "transposed": lambda grads, states: torch.cat(states).T @ torch.cat(grads),
        "first step only": lambda grads, states: grads[0].T @ states[0],
        "mean over the steps": lambda grads, states: products(grads, states).mean(0),
        "product of sums": lambda g, h: torch.outer(torch.cat(g).sum(0), torch.cat(h).sum(0)),
        "reshaped": lambda g, h: torch.cat(g).view(g[0].shape[1], -1) @ torch.cat(h),
    },
    frozen_gru: {
        "not frozen": lambda gru, data, lengths: gru(data)[1][0],
        "padding zeroed": lambda gru, data, lengths: gru(fill_padding(data, lengths))[1][0],
        "update closed": freezing(gates(0, -1e20, 0)),
        "reset forced": freezing(gates(1e20, 0, 0)),
        "too gentle": freezing(gates(0, 5.0, 0)),
        "gates interleaved": freezing(lambda hidden: torch.tensor([0, 1e20, 0]).repeat(hidden)),
    },
}

RAISING = {
    soft_peak: {
        "mask as wide as the longest": lambda data, n: (
            data.masked_fill(~length_mask(n), -torch.inf).softmax(1) * data
        ).sum(1),
    },
    smoothed_total: {
        "mask as wide as the longest": smoothed(0, 1, 2, fill=lambda x, n: x * length_mask(n)),
    },
    frozen_gru: {
        "mask as wide as the longest": freezing(gates(0, 1e20, 0), lambda data, n: n.max()),
    },
}

RIGHT = {
    soft_peak: {
        "minus infinity": peak(lambda data, mask: data.masked_fill(~mask, -torch.inf)),
        "very negative": peak(lambda data, mask: data.masked_fill(~mask, -1e9)),
        "masked_softmax": lambda data, n: (masked_softmax(data, n) * data).sum(1),
    },
    first_and_last: {"transposed": ends(last_real, rows_first)},
    smoothed_total: {"three fills": smoothed(0, 1, 2)},
    backward_positions: {
        "a mask": lambda n, width: all_places(n, width).T[length_mask(n, width).T]
    },
    weight_gradient: {
        "step by step": lambda grads, states: products(grads, states).sum(0),
        "padded": lambda g, h: torch.einsum("tbg,tbh->gh", pad(g).data, pad(h).data),
    },
    frozen_gru: {
        "a force of 100": freezing(gates(0, 100.0, 0)),
        "packed": lambda gru, data, lengths: run_rnn(gru, data, lengths)[1][0],
    },
}
