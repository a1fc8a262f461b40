import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.batches import (
    any_lengths,
    assert_same_values_and_gradients,
    feature_shapes,
    packable_lengths,
    poisoned_batch,
)
from varlen_tutorial import pad, restore_order, reverse_rows, sort_by_length


@given(packable_lengths)
def test_the_sort_is_stable_and_restore_undoes_it(lengths):
    rows = list(range(len(lengths)))
    order, restore = sort_by_length(lengths)
    assert order.tolist() == sorted(rows, key=lambda row: -lengths[row])
    assert order[restore].tolist() == rows


@given(st.permutations(range(5)), st.sampled_from([0, 1, -1]))
def test_restore_order_undoes_any_permutation(device, order, dim):
    values = torch.randn(5, 5, 5).to(device).requires_grad_()
    shuffled = values.index_select(dim, torch.tensor(order, device=device))
    assert_same_values_and_gradients(restore_order(shuffled, order, dim=dim), values * 1, values)
    assert restore_order(["abcde"[index] for index in order], order) == list("abcde")


@pytest.mark.parametrize(
    ("values", "order", "dim", "error", "message"),
    [
        (torch.ones(3), [0, 0, 2], 0, ValueError, "1 is missing"),
        (torch.ones(3), [0, 1, -1], 0, ValueError, "2 is missing"),
        (torch.ones(3), [0.0, 1.0, 2.0], 0, TypeError, r"order\[0\]"),
        (torch.ones(1, 3), [2, 0, 1], 0, ValueError, "1 for h_n"),
        (torch.ones(3), [2, 0, 1], 1, ValueError, "dim is 1"),
        ((torch.ones(1, 2),) * 2, [1, 0], 1, ValueError, "one at a time"),
        (pad([[1], [2]]), [1, 0], 0, TypeError, "not a Padded"),
    ],
)
def test_restore_order_refuses_what_would_lose_rows(values, order, dim, error, message):
    with pytest.raises(error, match=message):
        restore_order(values, order, dim=dim)


@given(any_lengths, feature_shapes)
def test_reverse_rows_flips_the_tokens_and_not_the_padding(device, lengths, features):
    data = poisoned_batch(lengths, features, device=device)
    rows = [torch.cat([row[:n].flip(0), row[n:]]) for row, n in zip(data, lengths, strict=True)]
    found = reverse_rows(data, lengths)
    assert_same_values_and_gradients(found, torch.stack(rows), data, equal_nan=True)
