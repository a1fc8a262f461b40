"""Each exercise catches the mistake that it is about. The notebooks run the right answers."""

import numpy as np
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


def right_misfits(rows):
    return [index for index, row in enumerate(rows) if len(row) != len(rows[0])]


@pytest.mark.parametrize(
    ("exercise", "answer"),
    [
        (ragged.misfits, lambda rows: np.array(right_misfits(rows))),
        (ragged.misfits, lambda rows: list(np.array(right_misfits(rows)))),
        (ragged.misfits, lambda rows: torch.tensor(right_misfits(rows))),
        (labels.inverse, lambda order: np.argsort(order.numpy()).astype("int32")),
        (padding.left_mask, lambda n, width: length_mask(n, width).numpy()[:, ::-1]),
        (packing.top_layer, lambda h_n: np.hstack([h_n[-2], h_n[-1]]).astype("float64")),
    ],
)
def test_a_right_answer_in_another_container_is_right(exercise, answer):
    assert exercise.verdict(answer).startswith("Correct")


@pytest.mark.parametrize(
    ("exercise", "answer", "words"),
    [
        (ragged.misfits, lambda rows: [*map(float, right_misfits(rows))], "an int, not a float"),
        (ragged.misfits, lambda rows: [*map(bool, right_misfits(rows))], "an int, not a bool"),
        (ragged.misfits, lambda rows: torch.Tensor(right_misfits(rows)), "an int, not a float"),
        (ragged.misfits, lambda rows: set(right_misfits(rows)), "not a set"),
        (ragged.misfits, lambda rows: right_misfits(rows) or None, "Is a `return` missing?"),
        (ragged.misfits, lambda rows: print(right_misfits(rows)), "Is a `return` missing?"),
        (padding.left_mask, lambda n, width: np.ones((len(n), width)), "dtype should be"),
        (labels.inverse, lambda order: order.numpy(), "yours:    [2, 0, 1]"),
        (packing.top_layer, lambda h: torch.cat([h[-2], h[-1]], 1) + 2e-4, "by up to 0.0002"),
    ],
)
def test_a_near_miss_is_told_what_is_wrong(exercise, answer, words):
    verdict = exercise.verdict(answer)
    assert verdict.startswith("Not yet.") and words in verdict


def test_only_an_empty_function_counts_as_not_attempted():
    def stub(rows):
        pass

    def forgetful(rows):
        right_misfits(rows)

    assert ragged.misfits.verdict(stub).startswith("Not attempted")
    assert ragged.misfits.verdict(forgetful).startswith("Not yet.")


def test_an_error_names_the_readers_line_even_when_torch_raises_it():
    def answer(order):
        return torch.nn.functional.pad(order, [1])

    line = answer.__code__.co_firstlineno + 1
    assert f"at line {line}: return torch.nn.functional.pad" in labels.inverse.verdict(answer)
