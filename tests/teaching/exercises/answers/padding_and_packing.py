"""Answers to the exercises of chapters 1 to 6."""

from statistics import mode

import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence, pad_sequence

from varlen_tutorial import length_mask, pack, pad, run_rnn
from varlen_tutorial.teaching.exercises.labels import inverse, line_up, restore_state
from varlen_tutorial.teaching.exercises.packing import (
    batch_sizes_of,
    one_row,
    residual,
    state_from_output,
    top_layer,
    unpack_by_hand,
)
from varlen_tutorial.teaching.exercises.padding import keep_the_end, last_real_output, left_mask
from varlen_tutorial.teaching.exercises.ragged import final_states, misfits


def other_than(length, rows):
    return [index for index, row in enumerate(rows) if len(row) != length]


def alone(rnn, rows):
    return torch.cat([rnn(row)[1] for row in rows])


def one_state_a_length(rnn, rows):
    states = {len(row): rnn(row)[1] for row in rows}
    return torch.cat([states[len(row)] for row in rows])


def grouped(rnn, rows):
    return alone(rnn, sorted(rows, key=lambda row: [*map(len, rows)].index(len(row))))


def at(data, steps):
    return data[torch.arange(len(data)), steps]


def ends(rows, limit):
    return pad([row[-limit:] for row in rows])


def counted_by_value(rows, limit):
    data = ends(rows, limit).data
    return data, (data != 0).sum(1)


def cut_after_padding(rows, limit):
    data, lengths = pad(rows)
    return data[:, -limit:], lengths.clamp(max=limit)


def lengths_of(batch_sizes):
    return length_mask(batch_sizes).sum(0)


def unpacked(tokens, batch_sizes):
    return pad_packed_sequence(PackedSequence(tokens, batch_sizes), batch_first=True)[0]


def row_after_row(tokens, batch_sizes):
    return tokens.split(lengths_of(batch_sizes).tolist())


def without_zeros(row):
    return row[row != 0]


def both_ends(output, forward_step, backward_step=0, half=None):
    half = half or output.shape[2] // 2
    forward, backward = output[..., :half], output[..., half:]
    return torch.cat([at(forward, forward_step), at(backward, backward_step)], dim=1)


def packed_output(gru, data, lengths, **options):
    return pad_packed_sequence(gru(pack(data, lengths))[0], batch_first=True, **options)[0]


def left_sorted(gru, data, lengths):
    lengths, order = lengths.sort(descending=True, stable=True)
    return data + run_rnn(gru, data[order], lengths)[0]


def scattered(values, order, dim=0):
    return torch.empty_like(values).index_copy(dim, order, values)


WRONG = {
    misfits: {
        "only shorter": lambda rows: [i for i, row in enumerate(rows) if len(row) < len(rows[0])],
        "only longer": lambda rows: [i for i, row in enumerate(rows) if len(row) > len(rows[0])],
        "against the longest": lambda rows: other_than(max(map(len, rows)), rows),
        "against the commonest": lambda rows: other_than(mode(map(len, rows)), rows),
        "only the first": lambda rows: other_than(len(rows[0]), rows)[:1],
        "found again by value": lambda rows: [
            rows.index(row) for row in rows if len(row) != len(rows[0])
        ],
        "empty rows skipped": lambda rows: [i for i in other_than(len(rows[0]), rows) if rows[i]],
    },
    final_states: {
        "padded": lambda rnn, rows: rnn(pad(rows).data)[1][0],
        "left sorted": lambda rnn, rows: alone(rnn, sorted(rows, key=len)),
        "left in groups": grouped,
        "one state a length": one_state_a_length,
        "squeezed": lambda rnn, rows: alone(rnn, rows).squeeze(),
        "H is 2": lambda rnn, rows: alone(rnn, rows).expand(-1, 2),
    },
    left_mask: {
        "padded on the right": length_mask,
        "width ignored": lambda n, width: length_mask(n).flip(1),
        "counted from the longest": lambda n, width: torch.arange(width) >= n.max() - n[:, None],
        "one too few": lambda n, width: torch.arange(width) > width - n[:, None],
        "inverted": lambda n, width: ~length_mask(n, width),
        "rows flipped too": lambda n, width: length_mask(n, width).flip(0, 1),
    },
    last_real_output: {
        "last column": lambda output, n: output[:, -1],
        "every row at every length": lambda output, n: output[:, n - 1],
        "one too far": lambda output, n: at(output, n.clamp(max=output.shape[1] - 1)),
        "width is the longest": lambda output, n: at(output, n - n.max() - 1),
        "H is 2": lambda output, n: at(output, n - 1).expand(-1, 2),
        "first feature only": lambda output, n: output.gather(1, (n - 1).view(-1, 1, 1))[:, 0],
    },
    keep_the_end: {
        "the start": lambda rows, limit: pad([row[:limit] for row in rows]),
        "limit is 2": lambda rows, limit: ends(rows, 2),
        "lengths before the cut": lambda rows, limit: (ends(rows, limit).data, pad(rows).lengths),
        "padding found by value": counted_by_value,
        "cut after padding": cut_after_padding,
        "start goes negative": lambda rows, limit: pad([row[len(row) - limit :] for row in rows]),
        "always integers": lambda rows, limit: ends([row.long() for row in rows], limit),
    },
    batch_sizes_of: {
        "the lengths": lambda n: n,
        "summed along the rows": lambda n: length_mask(n).sum(1),
        "as many steps as rows": lambda n: (torch.arange(len(n)) < n[:, None]).sum(0),
        "one step too long": lambda n: (torch.arange(n.max()) <= n[:, None]).sum(0),
        "one for each length": lambda n: [int((n >= length).sum()) for length in n.unique()],
    },
    one_row: {
        "a fixed stride": lambda tokens, sizes, row: tokens[row :: sizes[0]],
        "a step": lambda tokens, sizes, row: tokens.split(sizes.tolist())[row],
        "row after row": lambda tokens, sizes, row: row_after_row(tokens, sizes)[row],
        "padding kept": lambda tokens, sizes, row: unpacked(tokens, sizes)[row],
        "padding found by value": lambda t, sizes, row: without_zeros(unpacked(t, sizes)[row]),
        "tokens ascend": lambda t, sizes, row: row_after_row(t.sort().values, sizes)[row],
    },
    top_layer: {
        "reshaped": lambda h_n: h_n[-2:].reshape(h_n.shape[1], -1),
        "bottom layer": lambda h_n: torch.cat([h_n[0], h_n[1]], dim=1),
        "backward first": lambda h_n: torch.cat([h_n[-1], h_n[-2]], dim=1),
        "directions outermost": lambda h_n: torch.cat([h_n[len(h_n) // 2 - 1], h_n[-1]], dim=1),
        "at most two layers": lambda h_n: torch.cat([*h_n[:4][-2:]], dim=1),
        "interleaved": lambda h_n: h_n[-2:].permute(1, 2, 0).flatten(1),
    },
    state_from_output: {
        "both at the last step": lambda output, n: at(output, n - 1),
        "last column": lambda output, n: both_ends(output, -1),
        "ends swapped": lambda output, n: both_ends(output, 0, n - 1),
        "H is 1": lambda output, n: both_ends(output, n - 1, half=1),
        "width is the longest": lambda output, n: both_ends(output, n - n.max() - 1),
    },
    residual: {
        "not packed": lambda gru, data, n: data + gru(data)[0],
        "trimmed output": lambda gru, data, n: data + run_rnn(gru, data[:, : n.max()], n)[0],
        "trimmed input": lambda gru, data, n: data[:, : n.max()] + packed_output(gru, data, n),
        "masked afterwards": lambda gru, data, n: (
            data + gru(data)[0] * length_mask(n, data.shape[1])[..., None]
        ),
        "left sorted": left_sorted,
    },
    unpack_by_hand: {
        "time first": lambda tokens, sizes: pad(tokens.split(sizes.tolist())).data,
        "row after row": lambda tokens, sizes: pad(row_after_row(tokens, sizes)).data,
        "tokens ascend": lambda t, sizes: pad(row_after_row(t.sort().values, sizes)).data,
        "reshaped": lambda t, sizes: pad(t.split(sizes.tolist())).data.view(-1, len(sizes)),
        "always integers": lambda tokens, sizes: unpacked(tokens, sizes).long(),
    },
    inverse: {
        "the order": lambda order: order,
        "flipped": lambda order: order.flip(0),
        "applied twice": lambda order: order[order],
        "counted down": lambda order: len(order) - 1 - order,
    },
    restore_state: {
        "sorted again": lambda h_n, order: h_n[:, order],
        "untouched": lambda h_n, order: h_n,
        "last layer only": lambda h_n, order: h_n[-1, order.argsort()],
        "at most two layers": lambda h_n, order: h_n[:2, order.argsort()],
        "H is 1": lambda h_n, order: h_n.gather(1, order.argsort().repeat(len(h_n), 1)[..., None]),
    },
    line_up: {
        "steps swapped": lambda answers, first, second: answers[second][first.argsort()],
        "no inverse": lambda answers, first, second: answers[first][second],
        "wrong inverse": lambda answers, first, second: answers[first][second.argsort()],
        "only restored": lambda answers, first, second: answers[first.argsort()],
        "answers ascend": lambda answers, first, second: answers.sort().values[second],
    },
}

RAISING = {
    final_states: {"D is 1": lambda rnn, rows: alone(rnn, [row.view(-1, 1) for row in rows])},
    last_real_output: {
        "as many rows as steps": lambda output, n: output[torch.arange(n.max()), n - 1],
        "mask as wide as the longest": lambda output, n: output[
            length_mask(n) & ~length_mask(n - 1, int(n.max()))
        ],
    },
    residual: {
        "one spare step": lambda gru, data, n: (
            data + F.pad(packed_output(gru, data, n), (0, 0, 0, 1))
        ),
    },
}

RIGHT = {
    misfits: {"a helper": lambda rows: other_than(len(rows[0]), rows)},
    final_states: {
        "one at a time": alone,
        "padded, then picked": lambda rnn, rows: at(rnn(pad(rows).data)[0], pad(rows).lengths - 1),
    },
    left_mask: {"flipped": lambda n, width: length_mask(n, width).flip(1)},
    last_real_output: {
        "gathered": lambda output, n: output.take_along_dim((n - 1).view(-1, 1, 1), 1)[:, 0],
    },
    keep_the_end: {
        "padded to the longest": ends,
        "padded to the limit": lambda rows, limit: pad(
            [row[-limit:] for row in rows], total_length=limit
        ),
    },
    batch_sizes_of: {"counted": lambda n: [int((n > step).sum()) for step in range(n[0])]},
    one_row: {"unpacked": lambda t, sizes, row: unpacked(t, sizes)[row, : (sizes > row).sum()]},
    top_layer: {"transposed": lambda h_n: h_n[-2:].transpose(0, 1).flatten(1)},
    state_from_output: {"sliced": lambda output, n: both_ends(output, n - 1)},
    residual: {"run_rnn": lambda gru, data, n: data + run_rnn(gru, data, n)[0]},
    unpack_by_hand: {
        "torch's own": unpacked,
        "steps padded": lambda tokens, sizes: pad_sequence(tokens.split(sizes.tolist())),
    },
    inverse: {"argsort": torch.argsort},
    restore_state: {"scattered": lambda h_n, order: scattered(h_n, order, dim=1)},
    line_up: {"scattered": lambda answers, first, second: scattered(answers, first)[second]},
}
