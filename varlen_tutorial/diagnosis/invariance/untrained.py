"""Parameters that start at zero, such as LayerNorm's bias, can hide a leak until training."""

from collections.abc import Iterable

import torch
from torch import nn

NOTE = (
    "The weights as they are hide this, because some of them are still all zero. It shows once "
    "they move, as they will in training."
)


def zero_parameters(modules: Iterable[nn.Module]) -> list[nn.Parameter]:
    """The parameters that are all zero now, and that training would change."""
    return [
        parameter
        for module in modules
        if getattr(module, "padding_idx", None) is None  # that row stays zero for ever
        for parameter in module.parameters(recurse=False)
        if parameter.requires_grad and not parameter.any()
    ]


def nudge(parameters: Iterable[nn.Parameter]) -> None:
    """Give them small values. Only use it inside ``preserved``, which puts the zeros back."""
    generator = torch.Generator().manual_seed(0)
    for parameter in parameters:
        parameter.data.copy_(torch.rand(parameter.shape, generator=generator) / 5)
