"""What the checker accepts, and what it tells the reader."""

import numpy as np
import pytest
import torch

from varlen_tutorial import length_mask
from varlen_tutorial.teaching.exercises import labels, packing, padding, ragged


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
