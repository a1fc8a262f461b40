"""The base of the explorers whose rows the reader can stretch, add and remove."""

from typing import Any, ClassVar

import torch
import traitlets

from varlen_tutorial.sequences.lengths import Integers, as_lengths
from varlen_tutorial.teaching.explorers import still
from varlen_tutorial.teaching.explorers.explorer import Explorer
from varlen_tutorial.teaching.explorers.shown_lengths import ShownLengths
from varlen_tutorial.teaching.explorers.tokens import Tokens, as_labels, label_steps, numbering
from varlen_tutorial.teaching.palette import ROW_COLOURS

MOST_ROWS = 16  # Beyond this, torch's sort no longer keeps tied rows in order.
MOST_STEPS = 12  # What fits across a phone.


class EditableExplorer(Explorer):
    """An explorer of one small batch.

    Args:
        lengths: The length of each row, as a list, an array or a tensor. The
            ``lengths`` attribute follows the reader's changes, and can be set.
        tokens: For each row, the labels of its steps. Steps with none get the row's
            letter and the step: ``a0``, ``a1``, ``b0``. If the labels are numbers, such
            steps get new numbers, and rows that count 1, 2, 3 go on doing so at any lengths.

    Raises:
        ValueError: If there are over 16 rows, a row has over 12 steps, or there is
            no token to draw.
        TypeError: If a length is not an integer, or ``tokens`` is not nested.
    """

    _page_state = ("lengths",)
    _shortest: ClassVar[int] = 1
    _why_not_empty: ClassVar[str] = "torch cannot pack an empty row"
    _longest = MOST_STEPS
    _filler: ClassVar[str] = ""  # what the still picture shows beyond a row's end

    lengths = traitlets.Any().tag(sync=True)

    def __init__(self, lengths: Integers, *, tokens: Tokens | None = None) -> None:
        lengths = self._checked(lengths)
        setup = {
            "lengths": lengths,  # what Reset goes back to
            **numbering([] if tokens is None else as_labels(tokens)),
            "colours": list(ROW_COLOURS),
            "limits": {
                "rows": MOST_ROWS,
                "shortest": self._shortest,
                "whyNotEmpty": self._why_not_empty,
                "longest": self._longest,
            },
        }
        super().__init__(setup, lengths=lengths)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.lengths})"

    @traitlets.validate("lengths")
    def _validate_lengths(self, proposal: Any) -> list[int]:
        return self._checked(proposal.value)

    def _checked(self, lengths: Integers) -> list[int]:
        values: list[int] = as_lengths(lengths).tolist()
        if len(values) > MOST_ROWS:
            raise ValueError(
                f"lengths has {len(values)} rows, but an explorer draws at most "
                f"{MOST_ROWS}. Pass the first few."
            )
        for row, length in enumerate(values):
            if length < self._shortest:
                raise ValueError(
                    f"Row {row} has length 0, but {self._why_not_empty}. "
                    "Give it a step, or leave it out."
                )
            if length > self._longest:
                raise ValueError(
                    f"Row {row} has length {length}, but this explorer is "
                    f"{self._longest} steps wide. Shorten the row."
                )
        if not any(values):
            raise ValueError(f"lengths is {values}, which leaves nothing to draw. Try [3, 2, 1].")
        return ShownLengths(values)

    def _labels(self) -> list[list[str]]:
        return label_steps(self.lengths, self._setup["tokens"], self._setup["firstNumber"])

    def _rows(self) -> list[torch.Tensor]:
        """Rows of the current lengths, for asking torch what it does with them."""
        return [torch.ones(length) for length in self.lengths]

    def _facts(self) -> dict[str, object]:
        """What the still picture says about the batch, by name."""
        raise NotImplementedError

    def _still(self) -> str:
        width = max(self.lengths)
        lines = []
        for row, labels in enumerate(self._labels()):
            cells = [still.cell(label, row) for label in labels]
            if self._filler:
                cells += [still.cell(self._filler)] * (width - len(labels))
            lines.append((f"row {row}", cells))
        return still.table(lines) + still.facts(self._facts())
