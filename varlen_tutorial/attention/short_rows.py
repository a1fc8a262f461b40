"""Attention over many short rows on a CPU, where each call costs more than its arithmetic.

Rounding the lengths up leaves only a few rectangles. One gather lays them out, head by head, and a
few batched products do the rest. The backward pass is written out, to spare autograd's bookkeeping.
"""

from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

ROUND_UP_TO = 8
LONGEST = 128  # the attention weights are kept for the backward pass, so rows must stay short


class Rectangles:
    """Where each head of each token goes, among rectangles of shape ``(rows * heads, width)``."""

    def __init__(self, lengths: np.ndarray, heads: int) -> None:
        widths = -(-lengths // ROUND_UP_TO) * ROUND_UP_TO
        rows = widths.argsort(kind="stable")
        width, length = widths[rows].repeat(heads), lengths[rows].repeat(heads)  # of each line
        first = ((lengths.cumsum() - lengths)[rows, None] * heads + np.arange(heads)).ravel()
        step = np.arange(width.sum()) - (width.cumsum() - width).repeat(width)
        real = step < length.repeat(width)
        # A spare place repeats its row's first token, so another row's NaN cannot get in.
        source = first.repeat(width) + step * real * heads
        place = np.empty(real.sum(), dtype=np.int64)
        place[source[real]] = np.flatnonzero(real)

        self.source, self.place = torch.from_numpy(source), torch.from_numpy(place)
        self.spare = torch.from_numpy(np.flatnonzero(~real))
        by_width = groupby(filter(None, widths[rows].tolist()))
        self.shapes = [(len(list(group)) * heads, size) for size, group in by_width]

    def gather(self, tokens: Tensor) -> Tensor:
        """From ``(N, heads, D)`` to ``(places, D)``."""
        return tokens.flatten(0, 1).index_select(0, self.source)

    def scatter(self, places: Tensor, heads: int) -> Tensor:
        """From ``(places, D)`` to ``(N, heads, D)``."""
        tokens = places.new_empty(len(self.place) // heads, heads, places.shape[1])
        torch.index_select(places, 0, self.place, out=tokens.flatten(0, 1))
        return tokens

    def cut(self, *tensors: Tensor) -> list[tuple[Tensor, ...]]:
        """For each rectangle, its view of every ``(places, D)`` tensor."""
        sizes = [lines * width for lines, width in self.shapes]
        parts = zip(self.shapes, *(x.split_with_sizes(sizes) for x in tensors), strict=True)
        return [tuple(x.view(*shape, x.shape[1]) for x in xs) for shape, *xs in parts]


def suits(query: Tensor, key: Tensor, lengths: Tensor) -> bool:
    """Whether these inputs can take this route. It has no grouped heads and no half precision."""
    return (
        query.is_cpu
        and query.dtype in (torch.float32, torch.float64)
        and query.shape[1] == key.shape[1]
        and query.numel() > 0
        and int(lengths.max()) <= LONGEST
        and not torch.is_autocast_enabled("cpu")
        and not torch.compiler.is_compiling()
    )


class ShortRows(torch.autograd.Function):
    """Takes the query, key, value, lengths, ``causal`` and ``scale`` of ``varlen_attention``."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        *inputs, lengths, causal, scale = arguments
        _, heads, size = inputs[0].shape
        ctx.scale = size**-0.5 if scale is None else scale
        ctx.layout = layout = Rectangles(lengths.numpy(), heads)
        query, key, value = map(layout.gather, inputs)
        output, weights = torch.empty_like(value), []
        spare_keys = query.new_zeros(len(key), 1).index_fill_(0, layout.spare, -torch.inf)
        future = query.new_full((layout.shapes[-1][1],) * 2, -torch.inf).triu(1)
        for q, k, v, out, spare in layout.cut(query, key, value, output, spare_keys):
            width = q.shape[1]
            hidden = future[:width, :width] if causal else spare.mT  # spare keys come last
            weights.append(torch.baddbmm(hidden, q, k.mT, alpha=ctx.scale).softmax(dim=2))
            torch.bmm(weights[-1], v, out=out)
        ctx.save_for_backward(query, key, value, *weights)
        return layout.scatter(output, heads)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        layout, (query, key, value, *weights) = ctx.layout, ctx.saved_tensors
        upstream = layout.gather(gradient).index_fill_(0, layout.spare, 0)
        results = [torch.empty_like(x) for x in (query, key, value)]
        rectangles = zip(weights, layout.cut(query, key, value, upstream, *results), strict=True)
        for w, (q, k, v, d_out, d_q, d_k, d_v) in rectangles:
            torch.bmm(w.mT, d_out, out=d_v)
            d_scores = torch.ops.aten._softmax_backward_data(d_out.bmm(v.mT), w, 2, w.dtype)
            d_q.baddbmm_(d_scores, k, beta=0, alpha=ctx.scale)
            d_k.baddbmm_(d_scores.mT, q, beta=0, alpha=ctx.scale)
        return *(layout.scatter(x, gradient.shape[1]) for x in results), None, None, None
