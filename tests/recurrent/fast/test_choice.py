"""``fast_rnn`` as a caller sees it, with the thresholds as they ship."""

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from tests.recurrent.fast.comparing import (
    assert_all_close,
    assert_same,
    each_row_alone,
    make_case,
)
from varlen_tutorial import fast_rnn, run_rnn
from varlen_tutorial.recurrent.fast.choice import choose_route
from varlen_tutorial.recurrent.fast.frozen_gates import has_fused_kernel

needs_fused_kernel = pytest.mark.skipif(
    not has_fused_kernel(nn.LSTM(1, 1), torch.zeros(1)), reason="this CPU has no fused LSTM"
)


@pytest.mark.parametrize(
    ("cell", "lengths", "options", "route"),
    [
        pytest.param("lstm", [9, 200, 0, 20, 150], {}, "frozen gates", marks=needs_fused_kernel),
        pytest.param("lstm", [40], {}, "no padding", marks=needs_fused_kernel),
        ("lstm", [9, 60, 20], {"dtype": torch.float64}, "by hand"),
        ("lstm", [9, 14, 0, 3], {"bidirectional": True}, "by hand"),
        ("gru", [30], {}, "by hand"),
        ("relu", [9, 14, 3], {}, "by hand"),
        ("gru", [3, 3], {}, "no padding"),
        ("gru", [1, 3, 2], {}, "lean packing"),
        ("gru", [1, 3, 0], {}, "run_rnn"),
    ],
)
def test_each_route_is_reached_and_is_right(cell, lengths, options, route):
    case = make_case(cell, lengths, with_state=True, **options)
    assert choose_route(*case).route == route
    rnn, data, lengths, *state = case
    assert choose_route(rnn, data, lengths.tolist(), *state).route == route
    assert_same(fast_rnn, each_row_alone, *case)


def test_one_way_inference_keeps_to_torchs_loop():
    case = make_case("gru", [9, 14, 3])
    with torch.no_grad():
        assert choose_route(*case).route == "lean packing"
    case[0].requires_grad_(False)
    assert choose_route(*case).route == "by hand"  # the data still wants its gradient
    case[1].requires_grad_(False)
    assert choose_route(*case).route == "lean packing"


def test_the_fused_kernel_is_not_counted_on_when_it_is_switched_off(monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    assert choose_route(*make_case("lstm", [90, 100])).route == "by hand"


@pytest.mark.parametrize("lengths", [[], [0, 0]])
def test_a_batch_with_no_tokens(lengths):
    case = make_case("lstm", lengths, with_state=True)
    torch.testing.assert_close(fast_rnn(*case), run_rnn(*case))


def test_lengths_may_be_a_list_or_an_array():
    rnn, data, lengths, _ = make_case("gru", [9, 14, 3])
    for typed in (lengths.tolist(), lengths.numpy(), lengths.int()):
        torch.testing.assert_close(fast_rnn(rnn, data, typed), run_rnn(rnn, data, lengths))


@pytest.mark.parametrize(
    "change",
    [
        {"lengths": [9, 99, 3]},
        {"lengths": [9, 14]},
        {"lengths": [9.0, 14.0, 3.0]},
        {"data": torch.zeros(3, 16, 4)},
        {"data": torch.zeros(3, 16, 3, dtype=torch.float64)},
        {"state": torch.zeros(1, 4, 5)},
        {"rnn": nn.Linear(3, 5)},
    ],
)
def test_bad_arguments_get_the_same_error_as_from_run_rnn(change):
    case = dict(zip(["rnn", "data", "lengths", "state"], make_case("gru", [9, 14, 3]), strict=True))
    messages = []
    for run in (fast_rnn, run_rnn):
        with pytest.raises((TypeError, ValueError)) as caught:
            run(**case | change)
        messages.append(repr(caught.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize(("cell", "lengths"), [("gru", [9, 14, 3]), ("lstm", [50, 40])])
class TestInATrainingLoop:
    def test_new_weights_are_seen_at_once(self, cell, lengths):
        rnn, data, lengths, state = make_case(cell, lengths)
        fast_rnn(rnn, data, lengths)[0].sum().backward()
        torch.optim.SGD(rnn.parameters(), lr=0.01).step()
        rnn.weight_hh_l0 = nn.Parameter(rnn.weight_hh_l0.detach() / 2)
        assert_same(fast_rnn, each_row_alone, rnn, data, lengths, state)

    def test_checkpointing(self, cell, lengths):
        def checkpointed(*case):
            return checkpoint(fast_rnn, *case, use_reentrant=False)

        assert_same(checkpointed, each_row_alone, *make_case(cell, lengths))

    def test_two_calls_share_one_backward_pass(self, cell, lengths):
        rnn, data, lengths, _ = make_case(cell, lengths)
        results = []
        for run in (fast_rnn, each_row_alone):
            output, _ = run(rnn, data, lengths, run(rnn, data, lengths)[1])
            results.append(torch.autograd.grad(output.sum(), list(rnn.parameters())))
        assert_all_close(*results)


@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_a_batch_large_enough_for_several_pieces(cell):
    lengths = [*[130] * 40, *range(1, 400, 40)]
    assert_same(fast_rnn, run_rnn, *make_case(cell, lengths, bidirectional=True), tolerance=1e-4)
