"""All that a model and its loss need to know of each token, kept together as rows are chosen."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from varlen_tutorial.sequences.concatenating import steps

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

    def parts(self, groups: list[list[int]]) -> Iterator[tuple[list[int], Tensor, "Batch"]]:
        """Each group of rows, with the indices of its tokens, and as a batch of its own."""
        starts = self.lengths.cumsum(0) - self.lengths
        for rows in groups:
            lengths = self.lengths[rows]
            tokens = starts[rows].repeat_interleave(lengths) + steps(lengths)
            yield rows, tokens, self.select(tokens, lengths)

    def select(self, tokens: Tensor, lengths: Tensor) -> "Batch":
        """The chosen tokens, as rows of these lengths."""
        inputs = {name: values[tokens] for name, values in self.inputs.items()}
        return Batch(lengths, inputs, self.positions[tokens], self.targets[tokens])

    def needed_for_targets(self) -> Tensor:
        """Each row's length up to its last target. Causal attention hides the rest from that."""
        reach = (steps(self.lengths) + 1) * (self.targets != NO_LABEL)
        row = torch.repeat_interleave(self.lengths)
        return torch.zeros_like(self.lengths).scatter_reduce(0, row, reach, "amax")
