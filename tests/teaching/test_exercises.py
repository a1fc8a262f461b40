"""Each exercise catches the mistake that it is about. The notebooks run the right answers."""

import pytest
import torch

from varlen_tutorial import length_mask, masked_mean, pad, run_rnn
from varlen_tutorial.teaching.exercises import attention, labels, masks, packing, padding, ragged

MISTAKES = [
    (ragged.misfits, lambda rows: [i for i, row in enumerate(rows) if len(row) < len(rows[0])]),
    (ragged.final_states, lambda rnn, rows: rnn(pad(rows).data)[1][0]),
    (padding.left_mask, length_mask),
    (padding.last_real_output, lambda output, lengths: output[:, -1]),
    (padding.keep_the_end, lambda rows, limit: pad([row[:limit] for row in rows])),
    (packing.batch_sizes_of, lambda lengths: lengths),
    (packing.one_row, lambda tokens, sizes, row: tokens[row :: sizes[0]]),
    (packing.top_layer, lambda h_n: h_n[-2:].reshape(h_n.shape[1], -1)),
    (packing.top_layer, lambda h_n: torch.cat([h_n[0], h_n[1]], dim=1)),
    (packing.state_from_output, lambda output, n: output[torch.arange(len(n)), n - 1]),
    (packing.residual, lambda gru, data, lengths: data + gru(data)[0]),
    (packing.residual, lambda gru, data, n: data + run_rnn(gru, data[:, : n.max()], n)[0]),
    (packing.unpack_by_hand, lambda tokens, sizes: pad(tokens.split(sizes.tolist())).data),
    (labels.inverse, lambda order: order),
    (labels.restore_state, lambda h_n, order: h_n[:, order]),
    (labels.line_up, lambda answers, first, second: answers[second][first.argsort()]),
    (masks.row_variance, lambda data, lengths: masked_mean(data**2, lengths)),
    (masks.whole_row_accuracy, lambda a, b, lengths: (a == b).all(dim=1).float().mean()),
    (masks.dilated_lengths, lambda n, k, stride, p, dilation: (n + 2 * p - k) // stride + 1),
    (attention.window_mask, lambda n, window: length_mask(n)[:, None] & length_mask(n)[..., None]),
    (attention.positions_in_rows, lambda offsets: torch.arange(offsets[-1])),
]


@pytest.mark.parametrize(
    ("exercise", "mistake"), MISTAKES, ids=[pair[0].specification.__name__ for pair in MISTAKES]
)
def test_a_typical_mistake_gets_a_small_counterexample(exercise, mistake):
    verdict = exercise.verdict(mistake)
    assert verdict.startswith("Not yet.")
    assert "raised an error" not in verdict
    assert len(verdict.splitlines()) < 25


def test_a_counterexample_shows_the_input_and_both_results():
    assert labels.inverse.verdict(lambda order: order).splitlines() == [
        "Not yet. The values differ.",
        "order:    [2, 0, 1]",
        "expected: [1, 2, 0]",
        "yours:    [2, 0, 1]",
    ]


def test_an_error_or_a_changed_argument_is_reported():
    def overwrite(order):
        return order.copy_(order.argsort())

    assert "ZeroDivisionError" in labels.inverse.verdict(lambda order: 1 / 0)
    assert "changed its arguments" in labels.inverse.verdict(overwrite)


def test_checking_leaves_the_random_state_alone():
    before = torch.get_rng_state()
    padding.last_real_output.verdict(lambda output, lengths: torch.rand(1))
    assert torch.equal(torch.get_rng_state(), before)
