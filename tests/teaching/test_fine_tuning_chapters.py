"""The code that the fine-tuning chapters offer to copy, and the mistakes their exercises catch."""

import random

import pytest
import torch
from torch.testing import assert_close

from tests.attention.zoo import LABELS, ROWS, gradients, loss_alone, tiny_lm
from tests.teaching.test_loading_chapters import definitions
from varlen_tutorial import length_mask, pad
from varlen_tutorial.teaching.exercises.concatenating import (
    episode_lengths,
    mask_from_positions,
    row_means,
)
from varlen_tutorial.teaching.exercises.fine_tuning import chat_sample, loss_weights, shorten_prompt


@pytest.mark.parametrize("family", ["gpt2", "llama"])
@pytest.mark.parametrize("size", [1, 2, 4])
def test_accumulating_gives_every_weight_the_gradient_of_the_rows_alone(family, size):
    model = tiny_lm(family)
    expected = gradients(loss_alone(model), model)
    model.zero_grad()
    ids, lengths = pad(ROWS)
    labels = pad(LABELS, padding_value=-100).data
    fields = {"input_ids": ids, "attention_mask": length_mask(lengths).long(), "labels": labels}
    micro_batches = [
        {name: values[start : start + size] for name, values in fields.items()}
        for start in range(0, len(ROWS), size)
    ]
    chapter = definitions("15_fine_tuning", {"count_labels", "accumulate"})
    chapter["accumulate"](model, micro_batches)
    found = {name: weight.grad for name, weight in model.named_parameters()}
    assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["in_order", "best_fit"])
def test_bins_hold_every_row_once_and_never_overflow(name):
    fill, generator = definitions("16_no_padding", {name})[name], random.Random(0)
    for count in range(40):
        lengths = [generator.randint(0, 9) for _ in range(count)]
        bins = fill(lengths, 9)
        assert sorted(row for rows in bins for row in rows) == list(range(count))
        assert all(sum(lengths[row] for row in rows) <= 9 for rows in bins)


def test_best_fit_takes_the_fullest_bin_and_not_the_first():
    best_fit = definitions("16_no_padding", {"best_fit"})["best_fit"]
    assert best_fit([1, 4, 7, 5], 10) == [[2], [3, 1, 0]]


def chat_with(labels_of):
    def answer(turns, eos):
        pairs = list(zip(turns[0::2], turns[1::2], strict=True))
        ids = [token for question, reply in pairs for token in [*question, *reply, eos]]
        return ids, [label for pair in pairs for label in labels_of(*pair, eos)]

    return answer


def shares(count):
    def answer(micro_batches):
        counts = torch.tensor([float(count(labels)) for labels in micro_batches])
        return counts / counts.sum()

    return answer


def same_row(positions):
    row = (positions == 0).cumsum(0)
    return row[:, None] == row


def means_or_nan(hidden, lengths):
    return torch.stack([row.mean(0) for row in hidden.split(lengths.tolist())])


def between(ends):
    return (ends.flatten().nonzero()[:, 0] + 1).diff(prepend=torch.tensor([0]))


MISTAKES = [
    (chat_sample, chat_with(lambda question, reply, eos: [-100] * len(question) + reply + [-100])),
    (chat_sample, chat_with(lambda question, reply, eos: [*question, *reply, eos])),
    (shorten_prompt, lambda prompt, answer, n: (prompt + answer)[:n]),
    (shorten_prompt, lambda prompt, answer, n: (prompt + answer)[-n:]),
    (shorten_prompt, lambda prompt, answer, n: prompt[len(answer) - n :] + answer),
    (loss_weights, shares(len)),
    (loss_weights, shares(lambda labels: (labels != -100).sum())),
    (loss_weights, shares(lambda labels: (labels[:, 1:] > 0).sum())),
    (loss_weights, shares(lambda labels: (labels[:, 1:] != -100).sum())),  # 0 ÷ 0
    (mask_from_positions, same_row),
    (mask_from_positions, lambda positions: (positions[:, None] >= positions).tril()),
    (row_means, means_or_nan),
    (row_means, lambda hidden, lengths: pad(hidden.split(lengths.tolist())).data.mean(1)),
    (episode_lengths, between),
    (episode_lengths, lambda done: between(torch.cat([done.flatten()[:-1], torch.tensor([True])]))),
]


@pytest.mark.parametrize(
    ("exercise", "mistake"), MISTAKES, ids=[pair[0].specification.__name__ for pair in MISTAKES]
)
def test_a_typical_mistake_is_caught_by_its_result(exercise, mistake):
    verdict = exercise.verdict(mistake)
    assert verdict.startswith("Not yet.")
    assert "raised an error" not in verdict
