import numpy as np
import pytest
import torch
from hypothesis import given
from torch import nn

import varlen_tutorial as vt
from tests.batches import any_lengths

# Every helper that takes (data, lengths), for data of shape (B, T, 2).
HELPERS = {
    "unpad": lambda data, lengths: torch.cat(vt.unpad(data, lengths)),
    "fill_padding": vt.fill_padding,
    "reverse_rows": vt.reverse_rows,
    "pack": lambda data, lengths: vt.unpack(vt.pack(data, lengths)).data,
    "masked_mean": vt.masked_mean,
    "masked_max": vt.masked_max,
    "masked_softmax": lambda data, lengths: vt.masked_softmax(data, lengths, dim=1),
    "masked_loss": lambda data, lengths: vt.masked_loss(nn.L1Loss(), data, data * 2, lengths),
    "run_rnn": lambda data, lengths: vt.run_rnn(seeded_gru(data.device), data, lengths)[0],
}
each_helper = pytest.mark.parametrize("helper", HELPERS.values(), ids=HELPERS)


def seeded_gru(device):
    torch.manual_seed(1)
    return nn.GRU(2, 5).to(device)


@given(any_lengths)
def test_mask_marks_the_first_steps_of_each_row(lengths):
    expected = [[step < length for step in range(9)] for length in lengths]
    assert vt.length_mask(lengths, 9).tolist() == expected
    assert vt.length_mask(lengths).shape == (len(lengths), max(lengths))


def test_mask_is_on_the_device_of_the_lengths_unless_told(device):
    lengths = torch.tensor([2, 1], device=device)
    assert vt.length_mask(lengths).device == lengths.device
    assert vt.length_mask(lengths, device="meta").is_meta


@pytest.mark.parametrize(
    ("width", "error", "message"),
    [(2, ValueError, "row 1 has 3"), (-1, ValueError, "0 or more"), (3.0, TypeError, "integer")],
)
def test_mask_refuses_a_bad_width(width, error, message):
    with pytest.raises(error, match=message):
        vt.length_mask([1, 3], width)


@each_helper
def test_lengths_may_come_in_any_integer_form(helper, device):
    data = torch.randn(3, 4, 2).to(device)
    expected = helper(data, [2, 4, 1])
    for lengths in [
        (2, 4, 1),
        np.array([2, 4, 1], dtype=np.uint16),
        np.array([1, 4, 2])[::-1],
        np.array([2, 4, 1], dtype=object),
        list(np.array([2, 4, 1])),
        list(torch.tensor([2, 4, 1])),
        torch.tensor([2, 4, 1], dtype=torch.uint8, device=device),
    ]:
        assert torch.equal(helper(data, lengths), expected)


@each_helper
@pytest.mark.parametrize(
    ("lengths", "error", "message"),
    [
        ([2, 3.9, 1], TypeError, r"lengths\[1\] must be one integer"),
        ([2, True, 1], TypeError, r"lengths\[1\]"),
        (torch.tensor([2.0, 4.0, 1.0]), TypeError, "float32"),
        (np.ones(3, dtype=bool), TypeError, "must hold integers"),
        (torch.ones(3, dtype=torch.bool), TypeError, "unsqueeze"),
        (np.ma.array([2, 4, 1], mask=[0, 1, 0]), TypeError, "masked entries"),
        (3, TypeError, "one integer per row"),
        (torch.tensor([[2], [4], [1]]), ValueError, r"shape \(3, 1\)"),
        (torch.ones(3, dtype=torch.long, device="meta"), ValueError, "meta"),
        ([2, -1, 1], ValueError, r"lengths\[1\] is -1"),
        ([2, 4], ValueError, "2 entries.*3 rows"),
        ([2, 4, 5], ValueError, r"lengths\[2\] is 5.*4 steps"),
    ],
)
def test_bad_lengths_are_named(helper, lengths, error, message):
    with pytest.raises(error, match=message):
        helper(torch.ones(3, 4, 2), lengths)


@each_helper
def test_arguments_are_left_alone_and_need_not_be_contiguous(helper):
    data, lengths = torch.randn(4, 3, 2).transpose(0, 1), torch.tensor([2, 4, 1])
    before = data.clone(memory_format=torch.contiguous_format)
    torch.testing.assert_close(helper(data, lengths), helper(before.clone(), [2, 4, 1]))
    assert torch.equal(data, before)
    assert lengths.tolist() == [2, 4, 1]


@each_helper
def test_no_helper_reads_the_data_to_find_its_indices(helper):
    result = helper(torch.ones(3, 4, 2, device="meta"), [2, 4, 1])
    assert result.is_meta
    assert result.shape == helper(torch.ones(3, 4, 2), [2, 4, 1]).shape


def test_a_batch_with_no_rows_gives_empty_results():
    data = torch.ones(0, 4, 2)
    assert vt.unpad(data, []) == []
    assert vt.length_mask([]).shape == (0, 0)
    assert HELPERS["masked_loss"](data, []) == 0
    assert HELPERS["run_rnn"](data, []).shape == (0, 4, 5)
    for name in ("fill_padding", "reverse_rows", "masked_softmax"):
        assert HELPERS[name](data, []).shape == (0, 4, 2)
    for name in ("masked_mean", "masked_max"):
        assert HELPERS[name](data, []).shape == (0, 2)


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        ([[1], [2]], TypeError, "it is a list"),
        (vt.pad([[1], [2]]), TypeError, "it is a Padded"),
        (torch.ones(2), ValueError, "unsqueeze"),
    ],
)
def test_data_must_be_a_padded_tensor(data, error, message):
    with pytest.raises(error, match=message):
        vt.unpad(data, [1, 1])
