"""The two questions that the chapters ask of a pair of results."""

import torch
from torch import Tensor


def same(first: Tensor, second: Tensor) -> bool:
    """Whether two tensors have one shape and, to float32 rounding, the same values.

    Example:
        >>> same(torch.tensor([0.1]) * 3, torch.tensor([0.3])), same(torch.ones(1), torch.ones(2))
        (True, False)
    """
    return first.shape == second.shape and torch.allclose(first.cpu(), second.cpu(), atol=1e-5)


def gap(first: Tensor, second: Tensor) -> float:
    """The largest difference between two tensors of one shape.

    Example:
        >>> gap(torch.tensor([1.0, 2.0]), torch.tensor([1.5, 0.0]))
        2.0
    """
    if first.shape != second.shape:
        raise ValueError(f"The shapes differ: {tuple(first.shape)} and {tuple(second.shape)}.")
    return (first.detach().cpu() - second.detach().cpu()).abs().max().item()
