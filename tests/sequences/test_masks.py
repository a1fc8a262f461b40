"""A mask in the place of lengths: on either side or with holes, against each row alone."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.testing import assert_close

import varlen_tutorial as vt
from tests.batches import any_lengths, assert_same_values_and_gradients, feature_shapes, poisons
from tests.sequences.test_lengths import HELPERS, each_helper

any_mask = st.integers(1, 6).flatmap(
    lambda width: st.lists(
        st.lists(st.integers(0, 1), min_size=width, max_size=width), min_size=1, max_size=5
    )
)
RIGHT = [[1, 1, 0, 0], [1, 1, 1, 1], [1, 0, 0, 0]]


def masked_batch(mask, features, poison, device):
    """Data with `poison` at the mask's zeros, an integer mask, and the rows alone."""
    real = torch.tensor(mask).bool()
    data = torch.randn(*real.shape, *features, dtype=torch.float64)
    data[~real] = poison
    data = data.to(device).requires_grad_()
    rows = [row[keep] for row, keep in zip(data, real, strict=True)]
    return data, real.to(device, torch.int64), rows


def put_back(rows, mask, into):
    return into.index_put((mask.bool(),), torch.cat(rows))


@given(any_mask, feature_shapes, poisons)
def test_every_helper_equals_each_row_alone(device, mask, features, poison):
    data, mask, rows = masked_batch(mask, features, poison, device)
    check = partial(assert_same_values_and_gradients, inputs=data, equal_nan=True)
    zeros = torch.zeros_like(data)

    assert [len(row) for row in vt.unpad(data, mask)] == [len(row) for row in rows]
    check(torch.cat(vt.unpad(data, mask)), torch.cat(rows))
    check(vt.fill_padding(data, mask, 7), put_back(rows, mask, zeros + 7))
    check(vt.reverse_rows(data, mask), put_back([row.flip(0) for row in rows], mask, data))
    for pool, alone in [(vt.masked_mean, torch.mean), (vt.masked_max, torch.amax)]:
        check(pool(data, mask), torch.stack([alone(r, 0) if len(r) else r.sum(0) for r in rows]))
    weights = put_back([row.softmax(0) for row in rows], mask, zeros)
    check(vt.masked_softmax(data, mask, dim=1), weights)
    check(vt.masked_softmax(data.movedim(1, -1), mask).movedim(-1, 1), weights)
    tokens = torch.cat(rows)
    loss = F.mse_loss(tokens, 3 * tokens) if len(tokens) else tokens.sum()
    check(vt.masked_loss(F.mse_loss, data, 3 * data, mask), loss)


@given(any_mask)
def test_helpers_with_no_data_take_a_mask(device, mask):
    counted = [[sum(row[:step]) if real else 0 for step, real in enumerate(row)] for row in mask]
    on_device = torch.tensor(mask, device=device)
    assert_close(vt.position_ids(on_device), torch.tensor(counted, device=device))
    assert_close(vt.length_mask(on_device, len(mask[0])), on_device == 1)
    order = sorted(range(len(mask)), key=lambda row: -sum(mask[row]))
    assert_close(vt.sort_by_length(on_device).order, torch.tensor(order))


def test_position_ids_from_lengths():
    assert vt.position_ids([2, 0, 3]).tolist() == [[0, 1, 0], [0, 0, 0], [0, 1, 2]]
    assert vt.position_ids([2], 4).tolist() == [[0, 1, 0, 0]]


def test_a_mask_keeps_its_width_and_is_not_shared():
    mask = torch.tensor(RIGHT).bool()
    vt.length_mask(mask).zero_()
    assert mask.tolist() == RIGHT
    with pytest.raises(ValueError, match="its own width"):
        vt.position_ids(mask, 5)
    with pytest.raises(ValueError, match=r"holds 2 in row 0.*reshape"):
        vt.length_mask([[2], [4]])


@each_helper
def test_a_mask_may_come_in_any_form(helper, device):
    data = torch.randn(3, 4, 2).to(device)
    expected = helper(data, [2, 4, 1])
    for mask in [
        RIGHT,
        np.array(RIGHT, dtype=bool),
        np.array(RIGHT[::-1], dtype=np.uint16)[::-1],
        list(np.array(RIGHT)),
        list(torch.tensor(RIGHT)),
        torch.tensor(RIGHT).T.contiguous().T,
        torch.tensor(RIGHT, dtype=torch.bool, device=device),
        torch.tensor(RIGHT, dtype=torch.uint8, device=device),
    ]:
        assert torch.equal(helper(data, mask), expected)


@each_helper
@pytest.mark.parametrize(
    ("mask", "error", "message"),
    [
        (torch.tensor(RIGHT).float(), TypeError, r"mask\.bool\(\).*mask == 0"),
        (torch.tensor(RIGHT).T, ValueError, r"= \(3, 4\), but has shape \(4, 3\)"),
        (torch.tensor(RIGHT)[:1].bool(), ValueError, r"shape \(1, 4\)"),
        (torch.tensor(RIGHT)[:, None], ValueError, "no axis for heads"),
        (torch.ones(3, 1, dtype=torch.long), ValueError, r"column.*reshape\(-1\)"),
        ([[2, 4, 1]], ValueError, r"reshape\(-1\)"),
        ([[1, 1, 0, 0], [1, 7, 1, 1], [1, 0, 0, 0]], ValueError, "holds 7 in row 1"),
        (-torch.tensor(RIGHT), ValueError, "holds -1 in row 0"),
        ([[1, 1], [1, 1, 1, 1], [1]], ValueError, "padding=True"),
    ],
)
def test_a_bad_mask_is_named(helper, mask, error, message):
    with pytest.raises(error, match=message):
        helper(torch.ones(3, 4, 2), mask)


@pytest.mark.parametrize("row", [[0, 0, 1, 1], [1, 0, 1, 0]])
@pytest.mark.parametrize("run", [vt.run_rnn, vt.fast_rnn, lambda _, *batch: vt.pack(*batch)])
def test_packing_refuses_late_steps_and_its_advice_works(run, row):
    gru, data, mask = nn.GRU(2, 5), torch.randn(3, 4, 2), torch.tensor([RIGHT[0], row, row])
    with pytest.raises(ValueError, match=r"Row 1 .*pad\(unpad\(data, mask\)\)"):
        run(gru, data, mask)
    _, h_n = vt.run_rnn(gru, *vt.pad(vt.unpad(data, mask)))
    assert_close(h_n[:, 1], gru(data[1, mask[1] == 1])[1])


def test_fast_rnn_takes_a_mask_with_an_empty_row():
    gru, data, lengths = nn.GRU(2, 5, bidirectional=True), torch.randn(3, 14, 2), [9, 0, 12]
    found = vt.fast_rnn(gru, data, vt.length_mask(lengths, 14).long())
    assert_close(found, vt.run_rnn(gru, data, lengths))


@pytest.mark.parametrize("name", ["fill_padding", "masked_mean", "masked_max", "masked_softmax"])
def test_masking_never_reads_a_bool_mask_back(name):
    mask = torch.ones(3, 4, dtype=torch.bool, device="meta")
    assert HELPERS[name](torch.ones(3, 4, 2, device="meta"), mask).is_meta


@given(any_lengths, feature_shapes)
def test_pad_left_matches_torch(device, lengths, features):
    rows = [torch.randn(n, *features).to(device).requires_grad_() for n in lengths]
    data, mask = vt.pad_left(rows, padding_value=-2.5)
    expected = pad_sequence([row.flip(0) for row in rows], True, -2.5).flip(1)
    assert_same_values_and_gradients(data, expected, rows)
    real = [[step >= max(lengths) - n for step in range(max(lengths))] for n in lengths]
    assert_close(mask, torch.tensor(real, dtype=torch.bool, device=device))


def test_a_left_padded_batch_goes_straight_into_the_helpers(device):
    batch = vt.pad_left([[4, 6], []], total_length=4, dtype=torch.float64).to(device, torch.float32)
    assert batch.data.tolist() == [[0, 0, 4, 6], [0, 0, 0, 0]]
    assert (batch.mask.dtype, batch.mask.device) == (torch.bool, batch.data.device)
    assert vt.masked_mean(*batch).tolist() == [5, 0]


@pytest.mark.parametrize(
    ("loss_fn", "ignored"),
    [
        (F.cross_entropy, -100),
        (F.nll_loss, -100),
        (lambda scores, labels: F.cross_entropy(scores, labels), -100),
        (nn.CrossEntropyLoss(ignore_index=0), 0),
        (nn.CrossEntropyLoss(torch.ones(4), label_smoothing=0.1), -100),
        (partial(F.cross_entropy, ignore_index=-1, label_smoothing=0.1), -1),
    ],
)
def test_a_loss_that_ignores_every_label_is_a_zero_that_backpropagates(loss_fn, ignored):
    scores = torch.randn(2, 3, 4, requires_grad=True)
    labels = torch.tensor([[2, ignored, ignored], [ignored] * 3])
    loss = vt.masked_loss(loss_fn, scores, labels, [[0, 1, 1], [1, 1, 1]])
    loss.backward()
    assert loss == 0
    assert_close(scores.grad, torch.zeros(2, 3, 4))


def test_only_the_nan_of_an_empty_mean_becomes_zero():
    labels, nans = torch.tensor([[-100, -100]]), torch.full((1, 2, 4), torch.nan)
    assert vt.masked_loss(F.l1_loss, torch.zeros(1, 2), labels, [2]) == 100
    assert vt.masked_loss(F.l1_loss, nans[..., 0], labels.float(), [2]).isnan()
    assert vt.masked_loss(F.cross_entropy, nans, torch.tensor([[-100, 1]]), [2]).isnan()
    each = vt.masked_loss(nn.CrossEntropyLoss(reduction="none"), torch.ones(1, 2, 4), labels, [2])
    assert each.tolist() == [0, 0]
