import numpy as np
import pytest
import torch
from hypothesis import given
from torch.testing import assert_close

from tests.batches import any_lengths, assert_same_values_and_gradients, feature_shapes
from varlen_tutorial import masked_mean
from varlen_tutorial.sequences.concatenating import concatenate


@given(any_lengths, feature_shapes)
def test_offsets_positions_and_split_describe_the_rows(device, lengths, features):
    rows = [torch.randn(n, *features).to(device).requires_grad_() for n in lengths]
    batch = concatenate(rows)
    assert_same_values_and_gradients(batch.data, torch.cat(rows), rows)
    assert_close(batch.lengths, torch.tensor(lengths))
    starts = [sum(lengths[:row]) for row in range(len(lengths) + 1)]
    assert_close(batch.offsets, torch.tensor(starts, dtype=torch.int32).to(device))
    assert_close(batch.positions, torch.cat([torch.arange(n) for n in lengths]).to(device))
    assert_close(batch.split(batch.data[..., None] * 2), [row[..., None] * 2 for row in rows])


def test_it_takes_what_pad_takes():
    batch = concatenate(iter([np.array([4, 0]), [], (7,), torch.tensor([1])]))
    assert_close(batch.data, torch.tensor([4, 0, 7, 1]))
    assert concatenate([[1], [2]], dtype=torch.float16).data.dtype == torch.float16
    with pytest.raises(TypeError, match=r"sequences\[1\] has dtype"):
        concatenate([torch.tensor([1]), torch.tensor([0.5])])
    with pytest.raises(ValueError, match="empty"):
        concatenate([])


def test_the_lengths_stay_on_the_cpu_and_the_rest_follows_the_data():
    batch = concatenate([[4, 0], [7]]).to("meta", torch.float32)
    assert (batch.data.dtype, batch.lengths.tolist()) == (torch.float32, [2, 1])
    assert all(x.is_meta for x in (batch.offsets, batch.positions, *batch.split(batch.data)))


def test_it_cannot_be_taken_for_a_padded_batch():
    with pytest.raises(TypeError):
        masked_mean(*concatenate([torch.ones(1, 3), torch.ones(1, 3)]))


@pytest.mark.parametrize("values", [torch.zeros(1, 3, 2), torch.zeros(4), torch.tensor(3)])
def test_split_refuses_other_tokens(values):
    with pytest.raises(ValueError, match="must hold the 3 tokens"):
        concatenate([[4, 0], [7]]).split(values)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
def test_a_trace_follows_new_lengths():
    def numbered(first, second):
        batch = concatenate([first, second])
        return tuple(batch.split(batch.data + batch.positions))

    traced = torch.jit.trace(numbered, (torch.zeros(2), torch.zeros(3)))
    assert_close(traced(torch.zeros(4), torch.zeros(1)), (torch.arange(4.0), torch.zeros(1)))
