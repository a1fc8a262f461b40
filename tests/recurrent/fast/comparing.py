"""Building small cases, and comparing everything that comes out of two ways of running them."""

import torch
from torch import nn

from varlen_tutorial.recurrent.states import join_state, state_parts, state_shapes

CELLS = {
    "tanh": nn.RNN,
    "relu": lambda *args, **kwargs: nn.RNN(*args, nonlinearity="relu", **kwargs),
    "gru": nn.GRU,
    "lstm": nn.LSTM,
}


def make_case(cell, lengths, *, dtype=torch.float32, with_state=False, extra_width=2, **options):
    """An RNN, data with NaN padding, lengths, and perhaps an initial state."""
    rnn = CELLS[cell](3, 5, dtype=dtype, **options)
    data = torch.randn(len(lengths), max(lengths, default=0) + extra_width, 3, dtype=dtype)
    for row, length in enumerate(lengths):
        data[row, length:] = torch.nan
    shapes = state_shapes(rnn, len(lengths))
    parts = [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]
    state = join_state(parts) if with_state else None
    return rnn, data.requires_grad_(), torch.tensor(lengths, dtype=torch.int64), state


def each_row_alone(rnn, data, lengths, state=None):
    """The specification: the module on one unpadded row at a time."""
    if state is None:
        state = join_state([data.new_zeros(shape) for shape in state_shapes(rnn, len(data))])
    output = data.new_zeros(*data.shape[:2], (1 + rnn.bidirectional) * rnn.hidden_size)
    finals = []
    for row, length in enumerate(lengths.tolist()):
        final = join_state([part[:, row].contiguous() for part in state_parts(state)])
        if length:
            output[row, :length], final = rnn(data[row, :length], final)
        finals.append(state_parts(final))
    return output, join_state([torch.stack(parts, dim=1) for parts in zip(*finals, strict=True)])


def leaves(rnn, data, state):
    tensors = [data, *([] if state is None else state_parts(state)), *rnn.parameters()]
    return [tensor for tensor in tensors if tensor.requires_grad]


def values_and_gradients(run, rnn, data, lengths, state, **grad_options):
    """The gradient that comes back is different everywhere, and NaN at the padding."""
    output, final = run(rnn, data, lengths, state)
    values = [output, *state_parts(final)]
    incoming = [torch.arange(v.numel()).to(v).sin().view(v.shape) for v in values]
    for row, length in enumerate(lengths.tolist()):
        incoming[0][row, length:] = torch.nan
    return [
        *values,
        *torch.autograd.grad(values, leaves(rnn, data, state), incoming, **grad_options),
    ]


def assert_all_close(found, expected, tolerance=None):
    """Close to within rounding of each tensor's largest value."""
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected, strict=True):
        relative = tolerance or (1e-11 if theirs.dtype == torch.float64 else 2e-5)
        scale = float(theirs.detach().abs().max()) if theirs.numel() else 0.0
        torch.testing.assert_close(ours, theirs, rtol=0, atol=relative * scale + 1e-30)


def assert_same(run, reference, *case, tolerance=None):
    found, expected = values_and_gradients(run, *case), values_and_gradients(reference, *case)
    assert_all_close(found, expected, tolerance)
