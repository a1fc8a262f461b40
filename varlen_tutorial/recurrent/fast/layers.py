"""What the frozen-gates and by-hand routes share: gather the tokens, run each layer, pad.

The padding is never read, so nothing in it can reach an output or a gradient.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from varlen_tutorial.recurrent.fast.layout import Layout, lay_out
from varlen_tutorial.recurrent.states import (
    State,
    directions,
    join_state,
    state_parts,
    state_shapes,
)
from varlen_tutorial.sequences.padding import place_tokens, take_tokens


class Weights(NamedTuple):
    """One layer's parameters under torch's names, with the directions stacked on dim 0."""

    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor
    bias_hh: Tensor


# A route runs one layer: (rnn.mode, weights, batch_sizes, tokens, state) -> (output, state).
Route = Callable[[str, Weights, list[int], Tensor, Tensor], tuple[Tensor, Tensor]]


def run_layers(
    route: Route, rnn: nn.RNNBase, data: Tensor, lengths: Tensor, state: State | None = None
) -> tuple[Tensor, State]:
    """Do the work of ``run_rnn`` by ``route``, on checked arguments with at least one token."""
    rows, width, _ = data.shape
    layout = lay_out(lengths, width, directions(rnn))
    tokens = take_tokens(data, layout.positions.flatten()).unflatten(0, layout.positions.shape)
    if state is None:
        state = join_state([data.new_zeros(shape) for shape in state_shapes(rnn, rows)])
    sorted_state = torch.stack(state_parts(state)).index_select(2, layout.order)

    finals = []
    for layer, initial in enumerate(sorted_state.split(directions(rnn), dim=1)):
        weights = _layer_weights(rnn, layer)
        output, final = route(rnn.mode, weights, layout.batch_sizes, tokens, initial)
        finals.append(final)
        if layer + 1 < rnn.num_layers:
            tokens = _next_layers_tokens(rnn, output, layout)

    restore = layout.order.argsort()
    final_parts = [part.index_select(1, restore) for part in torch.cat(finals, dim=1)]
    return _padded(output, layout, rows, width), join_state(final_parts)


def _layer_weights(rnn: nn.RNNBase, layer: int) -> Weights:
    each_direction: list = rnn.all_weights[layer * directions(rnn) :][: directions(rnn)]
    stacked = [torch.stack(same) for same in zip(*each_direction, strict=True)]
    if not rnn.bias:
        stacked += 2 * [stacked[0].new_zeros(stacked[0].shape[:2])]
    return Weights(*stacked)


def _next_layers_tokens(rnn: nn.RNNBase, output: Tensor, layout: Layout) -> Tensor:
    if not rnn.bidirectional:
        return F.dropout(output, rnn.dropout, rnn.training)
    forward, backward = output.unbind()
    tokens = torch.cat([forward, backward.index_select(0, layout.mirror)], dim=1)
    # Dropout comes before the mirroring, so that both directions lose the same values.
    tokens = F.dropout(tokens, rnn.dropout, rnn.training)
    return torch.stack([tokens, tokens.index_select(0, layout.mirror)])


def _padded(output: Tensor, layout: Layout, rows: int, width: int) -> Tensor:
    """Send each token's output back to where it was read, with the directions side by side."""
    ways = len(output)
    places = layout.positions * ways + torch.arange(ways)[:, None]
    padded = place_tokens(output.flatten(0, 1), places.flatten(), (rows, width * ways), 0)
    return padded.view(rows, width, -1)
