"""Choosing a route. Every threshold here comes from racing the routes over many shapes."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from varlen_tutorial.recurrent.arguments import checked_rnn_lengths
from varlen_tutorial.recurrent.fast.by_hand import by_hand
from varlen_tutorial.recurrent.fast.frozen_gates import (
    CALL_COST,
    frozen_gates,
    has_fused_kernel,
    rectangles,
)
from varlen_tutorial.recurrent.fast.layers import run_layers
from varlen_tutorial.recurrent.fast.lean_packing import lean_packing
from varlen_tutorial.recurrent.fast.no_padding import no_padding
from varlen_tutorial.recurrent.fast.obstacles import obstacle
from varlen_tutorial.recurrent.run import run_rnn
from varlen_tutorial.recurrent.states import State, directions, state_parts
from varlen_tutorial.sequences.lengths import LengthsOrMask, first_steps

ROUTES: dict[str, Callable[..., tuple[Tensor, State]]] = {
    "run_rnn": run_rnn,
    "no padding": no_padding,
    "lean packing": lean_packing,
    "frozen gates": partial(run_layers, frozen_gates),
    "by hand": partial(run_layers, by_hand),
}

# With fewer steps than this, counting each direction, setting up costs more than the loop saves.
FEWEST_STEPS = 10
# At each step, the fused kernel gains on a loop about the time that this many tokens take.
GAIN_A_STEP = 8


class Choice(NamedTuple):
    """A key of ``ROUTES``, and why it was chosen."""

    route: str
    reason: str


def fast_rnn(
    rnn: nn.RNNBase, data: Tensor, lengths: LengthsOrMask, state: State | None = None
) -> tuple[Tensor, Any]:
    """Give the result of :func:`run_rnn`, to rounding, and on a CPU give it sooner.

    It reads the weights of your own, unmodified module, and gradients reach them as usual, second
    derivatives included. It gains most in training, and keeps to torch's own loop where that is as
    quick. It calls :func:`run_rnn` itself wherever the result could differ: for subclasses, hooks,
    pruned or parametrized weights, projections, autocast, half precision, tensor subclasses,
    ``torch.func``, forward-mode gradients, compiling and tracing, on any device but the CPU, and
    with a version of torch that lacks one of the private names it uses.

    Args:
        rnn: An ``nn.RNN``, ``nn.GRU`` or ``nn.LSTM``. Its ``batch_first`` is ignored.
        data: Shape ``(B, T, D)``, padded on the right.
        lengths: One length per row, or a ``(B, T)`` mask whose real steps come first. An empty
            row gives zero output and keeps its initial state.
        state: The initial state as ``rnn`` takes it, in the caller's order. By default, zeros.

    Returns:
        ``(output, state)``, as from :func:`run_rnn`.

    Example:
        >>> lstm = nn.LSTM(3, 4, bidirectional=True)
        >>> data, lengths = torch.randn(3, 40, 3), [25, 0, 40]
        >>> output, (h_n, c_n) = fast_rnn(lstm, data, lengths)
        >>> torch.allclose(output, run_rnn(lstm, data, lengths)[0], atol=1e-5)
        True
    """
    lengths = checked_rnn_lengths(rnn, data, lengths, state)
    return ROUTES[choose_route(rnn, data, lengths, state).route](rnn, data, lengths, state)


def choose_route(
    rnn: nn.RNNBase, data: Tensor, lengths: LengthsOrMask, state: State | None = None
) -> Choice:
    """Say which route ``fast_rnn`` takes for these arguments, which it must accept."""
    inputs = [data] if state is None else [data, *state_parts(state)]
    if reason := obstacle(rnn, inputs):
        return Choice("run_rnn", reason)
    lengths = torch.as_tensor(lengths)
    if lengths.ndim == 2:
        lengths = lengths.sum(dim=1)
    distinct = set(lengths.tolist())
    steps = max(distinct, default=0)
    if steps == 0:
        return Choice("run_rnn", "there are no tokens")

    if has_fused_kernel(rnn, data):
        if len(distinct) == 1:
            return Choice("no padding", "the fused kernel can take the batch as it is")
        if _rectangles_pay(lengths, steps):
            return Choice("frozen gates", "a few long rectangles cover the rows")

    plain = "no padding" if len(distinct) == 1 else "run_rnn" if 0 in distinct else "lean packing"
    if steps * directions(rnn) < FEWEST_STEPS:
        return Choice(plain, "the rows are too short to gain anything")
    if not rnn.bidirectional and not _needs_gradients(rnn, inputs):
        return Choice(plain, "with one direction and no gradients, torch's loop is as quick")
    return Choice("by hand", "the fused kernel does not apply, or would not pay")


def _rectangles_pay(lengths: Tensor, steps: int) -> bool:
    """Whether the kernel's quicker steps make up for its calls and for the padding it runs."""
    gain = GAIN_A_STEP * steps
    if gain < CALL_COST:
        return False
    batch_sizes = first_steps(lengths, steps).sum(dim=0).tolist()
    places = [piece.rows * len(piece.batch_sizes) for piece in rectangles(batch_sizes)]
    return gain >= CALL_COST * len(places) + sum(places) - sum(batch_sizes)


def _needs_gradients(rnn: nn.RNNBase, inputs: list[Tensor]) -> bool:
    return torch.is_grad_enabled() and any(x.requires_grad for x in [*inputs, *rnn.parameters()])
