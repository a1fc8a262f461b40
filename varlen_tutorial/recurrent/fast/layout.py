"""Where each token is, in the order that each direction reads them.

The backward direction of an RNN is the forward direction run on rows that have each been reversed
within their own length. Reversing changes no length, so both directions share one ``batch_sizes``
and can take their steps together.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from varlen_tutorial.sequences.packing import packed_order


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
    """Add the backward direction to the packed order. Empty rows come last, and never run."""
    order, batch_sizes, step, rank, forward = packed_order(lengths, width)
    step_starts = batch_sizes.cumsum(0) - batch_sizes
    mirror = step_starts[lengths[order][rank] - 1 - step] + rank
    positions = torch.stack([forward, forward[mirror]][:directions])
    return Layout(order, batch_sizes.tolist(), positions, mirror)
