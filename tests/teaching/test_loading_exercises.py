"""The checkers of chapters 8 and 9 catch the mistakes that readers are likely to make."""

import pytest
import torch

from varlen_tutorial import length_mask, pad
from varlen_tutorial.teaching.exercises.loading import (
    chunk_lengths,
    cut_by_budget,
    next_token_batch,
)
from varlen_tutorial.teaching.exercises.two_models import dataset_accuracy, precision_and_recall


def shifted_after_padding(rows):
    data, lengths = pad(rows)
    return data[:, :-1], pad(rows, padding_value=-100).data[:, 1:], lengths - 1


def targets_masked_by_value(rows):
    inputs, lengths = pad([row[:-1] for row in rows])
    targets = pad([row[1:] for row in rows]).data
    return inputs, targets.masked_fill(targets == 0, -100), lengths


def cut_when(is_full):
    def cut(lengths, max_tokens):
        batches = []
        for index, length in enumerate(lengths):
            if not batches or is_full([*(lengths[i] for i in batches[-1]), length], max_tokens):
                batches.append([])
            batches[-1].append(index)
        return batches

    return cut


def steps_left(lengths, size, extra=0):
    return lengths - torch.arange(0, lengths.max() + extra, size)[:, None]


def ratios(guesses, tags):
    return (guesses * tags).sum() / guesses.sum(), (guesses * tags).sum() / tags.sum()


def real(data, lengths):
    return data[length_mask(lengths, data.shape[1])]


def mean_of_batch_means(batches):
    return sum(real(g == t, n).float().mean() for g, t, n in batches) / len(batches)


def counting_padding(batches):
    return torch.cat([(g == t).flatten() for g, t, _ in batches]).float().mean()


@pytest.mark.parametrize(
    ("exercise", "answer"),
    [
        (next_token_batch, shifted_after_padding),
        (next_token_batch, targets_masked_by_value),
        (cut_by_budget, cut_when(lambda rows, budget: sum(rows) > budget)),
        (cut_by_budget, cut_when(lambda rows, budget: len(rows) * rows[0] > budget)),
        (cut_by_budget, cut_when(lambda rows, budget: len(rows) * rows[-1] > budget)),
        (cut_by_budget, cut_when(lambda rows, budget: len(rows) * max(rows) >= budget)),
        (chunk_lengths, lambda n, size: steps_left(n, size).clamp(max=size)),
        (chunk_lengths, lambda n, size: steps_left(n, size).clamp(1, size)),
        (chunk_lengths, lambda n, size: steps_left(n, size, extra=1).clamp(0, size)),
        (precision_and_recall, lambda g, t, n: ratios(g, t)),
        (precision_and_recall, lambda g, t, n: ratios(real(t, n), real(g, n))),
        (dataset_accuracy, mean_of_batch_means),
        (dataset_accuracy, counting_padding),
    ],
)
def test_a_typical_mistake_gets_a_small_counterexample(exercise, answer):
    verdict = exercise.verdict(answer)
    assert verdict.startswith("Not yet")
    assert "raised" not in verdict
    assert "expected:" in verdict
    assert len(verdict.splitlines()) <= 18


@pytest.mark.parametrize(
    ("exercise", "answer"),
    [
        (cut_by_budget, cut_when(lambda rows, budget: len(rows) * max(rows) > budget)),
        (chunk_lengths, lambda n, size: steps_left(n, size).clamp(0, size)),
        (precision_and_recall, lambda g, t, n: ratios(real(g, n), real(t, n))),
    ],
)
def test_the_same_answers_pass_without_the_mistake(exercise, answer):
    assert exercise.verdict(answer).startswith("Correct")
