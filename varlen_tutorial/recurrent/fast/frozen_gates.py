"""The frozen-gates route: torch's fused LSTM kernel, taught to ignore padding.

On a CPU, torch has one fast recurrent kernel. It is for LSTMs, and it takes only
rectangles. So cover the staircase of sorted rows with a few rectangles, and make the
little padding inside them harmless.

One extra input feature is 1 at padding and 0 at real steps. Its weights are huge:
they shut the input and output gates, and hold the forget gate open. At a padded step

    c = forget * c + input * candidate = 1 * c + 0 * candidate

so each row's ``c`` reaches the edge of the rectangle as its last token left it. At a
real step the feature adds exactly 0. ``h`` is each row's output at its last token.
"""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from varlen_tutorial.recurrent.fast.layers import Weights
from varlen_tutorial.recurrent.fast.pieces import Piece, run_in_pieces

# One more call of the kernel takes about as long as this many tokens.
CALL_COST = 250
# The kernel's scratch memory grows with the rectangle, and fresh memory is slow.
MOST_PLACES = 4096
# For the gates in torch's order: input, forget, candidate, output. At a padded step
# the other features are 0 and |h| <= 1, so no data can be large enough to compete.
FREEZE = (-1e20, 1e20, 0.0, -1e20)


def has_fused_kernel(rnn: nn.RNNBase, data: Tensor) -> bool:
    """Whether torch would give a rectangle to oneDNN, on the x86 processors it is tuned for."""
    return (
        rnn.mode == "LSTM"
        and data.dtype == torch.float32
        and torch.backends.mkldnn.is_available()
        and bool(torch.backends.mkldnn.enabled)
        and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    )


def frozen_gates(
    mode: str, weights: Weights, batch_sizes: list[int], tokens: Tensor, state: Tensor
) -> tuple[Tensor, Tensor]:
    """Run one layer of an LSTM over packed tokens."""
    directions, _, hidden_size = weights.weight_hh.shape
    freeze = tokens.new_tensor(FREEZE).repeat_interleave(hidden_size)
    column = freeze[:, None].expand(directions, -1, 1)
    weights = weights._replace(weight_ih=torch.cat([weights.weight_ih, column], dim=2))
    each_direction = list(zip(*(weight.unbind() for weight in weights), strict=True))
    run_rectangle = partial(_run_rectangle, each_direction)
    return run_in_pieces(run_rectangle, rectangles(batch_sizes), tokens, state)


def rectangles(batch_sizes: list[int]) -> list[Piece]:
    """Cut time wherever the padding has come to cost more than a new call would."""
    pieces = []
    start = padding = 0
    for step, rows in enumerate(batch_sizes):
        idle_rows = batch_sizes[start] - rows
        padding += idle_rows
        saving = idle_rows * (len(batch_sizes) - step)
        places = batch_sizes[start] * (step - start)
        if min(padding, saving) > CALL_COST or places >= MOST_PLACES:
            pieces.append(Piece(batch_sizes[start:step]))
            start, padding = step, 0
    return [*pieces, Piece(batch_sizes[start:])]


def _run_rectangle(
    each_direction: list[tuple[Tensor, ...]],
    piece: Piece,
    tokens: Tensor,
    state: Tensor,
) -> tuple[Tensor, Tensor]:
    mask = piece.mask()
    real_places = mask.flatten().nonzero().squeeze(1)
    last_tokens = piece.last_tokens()
    padding = F.pad(tokens.new_zeros(mask.numel(), tokens.size(2)), (0, 1), value=1.0)

    outputs, states = [], []
    for weights, read, initial in zip(
        each_direction, F.pad(tokens, (0, 1)), state.split(1, dim=1), strict=True
    ):
        rectangle = padding.index_copy(0, real_places, read).unflatten(0, mask.shape)
        output, _, c = torch.lstm(
            rectangle,
            initial.unbind(),
            weights,
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=torch.is_grad_enabled(),
            bidirectional=False,
            batch_first=False,
        )
        output = output.flatten(0, 1).index_select(0, real_places)
        outputs.append(output)
        states.append(torch.stack([output.index_select(0, last_tokens), c[0]]))
    return torch.stack(outputs), torch.stack(states, dim=1)
