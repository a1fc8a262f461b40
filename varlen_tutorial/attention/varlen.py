"""Attention over concatenated rows, in which each row attends to itself alone.

Neighbouring rows of one length already form a rectangle, which torch's own attention takes with no
mask and no copy. So the work is one call for each such block. Where there are many short rows, the
calls cost more than the attention, and it pays to gather the rows of each length into one block.
"""

from itertools import groupby
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from varlen_tutorial.sequences.integers import Integers
from varlen_tutorial.sequences.lengths import as_lengths, send

# One call costs about as much as gathering this many of the query's values, on a CPU.
VALUES_PER_CALL = 15_000


def varlen_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    lengths: Integers,
    *,
    causal: bool = False,
    scale: float | None = None,
    dropout: float = 0.0,
) -> Tensor:
    """Scaled dot-product attention within each of the concatenated rows.

    No pair of tokens from different rows is ever computed, and there is no padding.

    Args:
        query: Shape ``(N, heads, D)``, where N is the sum of the lengths.
        key: Shape ``(N, heads, D)``. It may have fewer heads, as in grouped-query attention.
        value: Shaped like ``key``. Its last axis may differ.
        lengths: One length per row.
        causal: Let a token attend only to itself and to the earlier tokens of its row.
        scale: What multiplies the scores. By default, ``D ** -0.5``.
        dropout: The chance of dropping an attention weight. Pass 0 when you evaluate.

    Returns:
        Shape ``(N, heads, D)``, with the query's heads and the value's D.

    Example:
        >>> query = key = torch.zeros(5, 1, 1)  # equal scores, so each token gets a mean
        >>> value = torch.tensor([1.0, 2.0, 6.0, 10.0, 20.0]).view(5, 1, 1)
        >>> varlen_attention(query, key, value, [3, 2], causal=True).flatten()
        tensor([ 1.0000,  1.5000,  3.0000, 10.0000, 15.0000])
    """
    if torch.jit.is_tracing():
        raise RuntimeError("A trace would freeze the lengths. Trace attention on padded rows.")
    lengths = as_lengths(lengths)
    _check(query, key, value, lengths)
    if not 0 <= dropout <= 1:
        raise ValueError(f"dropout is {dropout}, but a chance lies between 0 and 1.")
    options = {"is_causal": causal, "scale": scale, "dropout_p": dropout}
    as_given = blocks_of(lengths.tolist())
    by_length = blocks_of(sorted(lengths.tolist()))
    if (len(as_given) - len(by_length)) * VALUES_PER_CALL <= query.numel():
        return attend_in_blocks(query, key, value, as_given, **options)

    order = lengths.repeat_interleave(lengths).argsort(stable=True)  # tokens, by their row's length
    order, restore = send(order, query.device), send(order.argsort(), query.device)
    query, key, value = (x.index_select(0, order) for x in (query, key, value))
    return attend_in_blocks(query, key, value, by_length, **options).index_select(0, restore)


def blocks_of(lengths: list[int]) -> list[tuple[int, int]]:
    """The number of rows and their length, for each stretch of equally long rows.

    Example:
        >>> blocks_of([3, 3, 0, 3, 5])
        [(3, 3), (1, 5)]
    """
    blocks = [(len(list(rows)), length) for length, rows in groupby(filter(None, lengths))]
    return blocks or [(1, 0)]  # with no tokens, an empty call still gives the shape and the graph


def attend_in_blocks(
    query: Tensor, key: Tensor, value: Tensor, blocks: list[tuple[int, int]], **options: Any
) -> Tensor:
    """One call of torch's attention for each block of ``(N, heads, D)``."""
    sizes = [rows * length for rows, length in blocks]
    grouped = query.shape[1] != key.shape[1]
    outputs = []
    # Split once. Slicing would make a gradient of all N tokens for every block.
    for block, *parts in zip(blocks, *(x.split(sizes) for x in (query, key, value)), strict=True):
        q, k, v = (x.unflatten(0, block).transpose(1, 2) for x in parts)  # (rows, heads, length, D)
        output = scaled_dot_product_attention(q, k, v, enable_gqa=grouped, **options)
        outputs.append(output.transpose(1, 2).flatten(0, 1))  # (rows * length, heads, D)
    return torch.cat(outputs) if len(outputs) > 1 else outputs[0]


def _check(query: Tensor, key: Tensor, value: Tensor, lengths: Tensor) -> None:
    tokens = int(lengths.sum())
    for name, x in {"query": query, "key": key, "value": value}.items():
        if not isinstance(x, Tensor) or not x.is_floating_point():
            found = x.dtype if isinstance(x, Tensor) else f"a {type(x).__name__}"
            raise TypeError(f"{name} must be a tensor of floats, but it is {found}.")
        if x.ndim != 3:
            raise ValueError(
                f"{name} must have shape (N, heads, D), with the rows end to end and no batch "
                f"axis, but has shape {tuple(x.shape)}."
            )
        if x.shape[0] != tokens:
            are_offsets = len(lengths) > 1 and lengths[0] == 0 and lengths[-1] == x.shape[0]
            raise ValueError(
                f"lengths adds up to {tokens}, but {name} of shape {tuple(x.shape)} has "
                f"{x.shape[0]} tokens on its first axis."
                + (" If these are offsets, pass offsets.diff()." if are_offsets else "")
            )
        if x.device != query.device:
            raise ValueError(f"{name} is on {x.device}, but query is on {query.device}.")
        if x.dtype != query.dtype and not _is_autocast(x.device.type):
            raise TypeError(f"{name} has dtype {x.dtype}, but query has {query.dtype}.")
    heads, shared = query.shape[1], key.shape[1]
    if not shared or heads % shared or value.shape[1] != shared:
        raise ValueError(
            f"query has {heads} heads, key {shared} and value {value.shape[1]}. Keys and values "
            "need the same number, and it must divide the query's."
        )
    if query.shape[2] != key.shape[2]:
        raise ValueError(f"query has {query.shape[2]} features a head, but key {key.shape[2]}.")


def _is_autocast(device_type: str) -> bool:
    return torch.amp.is_autocast_available(device_type) and torch.is_autocast_enabled(device_type)
