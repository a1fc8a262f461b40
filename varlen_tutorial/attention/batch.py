"""All that a model and its loss need to know of each token, kept together as rows are chosen."""

from typing import NamedTuple

import torch
from torch import Tensor

NO_LABEL = -100


class Batch(NamedTuple):
    """Rows laid end to end, on the CPU. Every tensor but ``lengths`` is ``(N,)``."""

    lengths: Tensor
    inputs: dict[str, Tensor]
    """``input_ids``, and whatever else the tokenizer gave that the model reads."""
    positions: Tensor
    """The ``position_ids`` that the model would give each row alone."""
    targets: Tensor
    """What each token must predict: the next label of its own row, or ``NO_LABEL``."""

    def tokens_of(self, rows: list[int]) -> Tensor:
        """The indices of these rows' tokens, row after row."""
        starts, lengths = (self.lengths.cumsum(0) - self.lengths)[rows], self.lengths[rows]
        return starts.repeat_interleave(lengths) + steps(lengths)

    def select(self, tokens: Tensor, lengths: Tensor) -> "Batch":
        """The chosen tokens, as rows of these lengths."""
        inputs = {name: values[tokens] for name, values in self.inputs.items()}
        return Batch(lengths, inputs, self.positions[tokens], self.targets[tokens])

    def needed_for_targets(self) -> Tensor:
        """Each row's length up to its last target. Causal attention hides the rest from that."""
        reach = (steps(self.lengths) + 1) * (self.targets != NO_LABEL)
        row = torch.repeat_interleave(self.lengths)
        return torch.zeros_like(self.lengths).scatter_reduce(0, row, reach, "amax")


def steps(lengths: Tensor) -> Tensor:
    """Each token's step in its own row.

    Example:
        >>> steps(torch.tensor([3, 0, 2]))
        tensor([0, 1, 2, 0, 1])
    """
    starts = (lengths.cumsum(0) - lengths).repeat_interleave(lengths)
    return torch.arange(len(starts), device="cpu") - starts
