"""The code that the fine-tuning chapters offer to copy."""

import random

import pytest
import torch.nn.functional as F
from torch.testing import assert_close

from tests.attention.zoo import LABELS, ROWS, gradients, loss_alone
from tests.teaching.test_loading_chapters import definitions
from varlen_tutorial import length_mask, pad
from varlen_tutorial.teaching.pretrained import tiny_model


@pytest.mark.parametrize("family", ["gpt2", "llama", "bart"])
@pytest.mark.parametrize("size", [1, 2, 4])
def test_accumulating_gives_every_weight_the_gradient_of_the_rows_alone(family, size):
    model = tiny_model(family).requires_grad_()
    expected = gradients(loss_alone(model), model)
    model.zero_grad()
    ids, lengths = pad(ROWS)
    labels = pad(LABELS, padding_value=-100).data
    fields = {"input_ids": ids, "attention_mask": length_mask(lengths).long(), "labels": labels}
    micro_batches = [
        {name: values[start : start + size] for name, values in fields.items()}
        for start in range(0, len(ROWS), size)
    ]
    chapter = definitions("15_fine_tuning", {"count_labels", "accumulate"}, F=F)
    chapter["accumulate"](model, micro_batches)
    found = {name: p.grad for name, p in model.named_parameters() if p.grad is not None}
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
