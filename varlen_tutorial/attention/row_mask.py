"""Getting ``varlen_attention`` into a transformers model without changing the model.

transformers hands a 4-D ``attention_mask`` to torch's attention as it is. And torch lets a subclass
of ``Tensor`` take over any function that it is given to, as its own ``causal_lower_right`` mask
does. So our mask holds the lengths in place of N × N values, and does the attention itself.

A registered attention function would need the model switched over to it and back, and gradient
checkpointing runs the layers again after that. A mask is an argument, so it is there again too.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from varlen_tutorial.attention.varlen import varlen_attention


class RowMask(Tensor):
    """Stands for the ``(1, 1, N, N)`` mask that keeps concatenated rows apart."""

    attention: Callable[..., Tensor]

    @classmethod
    def of(cls, lengths: Tensor, causal: bool) -> "RowMask":
        mask = cls(1, 1, 0, 0)  # four axes, and no values
        mask.attention = partial(varlen_attention, lengths=lengths, causal=causal)
        return mask

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is scaled_dot_product_attention:
            return _attend(*args, **kwargs or {})
        result = super().__torch_function__(func, types, args, kwargs)
        if func in (Tensor.detach, Tensor.to, Tensor.cpu):  # as checkpointing and wrappers do
            result.attention = args[0].attention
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
    query, key, value = (x.squeeze(0).transpose(0, 1) for x in (query, key, value))  # (N, heads, D)
    output = attn_mask.attention(query, key, value, scale=scale, dropout=dropout_p)
    return output.transpose(0, 1).unsqueeze(0)  # (1, heads, N, D)
