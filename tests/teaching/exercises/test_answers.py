"""Each exercise rejects likely mistakes and accepts other ways. The notebooks run the book's."""

from dataclasses import replace
from itertools import islice

import pytest

from tests.teaching.exercises.answers import RAISING, RIGHT, WRONG
from tests.teaching.exercises.catalogue import each_exercise
from varlen_tutorial.teaching.exercises.packing import residual, top_layer

# Their tensors have three axes, which take many lines to print.
TALL = (residual, top_layer)


def each_answer(table):
    answers = [
        pytest.param(exercise, answer, id=f"{exercise.specification.__name__}: {name}")
        for exercise, named in table.items()
        for name, answer in named.items()
    ]
    return pytest.mark.parametrize(("exercise", "answer"), answers)


@each_exercise
def test_the_tables_have_three_wrong_answers_and_a_right_one(exercise):
    assert len(WRONG.get(exercise, ())) >= 3
    assert RIGHT.get(exercise)


@each_answer(WRONG)
def test_a_wrong_answer_gets_a_small_counterexample(exercise, answer):
    verdict = exercise.verdict(answer)
    assert verdict.startswith("Not yet.")
    assert "raised" not in verdict
    assert "expected:" in verdict
    assert len(verdict.splitlines()) <= (24 if exercise in TALL else 18)


@each_answer(RAISING)
def test_an_answer_that_suits_only_some_shapes_is_given_another(exercise, answer):
    assert exercise.verdict(answer).startswith("Not yet. Your function raised")
    # It works on the first case, so the error is no typo.
    first_case = replace(exercise, cases=lambda: islice(exercise.cases(), 1))
    assert first_case.verdict(answer).startswith("Correct")


@each_answer(RIGHT)
def test_a_right_answer_that_is_not_the_books_passes(exercise, answer):
    verdict = exercise.verdict(answer)
    assert verdict.startswith("Correct"), verdict
