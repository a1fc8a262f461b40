"""Chapter 11's broken models really are broken, and half-mended ones are caught too."""

import pytest
import torch
import torch.nn.functional as F

from varlen_tutorial import check_batch_invariance, fill_padding, length_mask
from varlen_tutorial.teaching.exercises.leaks import first_and_last, smoothed_total, soft_peak


def peak(fill):
    def answer(data, lengths):
        return (fill(data, length_mask(lengths)).softmax(1) * data).sum(1)

    return answer


def ends(last, join):
    def answer(data, lengths):
        return join(torch.stack([data[:, 0], last(data, lengths)])).reshape(len(data), -1)

    return answer


def last_real(data, lengths):
    return data[torch.arange(len(data)), lengths - 1]


def rows_first(pair):
    return pair.transpose(0, 1)


def smoothed(*fills):
    def answer(data, lengths):
        for stage in range(3):
            data = fill_padding(data, lengths) if stage in fills else data
            data = F.avg_pool1d(data, 3, stride=1, padding=1) if stage < 2 else data.sum(1)
        return data

    return answer


@pytest.mark.parametrize(
    ("exercise", "answer", "is_right"),
    [
        (soft_peak, peak(lambda data, mask: data.masked_fill(~mask, -torch.inf)), True),
        (soft_peak, peak(lambda data, mask: data * mask), False),
        (soft_peak, peak(lambda data, mask: data), False),
        (first_and_last, ends(last_real, rows_first), True),
        (first_and_last, ends(last_real, lambda pair: pair), False),
        (first_and_last, ends(lambda data, lengths: data[:, -1], rows_first), False),
        (smoothed_total, smoothed(0, 1, 2), True),
        (smoothed_total, smoothed(1, 2), False),
        (smoothed_total, smoothed(0, 2), False),
        (smoothed_total, smoothed(0, 1), False),
    ],
)
def test_the_exercise_and_the_leak_checker_agree(exercise, answer, is_right):
    assert exercise.verdict(answer).startswith("Correct" if is_right else "Not yet")
    features = (2,) if exercise is first_and_last else ()
    samples = [torch.randn(length, *features) for length in (3, 5, 2)]
    assert check_batch_invariance(answer, samples).ok == is_right
