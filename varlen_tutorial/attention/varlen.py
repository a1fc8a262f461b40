"""Attention over concatenated rows, in which each row attends to itself alone.

It is torch's own attention, called once for each of the blocks of ``blocks.py``.
"""

import torch
from torch import Tensor

from varlen_tutorial.attention.blocks import attend, plan_blocks
from varlen_tutorial.sequences.integers import Integers
from varlen_tutorial.sequences.lengths import as_lengths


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

    No pair of tokens from different rows is computed. On a CPU no row is padded. On other devices,
    where calls cost more, rows of similar length share a call, padded by at most their own length
    or to 16 tokens.
    For second derivatives, call it inside ``sdpa_kernel(SDPBackend.MATH)``, like torch's attention.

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
    if torch.compiler.is_dynamo_compiling():  # the lengths decide the calls, so there is no graph
        eager = torch.compiler.disable(varlen_attention)
        return eager(query, key, value, lengths, causal=causal, scale=scale, dropout=dropout)
    lengths = as_lengths(lengths)
    _check(query, key, value, lengths)
    if not 0 <= dropout <= 1:
        raise ValueError(f"dropout is {dropout}, but a chance lies between 0 and 1.")
    plan = plan_blocks(lengths, lengths, causal, query.device, query.numel())
    return attend(plan, query, key, value, scale=scale, dropout_p=dropout)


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
