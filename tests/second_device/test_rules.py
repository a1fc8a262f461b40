"""The second device refuses what CUDA refuses, and so catches a mistake in a helper."""

import operator

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence
from torch.testing import assert_close

from tests.second_device.operations import DeviceSideAssert
from varlen_tutorial import masked_mean
from varlen_tutorial.sequences import lengths

MISTAKES = {
    "a mask on the CPU": lambda x, rnn: x.masked_fill(torch.ones(x.shape, dtype=torch.bool), 0),
    "dividing by CPU lengths": lambda x, rnn: x / torch.tensor([1, 2, 3]),
    "an index on the CPU": lambda x, rnn: x.index_select(0, torch.tensor([1, 0])),
    "CPU data at a device's index": lambda x, rnn: x.cpu()[x.argmax(0)[0] * 0],
    "lengths on the device": lambda x, rnn: pack_padded_sequence(x, torch.ones(4).long().to(x)),
    "a state on the CPU": lambda x, rnn: rnn(x, torch.zeros(1, 4, 5)),
    "a strided state": lambda x, rnn: rnn(x, x.new_zeros(1, 5, 4).mT),
    "backward in eval mode": lambda x, rnn: rnn.eval()(x)[0].sum().backward(),
    "the CPU's generator": lambda x, rnn: x.normal_(generator=torch.Generator()),
    "straight to NumPy": lambda x, rnn: x.numpy(),
}


@pytest.mark.parametrize("mistake", MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_that_the_cpu_accepts_is_refused(mistake, device):
    data = torch.randn(2, 4, 3)
    mistake(data, nn.GRU(3, 5))
    with pytest.raises((RuntimeError, TypeError), match=r"device|contiguous|training mode|CPU"):
        mistake(data.to(device), nn.GRU(3, 5).to(device))


@pytest.mark.parametrize("name", ["mod", "truediv", "floordiv", "pow", "and_", "lshift", "lt"])
def test_an_operator_takes_a_plain_number_on_either_side(name, device):
    apply, values = getattr(operator, name), torch.tensor([5, 2, 7])
    assert_close(apply(values.to(device), 3).cpu(), apply(values, 3))
    assert_close(apply(3, values.to(device)).cpu(), apply(3, values))


def test_a_bad_index_cannot_be_caught_as_an_ordinary_error(device):
    with pytest.raises(DeviceSideAssert):
        nn.Embedding(4, 2).to(device)(torch.tensor([4]).to(device))


def test_the_same_seed_draws_other_numbers(device):
    on_device = torch.rand(5, device=device)
    torch.manual_seed(0)
    assert not torch.equal(on_device.cpu(), torch.rand(5))


def test_a_helper_that_leaves_its_lengths_on_the_cpu_fails(device, monkeypatch):
    data = torch.randn(2, 4, 3)
    expected = torch.stack([data[0, :3].mean(0), data[1, :1].mean(0)])
    assert_close(masked_mean(data.to(device), [3, 1]).cpu(), expected)

    monkeypatch.setattr(lengths, "send", lambda indices, device: indices)
    assert_close(masked_mean(data, [3, 1]), expected)
    with pytest.raises(RuntimeError, match="same device"):
        masked_mean(data.to(device), [3, 1])
