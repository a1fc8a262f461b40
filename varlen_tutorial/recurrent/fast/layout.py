"""Where each token is, in the order that each direction reads them.

The backward direction of an RNN is the forward direction run on rows that have each been reversed
within their own length. Reversing changes no length, so both directions share one ``batch_sizes``
and can take their steps together.
"""

from typing import NamedTuple

import torch
from torch import Tensor


class Layout(NamedTuple):
    """The packed order of a batch with N real tokens.

    Attributes:
        order: The rows, longest first.
        batch_sizes: How many rows are still running at each step.
        positions: ``(directions, N)``: ``row * T + step`` of each token, in reading order.
        mirror: ``(N,)``: which token each one becomes when its row is reversed.
    """

    order: Tensor
    batch_sizes: list[int]
    positions: Tensor
    mirror: Tensor


def lay_out(lengths: Tensor, width: int, directions: int) -> Layout:
    """Work out the packed order from the lengths alone. Empty rows come last, and never run."""
    lengths, order = lengths.sort(descending=True)
    running = torch.arange(int(lengths[0]))[:, None] < lengths
    step, rank = running.nonzero(as_tuple=True)
    batch_sizes = running.sum(dim=1)
    step_starts = batch_sizes.cumsum(0) - batch_sizes
    mirror = step_starts[lengths[rank] - 1 - step] + rank
    forward = order[rank] * width + step
    positions = torch.stack([forward, forward[mirror]][:directions])
    return Layout(order, batch_sizes.tolist(), positions, mirror)
