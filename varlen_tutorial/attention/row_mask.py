"""Getting our attention into a transformers model without changing the model.

transformers hands a 4-D ``attention_mask`` to torch's attention as it is. And torch lets a subclass
of ``Tensor`` take over any function that it is given to, as its own ``causal_lower_right`` mask
does. So our mask holds a plan of blocks in place of N × N values, and does the attention itself.

A registered attention function would need the model switched over to it and back, and gradient
checkpointing runs the layers again after that. A mask is an argument, so it is there again too.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from varlen_tutorial.attention.blocks import Plan, attend


class RowMask(Tensor):
    """Stands for the ``(1, 1, N, N)`` mask that keeps concatenated rows apart."""

    plan: Plan
    keys: Tensor | None

    @classmethod
    def of(cls, plan: Plan, keys: Tensor | None = None) -> "RowMask":
        """If rows share their beginnings, ``keys`` lists each whole row's places, row after row."""
        mask = cls._make_subclass(cls, torch.empty(1, 1, 0, 0))  # four axes, and no values
        mask.plan, mask.keys = plan, keys
        return mask

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is scaled_dot_product_attention:
            return _attend(*args, **kwargs or {})
        result = super().__torch_function__(func, types, args, kwargs)
        if func in (Tensor.detach, Tensor.to, Tensor.cpu):  # as checkpointing and wrappers do
            result.plan, result.keys = args[0].plan, args[0].keys
        elif isinstance(result, Tensor):
            raise ValueError(
                f"The model gave its mask to {func.__name__}, so it needs padded rows."
            )
        return result


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: RowMask,
    dropout_p: float = 0.0,
    is_causal: bool = False,  # transformers leaves this to the mask
    scale: float | None = None,
    enable_gqa: bool = False,  # the shapes say this
) -> Tensor:
    if torch.compiler.is_dynamo_compiling():  # the lengths decide the calls, so there is no graph
        return torch.compiler.disable(_attend)(query, key, value, attn_mask, dropout_p, scale=scale)
    query, key, value = (x.squeeze(0).transpose(0, 1) for x in (query, key, value))  # (N, heads, D)
    if attn_mask.keys is not None:
        key, value = (x.index_select(0, attn_mask.keys.to(x.device)) for x in (key, value))
    output = attend(attn_mask.plan, query, key, value, scale=scale, dropout_p=dropout_p)
    return output.transpose(0, 1).unsqueeze(0)  # (1, heads, N, D)
