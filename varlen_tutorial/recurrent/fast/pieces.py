"""Stretches of time, run one after another with the state carried between them.

Rows are sorted longest first, so the rows still running at the start of a piece
are always the first few. The others have finished, and their state is set aside.

Here, as everywhere in this folder, tokens are ``(directions, N, features)`` in
packed order, and a state is ``(parts, directions, rows, H)``: two parts, h and c,
for an LSTM, and one otherwise.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class Piece(NamedTuple):
    """Consecutive steps of a packed batch, as the number of rows at each."""

    batch_sizes: list[int]

    @property
    def rows(self) -> int:
        """How many rows are running at the first step."""
        return self.batch_sizes[0]

    def mask(self) -> Tensor:
        """``(steps, rows)``, True where a row has a token."""
        return torch.arange(self.rows) < torch.tensor(self.batch_sizes)[:, None]

    def last_tokens(self) -> Tensor:
        """For each row, the index of its last token in this piece."""
        step_starts = torch.tensor([0, *self.batch_sizes]).cumsum(0)
        return step_starts[self.mask().sum(0) - 1] + torch.arange(self.rows)


def run_in_pieces(
    run_piece: Callable[[Piece, Tensor, Tensor], tuple[Tensor, Tensor]],
    pieces: Sequence[Piece],
    tokens: Tensor,
    state: Tensor,
) -> tuple[Tensor, Tensor]:
    """Chain ``run_piece(piece, tokens, state) -> (output, state)`` over ``pieces``."""
    outputs, finished = [], []
    # One split, not a slice a piece: every slice's gradient is as big as the whole.
    shares = tokens.split([sum(piece.batch_sizes) for piece in pieces], dim=1)
    for piece, share in zip(pieces, shares, strict=True):
        running, ended = state.tensor_split([piece.rows], dim=2)
        output, state = run_piece(piece, share, running)
        outputs.append(output)
        finished.append(ended)
    output = torch.cat(outputs, dim=1) if len(outputs) > 1 else outputs[0]
    return output, torch.cat([state, *reversed(finished)], dim=2)
