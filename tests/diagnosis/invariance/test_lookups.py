"""On a GPU an index out of range kills the process, so the checker must never cause one."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tests.diagnosis.invariance.parts import (
    VOCABULARY,
    D,
    H,
    Net,
    floats,
    gru,
    ids,
    mean,
    over_time,
)
from varlen_tutorial import check_batch_invariance as check
from varlen_tutorial import fast_rnn, reverse_rows
from varlen_tutorial.diagnosis.invariance.running.lookups import Lookups

LOOKUPS = {
    "embedding": lambda table, i: F.embedding(i, table.T),
    "embedding_bag": lambda table, i: F.embedding_bag(i[None], table.T),
    "index": lambda table, i: table[:, i],
    "index after a mask": lambda table, i: table[None][torch.eye(1, 3).bool(), i],
    "assignment": lambda table, i: table.__setitem__((0, i), 1.0),
    "index_select": lambda table, i: table.index_select(-1, i),
    "index_add": lambda table, i: table.index_add(1, i, table[:, :1]),
    "index_fill": lambda table, i: table.index_fill(1, i, 0),
    "gather": lambda table, i: table.gather(1, i[None]),
    "scatter_add": lambda table, i: table.scatter_add_(1, i[None], table.clone()),
    "take": lambda table, i: table[0].take(i),
}


@pytest.mark.parametrize("name", LOOKUPS)
@pytest.mark.parametrize("index", [-6, -5, -1, 0, 4, 5])
def test_the_guard_refuses_just_what_torch_refuses(name, index):
    arguments = torch.randn(3, 5), torch.tensor([index])
    try:
        LOOKUPS[name](*arguments)
    except (IndexError, RuntimeError):
        with Lookups(), pytest.raises(IndexError, match="out of range for 5 entries"):
            LOOKUPS[name](*arguments)
    else:
        with Lookups():
            LOOKUPS[name](*arguments)


@pytest.mark.parametrize(("size", "first"), [(8, 0), (11, 0), (11, 2)])
@pytest.mark.parametrize("as_buffer", [False, True])
def test_no_batch_is_wider_than_the_table_of_positions(size, first, as_buffer, device):
    widths = []

    def run(m, x, n):
        widths.append(x.shape[1])
        steps = torch.arange(x.shape[1], device=x.device) + first
        x = m.embed(x) + (m.positions.weight[steps] if as_buffer else m.positions(steps))
        return mean(over_time(m.conv, x), n - 4)

    layers = {"embed": nn.Embedding(VOCABULARY, D), "positions": nn.Embedding(size, D)}
    assert check(Net(run, conv=nn.Conv1d(D, H, 5), **layers).to(device), ids(8, 6)).ok
    assert max(widths) == size - first


def test_indices_into_the_batch_itself_set_no_limit():
    model = Net(lambda m, x, n: fast_rnn(m.rnn, reverse_rows(x, n), n), rnn=gru())
    assert check(model, floats()).most_steps == 128


def test_indices_made_from_our_own_padding_and_short_rows_do_no_harm(device):
    def run(m, x, n):
        last_but_one = (n.to(x.device) - 2)[:, None]
        return mean(m.embed(x[..., 0].abs().long()), n), x[..., 1].gather(1, last_but_one)

    assert check(Net(run, embed=nn.Embedding(5, D)).to(device), floats(7, 3, 5)).ok
