"""Attention over short rows on a CPU, where calls and copies cost as much as the arithmetic.

Rows of similar length share a rectangle, so there are only a few. Each is gathered, head by head,
and batched products do the rest while it is in the cache. The backward pass is written out. It uses
the weights of the forward pass, which torch's own attention would compute again.
"""

from itertools import groupby, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding

BUCKET = 8  # rows of 1 to 8 tokens share a rectangle, as do those of 9 to 16, and so on
LONGEST = 128  # the attention weights are kept for the backward pass, so rows must stay short


class Rectangles:
    """Lays out each head of each row as one line, in a rectangle as wide as its longest row.

    Example:
        >>> layout = Rectangles(np.array([9, 1, 3]), heads=1)
        >>> [rectangle.tolist() for rectangle in layout.cut(layout.source)]
        [[[9, 9, 9], [10, 11, 12]], [[0, 1, 2, 3, 4, 5, 6, 7, 8]]]
    """

    def __init__(self, lengths: np.ndarray, heads: int) -> None:
        rows = lengths.argsort(kind="stable")[(lengths == 0).sum() :]
        buckets = groupby(lengths[rows].tolist(), key=lambda length: (length - 1) // BUCKET)
        members = (list(bucket) for _, bucket in buckets)
        self.shapes = [(len(bucket) * heads, max(bucket)) for bucket in members]
        lines, widths = zip(*self.shapes, strict=True)

        # For each line: its width, its first place, and its ends among the N * heads vectors.
        width = np.repeat(widths, lines)
        start = width.cumsum() - width
        first = ((lengths.cumsum() - lengths)[rows, None] * heads + np.arange(heads)).ravel()
        last = first + (lengths[rows].repeat(heads) - 1) * heads
        # For each place: its vector, were the row long enough. A spare place repeats the row's
        # last token, so that another row's NaN cannot get in.
        wanted = (first - start * heads).repeat(width) + np.arange(width.sum()) * heads
        source = np.minimum(wanted, last.repeat(width))
        real = np.flatnonzero(source == wanted)
        place = np.empty_like(real)
        place[source[real]] = real
        self.source, self.place = torch.from_numpy(source), torch.from_numpy(place)
        self.spare = torch.from_numpy(np.flatnonzero(source != wanted))

    def cut(self, places: Tensor) -> list[Tensor]:
        """From ``(places, ...)`` to one ``(lines, width, ...)`` for each rectangle."""
        parts = places.split_with_sizes([lines * width for lines, width in self.shapes])
        return [x.view(*shape, *x.shape[1:]) for x, shape in zip(parts, self.shapes, strict=True)]

    def scatter(self, places: Tensor, shape: torch.Size) -> Tensor:
        """From ``(places, D)`` to ``(N, heads, D)``."""
        tokens = places.new_empty(shape)
        torch.index_select(places, 0, self.place, out=tokens.flatten(0, 1))
        return tokens


def suits(query: Tensor, key: Tensor, value: Tensor, lengths: Tensor) -> bool:
    """Whether these inputs can take this route. It has no grouped heads and no half precision."""
    return (
        query.is_cpu
        and query.dtype in (torch.float32, torch.float64)
        and query.shape == key.shape == value.shape
        and query.numel() > 0
        and int(lengths.min()) < int(lengths.max()) <= LONGEST  # equal rows are one call anyway
        and torch.backends.cuda.flash_sdp_enabled()  # off for second derivatives, on a CPU too
        and not torch.is_autocast_enabled("cpu")
        and not torch.compiler.is_compiling()
    )


class ShortRows(torch.autograd.Function):
    """Takes the query, key, value, lengths, ``causal`` and ``scale`` of ``varlen_attention``."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        *inputs, lengths, causal, scale = arguments
        _, heads, size = shape = inputs[0].shape
        ctx.scale = size**-0.5 if scale is None else scale
        ctx.layout = layout = Rectangles(lengths.numpy(), heads)
        inputs = [x.flatten(0, 1) for x in inputs]  # (N * heads, D)
        output = inputs[0].new_empty(len(layout.source), size)
        spare_keys = output.new_zeros(len(output)).index_fill_(0, layout.spare, -torch.inf)
        future = output.new_full((layout.shapes[-1][1],) * 2, -torch.inf).triu(1)
        saved: list[Tensor] = []
        rectangles = map(layout.cut, (layout.source, spare_keys, output))
        for source, spare, out in zip(*rectangles, strict=True):
            q, k, v = (embedding(source, x) for x in inputs)  # a gather, to (lines, width, D)
            width = q.shape[1]
            hidden = future[:width, :width] if causal else spare[:, None]  # spare keys come last
            scores = torch.baddbmm(hidden, q, k.mT, alpha=ctx.scale)
            weights = torch.softmax(scores, 2, out=scores)
            torch.bmm(weights, v, out=out)
            saved += q, k, v, weights
        ctx.save_for_backward(*saved)
        return layout.scatter(output, shape)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError(
                "For create_graph=True, call varlen_attention, or the model, inside "
                "torch.nn.attention.sdpa_kernel(SDPBackend.MATH), as with torch's own attention."
            )
        layout, saved = ctx.layout, iter(ctx.saved_tensors)
        upstream = embedding(layout.source, gradient.flatten(0, 1)).index_fill_(0, layout.spare, 0)
        # The query's gradient overwrites the output's, which is still in the cache.
        results = upstream, torch.empty_like(upstream), torch.empty_like(upstream)
        for d_out, d_k, d_v in zip(*map(layout.cut, results), strict=True):
            q, k, v, weights = islice(saved, 4)
            torch.bmm(weights.mT, d_out, out=d_v)
            d_scores = torch.bmm(d_out, v.mT, out=torch.empty_like(weights))  # never autocast
            torch._softmax_backward_data(d_scores, weights, 2, q.dtype, grad_input=d_scores)
            d_out.baddbmm_(d_scores, k, beta=0, alpha=ctx.scale)
            d_k.baddbmm_(d_scores.mT, q, beta=0, alpha=ctx.scale)
        return *(layout.scatter(x, gradient.shape) for x in results), None, None, None
