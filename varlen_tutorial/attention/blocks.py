"""Cutting concatenated rows into rectangles, attending in each, and joining them again.

A block is ``(rows, heads, width, D)``. On a CPU the arithmetic is the cost, so a block holds rows
of one length, with no padding. Elsewhere the calls are the cost, so it holds rows of similar
length, padded and masked. No row is then padded to more than twice its length, or to more than
``NARROWEST``, and the number of blocks grows only with the logarithm of the longest row.
"""

from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

from varlen_tutorial.sequences.lengths import send

# On a CPU, one more call costs about as much as sorting this many of the query's values.
VALUES_PER_CALL = 40_000
NARROWEST = 16


class Layout(NamedTuple):
    """Where the tokens lie in the blocks. Queries have one layout, and keys and values another."""

    shapes: list[tuple[int, int]]
    """Each block's number of rows, and its width."""
    source: Tensor | None = None
    """If the tokens must move, the token for each place in the blocks. N stands for padding."""
    place: Tensor | None = None
    """The way back: each token's place."""


class Plan(NamedTuple):
    queries: Layout
    keys: Layout
    masks: list[Tensor | None]
    """For each block, which keys each query sees, unless ``causal`` says it all."""
    causal: bool


def plan_blocks(
    lengths: Tensor, key_lengths: Tensor, causal: bool, device: torch.device, values: int
) -> Plan:
    """Share the rows among blocks, for a query of so many ``values``.

    Example:
        >>> lengths = torch.tensor([2, 1, 1, 2])
        >>> plan_blocks(lengths, lengths, False, torch.device("cpu"), 384).queries[:2]
        ([(2, 1), (2, 2)], tensor([2, 3, 0, 1, 4, 5]))
    """
    sizes = list(zip(lengths.tolist(), key_lengths.tolist(), strict=True))
    pads = pads_blocks(device)
    kinds = [(_bucket(q), _bucket(k)) for q, k in sizes] if pads else sizes
    order = [row for row, size in enumerate(sizes) if any(size)]
    runs = sum(1 for _ in groupby(order, kinds.__getitem__))
    if pads or (runs - len({kinds[row] for row in order})) * VALUES_PER_CALL > values:
        order.sort(key=kinds.__getitem__)
    blocks = [list(rows) for _, rows in groupby(order, kinds.__getitem__)]
    if not blocks:  # an empty call still gives the shape and the graph
        return Plan(Layout([(1, 0)]), Layout([(1, 0)]), [None], causal)
    queries = _layout(blocks, lengths, device)
    keys = queries if key_lengths is lengths else _layout(blocks, key_lengths, device)
    masks = [_mask([sizes[row] for row in rows], causal, device) for rows in blocks]
    return Plan(queries, keys, masks, causal)


def pads_blocks(device: torch.device) -> bool:
    return device.type != "cpu"


def attend(plan: Plan, query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
    """torch's attention in each block. The tensors are ``(N, heads, D)``."""
    options["enable_gqa"] = query.shape[1] != key.shape[1]
    blocks = Cut.apply(plan.queries, query), Cut.apply(plan.keys, key), Cut.apply(plan.keys, value)
    outputs = []
    for q, k, v, mask in zip(*blocks, plan.masks, strict=True):
        mask = None if mask is None else mask.to(q.device)  # a model may span several devices
        is_causal = plan.causal and mask is None
        outputs.append(scaled_dot_product_attention(q, k, v, mask, is_causal=is_causal, **options))
    return Join.apply(plan.queries, *outputs)


def _bucket(length: int) -> int:
    """The next power of two. Empty rows keep to themselves."""
    return length and max(NARROWEST, 1 << (length - 1).bit_length())


def _layout(blocks: list[list[int]], lengths: Tensor, device: torch.device) -> Layout:
    sizes, order = lengths.tolist(), [row for rows in blocks for row in rows]
    shapes = [(len(rows), max(sizes[row] for row in rows)) for rows in blocks]
    tokens, places = sum(sizes), sum(rows * width for rows, width in shapes)
    if places == tokens and order == sorted(order):
        return Layout(shapes)  # the blocks are views of the tokens as they lie
    widths = lengths.new_tensor([width for rows, width in shapes for _ in range(rows)])
    starts, token = torch.zeros_like(lengths), torch.arange(tokens, device="cpu")
    starts[order] = widths.cumsum(0) - widths  # each row's first place
    place = token + (starts - lengths.cumsum(0) + lengths).repeat_interleave(lengths)
    source = lengths.new_full((places,), tokens).index_put_((place,), token)
    return Layout(shapes, send(source, device), send(place, device))


def _mask(sizes: list[tuple[int, int]], causal: bool, device: torch.device) -> Tensor | None:
    """For a block whose rows have these numbers of queries and keys."""
    if causal and all(q == k for q, k in sizes):
        return None  # the padding comes last, where no real query looks
    if not causal and len({k for _, k in sizes}) == 1:
        return None
    rows = sizes if len(set(sizes)) > 1 else sizes[:1]  # equal rows need one mask between them
    queries, keys = send(torch.tensor(rows, device="cpu"), device).T.reshape(2, -1, 1, 1, 1)
    query, key = (torch.arange(max(size), device=device) for size in zip(*rows, strict=True))
    return key <= query[:, None] + keys - queries if causal else key < keys


# Each of these two is the other's backward pass. Autograd would work that out too, but its
# bookkeeping for every view of every block would outweigh the attention of short rows.


class Cut(torch.autograd.Function):
    """From ``(N, heads, D)`` to one ``(rows, heads, width, D)`` for each block."""

    @staticmethod
    def forward(ctx: Any, layout: Layout, whole: Tensor) -> tuple[Tensor, ...]:
        ctx.layout = layout
        if layout.source is not None:
            if len(layout.source) > len(whole):
                whole = pad(whole, (0, 0, 0, 0, 0, 1))  # token N, all zeros
            whole = whole.index_select(0, layout.source.to(whole.device))
        parts = whole.split_with_sizes([rows * width for rows, width in layout.shapes])
        _, heads, size = whole.shape
        return tuple(
            part.view(rows, width, heads, size).transpose(1, 2)
            for part, (rows, width) in zip(parts, layout.shapes, strict=True)
        )

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, Join.apply(ctx.layout, *gradients)


class Join(torch.autograd.Function):
    """From one ``(rows, heads, width, D)`` for each block to ``(N, heads, D)``."""

    @staticmethod
    def forward(ctx: Any, layout: Layout, *parts: Tensor) -> Tensor:
        ctx.layout = layout
        whole = torch.cat([part.transpose(1, 2).flatten(0, 1) for part in parts])
        if layout.place is None:
            return whole
        return whole.index_select(0, layout.place.to(whole.device))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return None, *Cut.apply(ctx.layout, gradient)
