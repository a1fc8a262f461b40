import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from tests.batches import any_lengths, assert_same_values_and_gradients, poisoned_batch
from varlen_tutorial import fast_rnn, final_hidden, run_rnn

CELLS = {
    "RNN": lambda **options: nn.RNN(3, 5, **options),
    "GRU": lambda **options: nn.GRU(3, 5, **options),
    "LSTM": lambda **options: nn.LSTM(3, 5, **options),
    "projected": lambda **options: nn.LSTM(3, 5, proj_size=2, **options),
}
layouts = st.fixed_dictionaries(
    {"num_layers": st.integers(1, 2), "bidirectional": st.booleans(), "batch_first": st.booleans()}
)


def as_list(state):
    return list(state) if isinstance(state, tuple) else [state]


def as_state(parts):
    return tuple(parts) if len(parts) == 2 else parts[0]


def each_row_alone(rnn, data, lengths, initial):
    features = (1 + rnn.bidirectional) * initial[0].shape[2]
    outputs, states = [], []
    for row, length in enumerate(lengths):
        output, state = data.new_zeros(0, features), as_state([part[:, row] for part in initial])
        if length:
            state = as_state([part.contiguous() for part in as_list(state)])
            output, state = rnn(data[row, :length], state)
        outputs.append(torch.cat([output, data.new_zeros(data.shape[1] - length, features)]))
        states.append(as_list(state))
    return [torch.stack(outputs), *(torch.stack(p, dim=1) for p in zip(*states, strict=True))]


@pytest.mark.parametrize("make", CELLS.values(), ids=CELLS)
@settings(max_examples=20)
@given(any_lengths.filter(any), layouts, st.booleans())
def test_a_batch_equals_each_row_alone(device, make, lengths, layout, has_state):
    rnn = make(**layout).to(device, torch.float64)
    data = poisoned_batch(lengths, device=device)
    _, example = rnn(torch.ones(1, 1, 3).to(data))
    fill = torch.randn if has_state else torch.zeros
    initial = [
        fill(len(part), len(lengths), part.shape[2]).to(data).requires_grad_()
        for part in as_list(example)
    ]
    output, state = run_rnn(rnn, data, lengths, as_state(initial) if has_state else None)
    found, expected = [output, *as_list(state)], each_row_alone(rnn, data, lengths, initial)
    assert_close(found, expected)
    inputs = [data, *rnn.parameters(), *(initial if has_state else [])]
    flat = [torch.cat([part.flatten() for part in parts]) for parts in (found, expected)]
    assert_same_values_and_gradients(*flat, inputs)


@pytest.mark.parametrize("width", [0, 3])
def test_only_empty_rows_keep_their_state_and_every_weight_in_the_graph(width):
    lstm, state = nn.LSTM(3, 5), (torch.randn(1, 2, 5), torch.randn(1, 2, 5))
    output, final = run_rnn(lstm, torch.full((2, width, 3), torch.nan), [0, 0], state)
    assert_close(output, torch.zeros(2, width, 5))
    assert_close(final, state)
    output.sum().backward()
    for weight in lstm.parameters():
        assert_close(weight.grad, torch.zeros_like(weight))


def test_the_module_itself_is_called():
    gru = nn.GRU(3, 5)
    gru.register_forward_hook(lambda module, inputs, result: (result[0], result[1] * 0 + 7))
    assert (run_rnn(gru, torch.ones(2, 4, 3), [1, 4])[1] == 7).all()


@pytest.mark.parametrize(
    ("rnn", "data", "state", "error", "message"),
    [
        (nn.GRUCell(3, 5), torch.ones(2, 4, 3), None, TypeError, "GRUCell"),
        (nn.LSTM(3, 5), torch.ones(2, 4, 2), None, ValueError, r"\(B, T, 3\)"),
        (nn.GRU(1, 5), torch.ones(2, 4), None, ValueError, "unsqueeze"),
        (nn.LSTM(3, 5), torch.ones(2, 4, 3).double(), None, TypeError, "float64"),
        (nn.GRU(3, 5), torch.ones(2, 4, 3, device="meta"), None, ValueError, "on meta"),
        (nn.GRU(3, 5), torch.ones(2, 4, 3), torch.ones(1, 8, 5), ValueError, r"\(1, 2, 5\)"),
        (nn.GRU(3, 5), torch.ones(2, 4, 3), torch.ones(2, 5), ValueError, "batch axis is second"),
        (nn.GRU(3, 5), torch.ones(2, 4, 3), torch.ones(1, 2, 5).double(), TypeError, "state has"),
        (nn.GRU(3, 5), torch.ones(2, 4, 3), (torch.ones(1, 2, 5),) * 2, TypeError, "one tensor"),
        (nn.LSTM(3, 5), torch.ones(2, 4, 3), torch.ones(2, 1, 2, 5), TypeError, "pair"),
    ],
)
def test_mismatched_arguments_are_named(rnn, data, state, error, message):
    with pytest.raises(error, match=message):
        run_rnn(rnn, data, [4, 1], state)


@pytest.mark.parametrize("run", [run_rnn, fast_rnn])
@pytest.mark.parametrize("cell", [nn.GRU, nn.LSTM])
def test_a_batch_of_no_rows_has_the_results_and_gradients_of_torchs_rnn(device, run, cell):
    rnn = cell(3, 4, 2, batch_first=True, bidirectional=True).to(device)
    data = torch.ones(0, 5, 3, device=device)
    output, state = run(rnn, data, [])
    torch.testing.assert_close((output, state), rnn(data))
    for result in (output, final_hidden(rnn, state)):
        gradients = torch.autograd.grad(result.sum(), [*rnn.parameters()], retain_graph=True)
        assert not any(gradient.any() for gradient in gradients)
