"""Each route is forced in turn, so that none can pass by falling back."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.recurrent.fast.comparing import (
    CELLS,
    assert_all_close,
    assert_same,
    each_row_alone,
    leaves,
    make_case,
    values_and_gradients,
)
from varlen_tutorial import run_rnn
from varlen_tutorial.recurrent.fast import by_hand, frozen_gates
from varlen_tutorial.recurrent.fast.choice import ROUTES
from varlen_tutorial.recurrent.states import state_parts
from varlen_tutorial.teaching.speed.profiling import values_written

LENGTHS = [4, 11, 0, 1, 7, 4]
DEEP = {"num_layers": 2, "bidirectional": True}
OPTIONS = st.fixed_dictionaries(
    {
        "num_layers": st.integers(1, 3),
        "bidirectional": st.booleans(),
        "bias": st.booleans(),
        "batch_first": st.booleans(),
        "with_state": st.booleans(),
        "extra_width": st.integers(0, 2),
        "dtype": st.sampled_from([torch.float32, torch.float64]),
    }
)
each_loop = pytest.mark.parametrize(
    ("route", "cell"), [("frozen gates", "lstm"), *[("by hand", cell) for cell in CELLS]]
)


@pytest.fixture(autouse=True)
def _tiny_pieces(monkeypatch):
    """Make small batches cross several pieces, as large ones do."""
    monkeypatch.setattr(by_hand, "MOST_TOKENS", 9)
    monkeypatch.setattr(frozen_gates, "CALL_COST", 3)
    monkeypatch.setattr(frozen_gates, "MOST_PLACES", 20)


@each_loop
@given(lengths=st.lists(st.integers(0, 9), min_size=1, max_size=6).filter(any), options=OPTIONS)
def test_a_loop_matches_each_row_alone(route, cell, lengths, options):
    torch.manual_seed(0)
    assert_same(ROUTES[route], each_row_alone, *make_case(cell, lengths, **options))


@pytest.mark.parametrize(
    ("route", "lengths"), [("no padding", [4] * 2), ("lean packing", [2, 6, 4])]
)
@given(cell=st.sampled_from(list(CELLS)), options=OPTIONS)
def test_a_plain_call_matches_each_row_alone(route, lengths, cell, options):
    torch.manual_seed(0)
    assert_same(ROUTES[route], each_row_alone, *make_case(cell, lengths, **options))


@each_loop
@pytest.mark.parametrize("scale", [1e-12, 1e4, 1e12, 1e25])
def test_inputs_of_any_magnitude(route, cell, scale):
    rnn, data, lengths, _ = make_case(cell, LENGTHS, bias=False, bidirectional=True)
    # Some tokens stay ordinary, or every gate would be saturated and every gradient zero.
    data.detach()[:, ::2] *= scale
    data.detach()[:, 1::2] *= min(scale, 1)
    assert_same(ROUTES[route], run_rnn, rnn, data, lengths, None, tolerance=1e-3)


@pytest.mark.parametrize("route", ["frozen gates", "by hand"])
def test_huge_weights_and_states_do_not_thaw_a_finished_row(route):
    rnn, data, lengths, state = make_case("lstm", LENGTHS, with_state=True, bidirectional=True)
    with torch.no_grad():
        for tensor in [*rnn.parameters(), *state]:
            tensor *= 1e8
        (output, final), (right_output, right_final) = (
            run(rnn, data, lengths, state) for run in (ROUTES[route], run_rnn)
        )
    torch.testing.assert_close([output, *final], [right_output, *right_final])


@each_loop
def test_a_nan_token_spoils_only_its_own_row(route, cell):
    rnn, data, lengths, _ = make_case(cell, LENGTHS, **DEEP)
    clean, clean_state = ROUTES[route](rnn, data, lengths, None)
    data.detach()[0, 2] = torch.nan
    output, state = ROUTES[route](rnn, data, lengths, None)
    torch.testing.assert_close(output[1:], clean[1:])
    torch.testing.assert_close(state_parts(state)[-1][:, 1:], state_parts(clean_state)[-1][:, 1:])
    assert not output[0, 4:].any()


@each_loop
@pytest.mark.parametrize("poison", [torch.nan, torch.inf])
@pytest.mark.parametrize("where", ["data", "gradient"])
def test_a_poisoned_real_step_spoils_the_same_gradients_as_in_torch(route, cell, poison, where):
    rnn, data, lengths, _ = make_case(cell, LENGTHS, dtype=torch.float64, bidirectional=True)
    incoming = torch.randn(*data.shape[:2], 10, dtype=torch.float64)
    (data.detach() if where == "data" else incoming)[1, 5, 2] = poison
    results = []
    for run in (ROUTES[route], run_rnn):
        output, _ = run(rnn, data, lengths, None)
        results.append([output, *torch.autograd.grad(output, leaves(rnn, data, None), incoming)])
    torch.testing.assert_close(*results, equal_nan=True)


@each_loop
@pytest.mark.parametrize("bidirectional", [False, True])
def test_dropout_draws_the_same_mask_as_torch(route, cell, bidirectional):
    case = make_case(cell, [4, 11, 1, 7], num_layers=3, dropout=0.4, bidirectional=bidirectional)
    results = []
    for run in (ROUTES[route], run_rnn):
        torch.manual_seed(1)
        results.append(values_and_gradients(run, *case))
    assert_all_close(*results)
    case[0].eval()
    assert not torch.allclose(ROUTES[route](*case)[0], results[0][0])
    assert_same(ROUTES[route], each_row_alone, *case)


@each_loop
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("with_state", [True, False])
def test_a_gradient_penalty_has_the_right_gradients(route, cell, bias, with_state):
    rnn, data, lengths, state = make_case(cell, LENGTHS, with_state=with_state, bias=bias, **DEEP)
    results = []
    for run in (ROUTES[route], run_rnn):
        output, final = run(rnn, data, lengths, state)
        # A plain sum sends back a constant, which hides a backward pass that is not differentiable.
        loss = output.sum() + state_parts(final)[-1].square().sum()
        first = torch.autograd.grad(loss, leaves(rnn, data, state), create_graph=True)
        penalised = loss + sum(grad.square().sum() for grad in first)
        results.append([*first, *torch.autograd.grad(penalised, leaves(rnn, data, state))])
    assert_all_close(*results)


@each_loop
def test_a_retained_graph_gives_the_same_gradients_twice(route, cell):
    rnn, data, lengths, state = make_case(cell, LENGTHS, with_state=True, **DEEP)
    loss = ROUTES[route](rnn, data, lengths, state)[0].square().sum()
    first = torch.autograd.grad(loss, leaves(rnn, data, state), retain_graph=True)
    assert_all_close(torch.autograd.grad(loss, leaves(rnn, data, state)), first)


@each_loop
@pytest.mark.parametrize("lengths", [[2, 1], LENGTHS])
def test_gradients_accumulate_and_clip_without_sharing_memory(route, cell, lengths):
    rnn, data, lengths, state = make_case(cell, lengths, bidirectional=True)
    results = []
    for run in (ROUTES[route], run_rnn):
        rnn.zero_grad()
        for _ in range(2):
            run(rnn, data, lengths, state)[0].sum().backward()
        torch.nn.utils.clip_grad_norm_(rnn.parameters(), 0.1)
        results.append([parameter.grad for parameter in rnn.parameters()])
    assert_all_close(*results)


@each_loop
@pytest.mark.parametrize("frozen", ["data", "weight_ih", "weight_hh", "_l"])
@pytest.mark.parametrize("create_graph", [False, True])
def test_frozen_tensors(route, cell, frozen, create_graph):
    rnn, data, lengths, state = case = make_case(cell, LENGTHS, bidirectional=True)
    for name, tensor in [("data", data), *rnn.named_parameters()]:
        tensor.requires_grad_(frozen not in name)
    found = values_and_gradients(ROUTES[route], *case, create_graph=create_graph)
    assert_all_close(found, values_and_gradients(run_rnn, rnn, data, lengths, state))


@each_loop
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_gradients(route, cell, mode):
    case = make_case(cell, LENGTHS, with_state=True, **DEEP)
    with mode():
        (output, final), (right_output, right_final) = ROUTES[route](*case), each_row_alone(*case)
    assert_all_close([output, *state_parts(final)], [right_output, *state_parts(right_final)])
    assert output.is_inference() == (mode is torch.inference_mode)


@pytest.mark.parametrize("route", ROUTES)
def test_results_are_contiguous_and_may_be_written_to(route):
    case = make_case("lstm", [6, 6], with_state=True, extra_width=0, batch_first=True, **DEEP)
    before = [tensor.detach().clone() for tensor in leaves(case[0], case[1], case[3])]

    def then_double(run):
        def doubled(*case):
            output, state = run(*case)
            assert output.is_contiguous() and all(part.is_contiguous() for part in state)
            return output.mul_(2), state

        return doubled

    assert_same(then_double(ROUTES[route]), then_double(each_row_alone), *case)
    torch.testing.assert_close(leaves(case[0], case[1], case[3]), before, rtol=0, atol=0)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_strided_data_and_an_expanded_state(route, cell):
    cell = "lstm" if route == "frozen gates" else cell
    rnn, _, lengths, _ = make_case(cell, [6, 6], **DEEP)
    data = torch.randn(3, 7, 2).permute(2, 1, 0).requires_grad_()
    learned = torch.randn(4, 1, 5, requires_grad=True).expand(4, 2, 5)
    state = (learned, learned.cos()) if cell == "lstm" else learned
    found, expected = (
        values_and_gradients(run, rnn, data, lengths, state, retain_graph=True)
        for run in (ROUTES[route], each_row_alone)
    )
    assert_all_close(found, expected)


@pytest.mark.parametrize("route", ["frozen gates", "by hand", "run_rnn"])
def test_work_grows_linearly_with_the_length_unlike_torchs(route):
    def work(length):
        case = make_case("lstm", [length, length // 2, length // 3])
        return values_written(lambda: ROUTES[route](*case)[0].sum().backward()).total()

    assert (work(120) < 11 * work(12)) == (route != "run_rnn")


@given(st.lists(st.integers(1, 40), min_size=1, max_size=60))
def test_rectangles_cover_every_step_once(sizes):
    sizes.sort(reverse=True)
    pieces = frozen_gates.rectangles(sizes)
    assert [rows for piece in pieces for rows in piece.batch_sizes] == sizes
    assert all(piece.batch_sizes for piece in pieces)
