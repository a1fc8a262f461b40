"""Specifications agree with the tools that the chapters use."""

import pytest
import torch

from tests.teaching.exercises.answers import RIGHT, WRONG
from varlen_tutorial import check_batch_invariance
from varlen_tutorial.teaching.exercises.leaks import first_and_last, smoothed_total, soft_peak
from varlen_tutorial.teaching.exercises.tokenizing import window_starts


@pytest.mark.parametrize(
    ("exercise", "name"),
    [
        (soft_peak, "minus infinity"),
        (soft_peak, "padding zeroed"),
        (soft_peak, "untouched"),
        (first_and_last, "transposed"),
        (first_and_last, "dealt to other rows"),
        (first_and_last, "last column"),
        (smoothed_total, "three fills"),
        (smoothed_total, "input not filled"),
        (smoothed_total, "not filled between"),
        (smoothed_total, "result not filled"),
    ],
)
def test_the_exercise_and_the_leak_checker_agree(exercise, name):
    answer = (RIGHT[exercise] | WRONG[exercise])[name]
    features = (2,) if exercise is first_and_last else ()
    samples = [torch.randn(length, *features) for length in (3, 5, 2)]
    assert check_batch_invariance(answer, samples).ok == (name in RIGHT[exercise])


def test_the_windows_start_where_a_real_tokenizers_do():
    tokenizers = pytest.importorskip("tokenizers")

    def real_starts(length, max_length, stride):
        vocabulary = {str(token): token for token in range(length)}
        tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary))
        tokenizer.post_processor = tokenizers.processors.BertProcessing(("S", 98), ("C", 99))
        tokenizer.enable_truncation(max_length, stride=stride)
        first = tokenizer.encode(list(vocabulary), is_pretokenized=True)
        return [window.ids[1] for window in (first, *first.overflowing)]

    assert window_starts.verdict(real_starts).startswith("Correct")
