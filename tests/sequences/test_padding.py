import numpy as np
import pytest
import torch
from hypothesis import given
from torch.nn.utils.rnn import pad_sequence
from torch.testing import assert_close
from torch.utils.data import DataLoader

from tests.batches import (
    any_lengths,
    assert_same_values_and_gradients,
    feature_shapes,
    poisoned_batch,
    poisons,
    rows_of,
)
from varlen_tutorial import Padded, fill_padding, pad, pad_left, unpad


@given(any_lengths, feature_shapes)
def test_pad_matches_torch(device, lengths, features):
    rows = [torch.randn(n, *features).to(device).requires_grad_() for n in lengths]
    data, found = pad(rows, padding_value=-2.5)
    assert_close(found, torch.tensor(lengths))
    assert_same_values_and_gradients(data, pad_sequence(rows, True, -2.5), rows)


@given(any_lengths, feature_shapes, poisons)
def test_unpad_and_fill_padding_match_slicing(device, lengths, features, poison):
    data = poisoned_batch(lengths, features, poison, device=device)
    rows = rows_of(data, lengths)
    assert [len(row) for row in unpad(data, lengths)] == lengths
    assert_same_values_and_gradients(torch.cat(unpad(data, lengths)), torch.cat(rows), data)
    expected = pad_sequence([*rows, data[0]], True, 7.0)[:-1]
    assert_same_values_and_gradients(fill_padding(data, lengths, 7), expected, data)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([[1, 0], [3]], torch.tensor([[1, 0], [3, 0]])),
        ([[1, 2], [2.5]], torch.tensor([[1, 2], [2.5, 0]])),
        ([[True], []], torch.tensor([[True], [False]])),
        ([(1, 2), range(1)], torch.tensor([[1, 2], [0, 0]])),
        ([[], []], torch.zeros(2, 0, dtype=torch.int64)),
        ([[], [[1.0, 2.0]]], torch.tensor([[[0.0, 0.0]], [[1.0, 2.0]]])),
        ([[], torch.ones(0, 3)], torch.ones(2, 0, 3)),
        ([torch.tensor([]), torch.tensor([4])], torch.tensor([[0], [4]])),
        ([torch.tensor([]), [4]], torch.tensor([[0], [4]])),
        ([[0.1], np.array([0.2])], torch.tensor([[0.1], [0.2]], dtype=torch.float64)),
        ([np.array([1, 2])[::-1], torch.tensor([3])], torch.tensor([[2, 1], [3, 0]])),
        ([[torch.ones(1)] * 2, [np.ones(1, "f")]], torch.tensor([[[1.0], [1]], [[1], [0]]])),
        ([[2**62 + 1], []], torch.tensor([[2**62 + 1], [0]])),
    ],
)
def test_rows_as_people_have_them(rows, expected):
    assert_close(pad(iter(rows)).data, expected, rtol=0, atol=0)


def test_dtype_converts_every_row_without_a_detour_through_float32():
    data, _ = pad([[0.1], torch.tensor([2, 3])], dtype=torch.float64, total_length=3)
    assert data.tolist() == [[0.1, 0, 0], [2, 3, 0]]


@pytest.mark.parametrize(
    ("rows", "error", "message"),
    [
        ([], ValueError, "empty"),
        ("abc", TypeError, "list of rows"),
        ([1, 2], ValueError, r"in a list: \[row\]"),
        ([[1], "ab"], TypeError, r"sequences\[1\] is text"),
        ([[1], ["a"]], ValueError, r"sequences\[1\] cannot become"),
        ([[1], None], ValueError, r"sequences\[1\] cannot become"),
        ([[[1], [2, 3]]], ValueError, "same shape"),
        ([([1, 2], [0, 1])], TypeError, "Collate"),
        ([{"ids": [1]}], TypeError, "Collate"),
        ([torch.tensor([1]), torch.tensor([2.7])], TypeError, r"sequences\[1\] has dtype"),
        ([torch.tensor([1]), [2.7]], TypeError, r"sequences\[1\] has dtype"),
        ([torch.ones(1), np.ones(1)], TypeError, "float64"),
        ([[torch.ones(1), torch.ones(1).double()]], ValueError, "differ in dtype"),
        ([torch.ones(1, dtype=torch.int8), [300]], ValueError, r"sequences\[1\]"),
        ([torch.ones(1, dtype=torch.uint8), [-1]], ValueError, r"sequences\[1\]"),
        ([torch.ones(1, dtype=torch.half), [1e9]], ValueError, r"sequences\[1\]"),
        ([torch.ones(2, 3), torch.ones(1, 1)], ValueError, r"sequences\[1\] has shape \(1, 1\)"),
        ([torch.ones(2, 3), torch.ones(0, 4)], ValueError, "first axis only"),
        ([torch.ones(1), torch.ones(1, device="meta")], ValueError, "one device"),
    ],
)
def test_rows_that_disagree_are_named(rows, error, message):
    with pytest.raises(error, match=message):
        pad(rows)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        (torch.int64, 0.5),
        (torch.int64, torch.nan),
        (torch.int64, -torch.inf),
        (torch.uint8, -1),
        (torch.bool, 2),
        (torch.float16, -1e9),
    ],
)
def test_a_pad_value_that_would_change_is_refused(dtype, value):
    row = torch.ones(1, dtype=dtype)
    with pytest.raises(ValueError, match="cannot hold"):
        pad([row], padding_value=value)
    with pytest.raises(ValueError, match="cannot hold"):
        fill_padding(row[None], [1], value)


@pytest.mark.parametrize("value", [-100, -100.0, np.int32(-100), torch.tensor(-100)])
def test_a_pad_value_may_be_any_kind_of_number(value):
    assert pad([[1], []], padding_value=value).data.tolist() == [[1], [-100]]


def test_total_length_never_truncates():
    with pytest.raises(ValueError, match="row 1 has 3 steps"):
        pad([[1], [1, 2, 3]], total_length=2)


def test_pad_is_a_collate_fn_and_leaves_the_dataset_alone():
    dataset = [[1, 2, 3], [4]]
    for _ in range(2):
        (batch,) = DataLoader(dataset, batch_size=2, collate_fn=pad)
        assert isinstance(batch, Padded)
        assert batch.data.tolist() == [[1, 2, 3], [4, 0, 0]]
    assert dataset == [[1, 2, 3], [4]]


@pytest.mark.parametrize("padder", [pad, pad_left])
@pytest.mark.parametrize(("longest", "width"), [(0, 0), (1, 8), (8, 8), (9, 16)])
def test_multiple_of_rounds_the_width_up(padder, longest, width):
    rows = [[7] * longest, []]
    assert_close(padder(rows, multiple_of=8), padder(rows, total_length=width))
    with pytest.raises(ValueError, match="only one"):
        padder(rows, multiple_of=8, total_length=16)
