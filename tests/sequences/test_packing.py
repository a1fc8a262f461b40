import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pack_sequence, pad_packed_sequence
from torch.testing import assert_close

from tests.batches import (
    assert_same_values_and_gradients,
    feature_shapes,
    packable_lengths,
    poisoned_batch,
)
from varlen_tutorial import map_packed, pack, pad, unpack


@given(packable_lengths, feature_shapes)
def test_pack_matches_torch_field_for_field(device, lengths, features):
    data = poisoned_batch(lengths, features, device=device)
    expected = pack_padded_sequence(data, lengths, batch_first=True, enforce_sorted=False)
    packed = pack(data, lengths)
    assert_close(packed[1:], expected[1:])
    assert_same_values_and_gradients(packed.data, expected.data, data)


def test_rows_of_equal_length_land_where_torch_puts_them():
    # Up to 32 rows, depending on the system, torch's sort happens to be stable.
    lengths = torch.randint(1, 4, (100,))
    data = torch.randn(100, 3)
    expected = pack_padded_sequence(data, lengths, batch_first=True, enforce_sorted=False)
    assert_close(pack(data, lengths), expected)


@given(packable_lengths, feature_shapes, st.booleans(), st.sampled_from([None, 9]))
def test_unpack_matches_torch(device, lengths, features, presorted, width):
    lengths = sorted(lengths, reverse=True) if presorted else lengths
    data = poisoned_batch(lengths, features, device=device)
    packed = pack_padded_sequence(data, lengths, batch_first=True, enforce_sorted=presorted)
    expected, expected_lengths = pad_packed_sequence(packed, True, -3.0, width)
    found = unpack(packed, padding_value=-3, total_length=width)
    assert_close(found.lengths, expected_lengths)
    assert_same_values_and_gradients(found.data, expected, data)


def test_map_packed_equals_the_layer_on_each_row(device):
    rows = [torch.randn(n, 2).to(device) for n in (2, 1, 4)]
    linear = nn.Linear(2, 5).to(device)
    found = unpack(map_packed(linear, pack(*pad(rows)))).data
    expected = pad([linear(row) for row in rows]).data
    assert_same_values_and_gradients(found, expected, list(linear.parameters()))


def test_the_round_trip_can_be_differentiated_twice():
    data = torch.randn(3, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(lambda x: unpack(pack(x, [2, 1, 3])).data ** 2, data)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda _: pack(torch.ones(2, 3), [2, 0]), ValueError, r"lengths\[1\] is 0"),
        (lambda _: pack(torch.ones(0, 3), []), ValueError, "no rows"),
        (lambda _: unpack(torch.ones(2, 3)), TypeError, "must be a PackedSequence"),
        (lambda packed: unpack(packed, total_length=2), ValueError, "row 0 has 3 steps"),
        (lambda packed: unpack(packed._replace(data=packed.data[1:])), ValueError, "add up to 4"),
        (lambda packed: map_packed(lambda x: x.mean(0), packed), ValueError, "each of the 4"),
        (lambda packed: map_packed(nn.GRU(2, 2), packed), TypeError, "not a per-token"),
    ],
)
def test_misuse_is_explained(call, error, message):
    with pytest.raises(error, match=message):
        call(pack_sequence([torch.ones(3, 2), torch.ones(1, 2)]))
