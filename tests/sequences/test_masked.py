from functools import partial

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from torch import nn
from torch.testing import assert_close

from tests.batches import (
    any_lengths,
    assert_same_values_and_gradients,
    feature_shapes,
    poisoned_batch,
    poisons,
    rows_of,
)
from varlen_tutorial import masked_loss, masked_max, masked_mean, masked_softmax, pad

each_float = pytest.mark.parametrize(
    "dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16]
)


@each_float
@pytest.mark.parametrize(
    ("pool", "alone"),
    [
        (masked_mean, lambda row: row.double().mean(0).to(row.dtype)),
        (masked_max, lambda row: row.max(0).values),
    ],
)
@given(any_lengths, feature_shapes, poisons)
def test_pooling_equals_each_row_alone(device, dtype, pool, alone, lengths, features, poison):
    data = poisoned_batch(lengths, features, poison, dtype=dtype, device=device)
    expected = [alone(row) if len(row) else row.sum(0) for row in rows_of(data, lengths)]
    assert_same_values_and_gradients(pool(data, lengths), torch.stack(expected), data)


@each_float
@given(any_lengths, feature_shapes, poisons)
def test_softmax_equals_each_row_alone(device, dtype, lengths, features, poison):
    data = poisoned_batch(lengths, features, poison, dtype=dtype, device=device)
    expected = pad([row.softmax(0) for row in rows_of(data, lengths)], total_length=data.shape[1])
    tolerances = {"atol": 4 * torch.finfo(dtype).eps, "rtol": 4 * torch.finfo(dtype).eps}
    on_last_axis = masked_softmax(data.movedim(1, -1), lengths).movedim(-1, 1)
    for found in (masked_softmax(data, lengths, dim=1), on_last_axis):
        assert_same_values_and_gradients(found, expected.data, data, **tolerances)
        assert not any(row[n:].any() for row, n in zip(found, lengths, strict=True))


@pytest.mark.parametrize("window", [5, 2])
@pytest.mark.parametrize("real", ["00111 11111 00001", "11100 10000 00000", "01010 10011 01100"])
def test_softmax_of_causal_scores_has_the_gradients_of_each_row_alone(device, real, window):
    mask = torch.tensor([[int(step) for step in row] for row in real.split()], device=device).bool()
    hidden = ~torch.ones(5, 5, device=device).bool().tril().triu(1 - window)
    scores = torch.randn(3, 2, 5, 5).to(device).masked_fill(hidden, -torch.inf).requires_grad_()

    def real_part(rows):
        return [row[:, keep][:, :, keep] for row, keep in zip(rows, mask, strict=True)]

    weights = masked_softmax(scores, mask)
    assert weights.isfinite().all()
    found = torch.cat([row.flatten() for row in real_part(weights)])
    alone = torch.cat([row.softmax(-1).flatten() for row in real_part(scores)])
    assert_same_values_and_gradients(found, alone, scores)


def test_softmax_does_not_hide_a_nan_at_a_real_step():
    assert masked_softmax(torch.tensor([[torch.nan, -torch.inf, 1]]), [2])[0, :2].isnan().all()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_long_half_precision_mean_neither_overflows_nor_stalls(device, dtype):
    data = torch.full((2, 70_001), 100.0, dtype=dtype, device=device)
    assert masked_mean(data, [70_001, 257]).tolist() == [100, 100]


def test_max_keeps_integers_and_real_infinities():
    assert_close(masked_max(*pad([[-5, -2], [-7], []])), torch.tensor([-2, -7, 0]))
    assert masked_max(*pad([[False, True], [False]])).tolist() == [True, False]
    assert masked_max(*pad([[1.0, 2.0], [-torch.inf]])).tolist() == [2, -torch.inf]


def test_a_batch_of_width_zero_pools_to_zeros():
    data = torch.ones(2, 0, 3)
    assert_close(masked_mean(data, [0, 0]), torch.zeros(2, 3))
    assert_close(masked_max(data, [0, 0]), torch.zeros(2, 3))
    assert masked_softmax(data, [0, 0], dim=1).shape == (2, 0, 3)


@each_float
@pytest.mark.parametrize("loss_fn", [F.mse_loss, nn.L1Loss(reduction="sum")])
@given(any_lengths.filter(any), poisons)
def test_loss_equals_that_of_the_concatenated_rows(device, dtype, loss_fn, lengths, poison):
    pair = [poisoned_batch(lengths, (2,), poison, dtype=dtype, device=device) for _ in range(2)]
    expected = loss_fn(*(torch.cat(rows_of(data, lengths)) for data in pair))
    assert_same_values_and_gradients(masked_loss(loss_fn, *pair, lengths), expected, pair)


def test_nan_targets_leave_the_loss_and_its_gradient_finite():
    predictions = torch.zeros(2, 2, requires_grad=True)
    targets = torch.tensor([[1.0, 2.0], [3.0, torch.nan]])
    loss = masked_loss(F.mse_loss, predictions, targets, [2, 1])
    loss.backward()
    assert_close(loss, torch.tensor(14 / 3))
    assert_close(predictions.grad, torch.tensor([[-2, -4], [-6, 0]]) / 3)


def test_an_ignored_label_at_a_real_step_is_left_out_of_the_mean():
    scores = torch.randn(2, 3, 4, requires_grad=True)
    tags = torch.tensor([[1, -100, 0], [3, 99, 99]])
    expected = F.cross_entropy(scores[[0, 0, 1], [0, 2, 0]], torch.tensor([1, 0, 3]))
    found = masked_loss(F.cross_entropy, scores, tags, [3, 1])
    assert_same_values_and_gradients(found, expected, scores)


def test_the_mask_drops_real_tokens_but_never_adds_padding(device):
    targets = torch.tensor([[1.0, torch.nan, 3.0], [5.0, 9.0, 9.0]], device=device)
    loss = masked_loss(F.l1_loss, torch.zeros_like(targets), targets, [3, 1], mask=~targets.isnan())
    assert loss == 3


@pytest.mark.parametrize(("lengths", "mask"), [([0, 0], None), ([2, 1], torch.zeros(2, 2).bool())])
def test_no_tokens_give_a_zero_that_backpropagates(lengths, mask):
    predictions = torch.full((2, 2), torch.nan, requires_grad=True)
    loss = masked_loss(F.mse_loss, predictions, torch.ones(2, 2), lengths, mask=mask)
    loss.backward()
    assert loss == 0
    assert_close(predictions.grad, torch.zeros(2, 2))


CLASS_LOSSES = [
    lambda weight: nn.CrossEntropyLoss(weight, ignore_index=2),
    lambda weight: nn.CrossEntropyLoss(weight, ignore_index=2, label_smoothing=0.1),
    lambda weight: partial(F.nll_loss, weight=weight, ignore_index=2),
    lambda weight: lambda x, y: 3 * F.cross_entropy(x, target=y, weight=weight, ignore_index=2),
]


@pytest.mark.parametrize("make", CLASS_LOSSES)
@pytest.mark.parametrize("tags", [[0, 0, 0], [2, 2, 2], [0, 2, 0]])
def test_labels_that_all_weigh_nothing_give_zero_and_no_gradient(device, make, tags):
    scores = torch.randn(2, 2, 4).to(device).requires_grad_()
    loss_fn = make(torch.tensor([0.0, 1, 2, 3], device=device))
    loss = masked_loss(loss_fn, scores, torch.tensor([*tags, 1], device=device).view(2, 2), [2, 1])
    assert loss == 0
    assert_close(torch.autograd.grad(loss, scores)[0], torch.zeros_like(scores))


@pytest.mark.parametrize("make", CLASS_LOSSES)
def test_class_weights_are_otherwise_torchs(device, make):
    scores = torch.randn(2, 3, 4).to(device).requires_grad_()
    tags = torch.tensor([[0, 2, 3], [1, 9, 9]], device=device)
    loss_fn = make(torch.tensor([0.0, 1, 2, 3], device=device))
    expected = loss_fn(scores.flatten(0, 1)[:4], tags.flatten()[:4])
    assert_same_values_and_gradients(masked_loss(loss_fn, scores, tags, [3, 1]), expected, scores)


def test_a_nan_that_has_another_cause_is_not_hidden():
    scores, tags = torch.full((1, 2, 3), -1.0), torch.ones(1, 2).long()
    assert masked_loss(lambda x, y: F.nll_loss(x.log(), y), scores, tags, [2]).isnan()


def test_with_no_tokens_a_loss_for_each_is_empty_and_any_other_is_zero():
    data = torch.ones(2, 3, 4)
    assert masked_loss(nn.MSELoss(reduction="none"), data, data, [0, 0]).shape == (0, 4)
    assert masked_loss(lambda x, y: (x - y).max(), data, data, [0, 0]) == 0


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: masked_mean(x.long(), [1, 1]), TypeError, "floating point"),
        (lambda x: masked_softmax(x.long(), [1, 1]), TypeError, "floating point"),
        (lambda x: masked_softmax(x, [1, 1], dim=-2), ValueError, "batch axis"),
        (lambda x: masked_softmax(x, [1, 1], dim=2), ValueError, "dim is 2"),
        (lambda x: masked_loss(F.mse_loss, x[..., None], x, [1, 1]), ValueError, "broadcast"),
        (lambda x: masked_loss(nn.L1Loss(), x.diag_embed(), x, [2, 1]), ValueError, "broadcast"),
        (lambda x: masked_loss(F.cross_entropy, x, x, [2, 1]), ValueError, "two classes"),
        (lambda x: masked_loss(F.nll_loss, *[x[..., None]] * 2, [2, 1]), ValueError, "two classes"),
        (lambda x: masked_loss(nn.MSELoss, x, x, [2, 1]), TypeError, r"MSELoss\(\)"),
        (lambda x: masked_softmax(x[..., None], [2, 1]), ValueError, "another than dim=-1"),
        (lambda x: masked_loss(F.mse_loss, x[:, :2], x, [1, 1]), ValueError, "total_length"),
        (lambda x: masked_loss(F.mse_loss, x, x, [1, 1], mask=x), TypeError, "bool"),
        (lambda x: masked_loss(F.mse_loss, x, x, [1, 1], mask=x.T > 0), ValueError, r"\(2, 3\)"),
    ],
)
def test_misuse_is_explained(call, error, message):
    with pytest.raises(error, match=message):
        call(torch.ones(2, 3))
