"""The explorers of one small batch. Each is drawn by its module in ``web/views``."""

import torch
from torch.nn.utils.rnn import pack_sequence, pad_packed_sequence, pad_sequence

from varlen_tutorial.sequences.concatenating import concatenate
from varlen_tutorial.sequences.lengths import Integers, as_integer, position_ids
from varlen_tutorial.teaching.explorers.editable import MOST_STEPS, EditableExplorer
from varlen_tutorial.teaching.explorers.tokens import Tokens


class RaggedExplorer(EditableExplorer):
    """Ragged rows against the rectangle, and what ``torch.tensor`` makes of them.

    Example:
        >>> explorer = RaggedExplorer([3, 2, 1])
        >>> explorer.lengths = torch.tensor([2, 2])
        >>> explorer
        RaggedExplorer([2, 2])
    """

    _title = "Ragged rows and the rectangle"
    _view = "ragged"
    _shortest = 0
    _filler = "?"

    def _facts(self) -> dict[str, object]:
        try:
            data = torch.tensor([row.tolist() for row in self._rows()])
        except ValueError as error:
            return {"torch.tensor(rows) raises": f"ValueError: {error}"}
        return {"torch.tensor(rows) has shape": tuple(data.shape)}


class PaddingExplorer(EditableExplorer):
    """The padded tensor, its mask, and the share of it that is padding."""

    _title = "Padding, the mask and the waste"
    _view = "padding"
    _shortest = 0
    _filler = "pad"

    def _facts(self) -> dict[str, object]:
        data = pad_sequence(self._rows(), batch_first=True)
        padding = f"{int((data == 0).sum())} of {data.numel()} places"
        return {"shape with batch_first=True": tuple(data.shape), "padding": padding}


class PackingExplorer(EditableExplorer):
    """A player that steps through the packed data, one token at a time."""

    _title = "Packing, token by token"
    _view = "packing"

    def _facts(self) -> dict[str, object]:
        places = [
            torch.tensor([(row, step) for step in range(length)])
            for row, length in enumerate(self.lengths)
        ]
        packed = pack_sequence(places, enforce_sorted=False)
        labels = self._labels()
        return {
            "data": " ".join(labels[row][step] for row, step in packed.data.tolist()),
            "batch_sizes": packed.batch_sizes.tolist(),
        }


class SortingExplorer(EditableExplorer):
    """The sort behind ``enforce_sorted=False``, and its two index fields."""

    _title = "Sorting, and the way back"
    _view = "sorting"

    def _facts(self) -> dict[str, object]:
        packed = pack_sequence(self._rows(), enforce_sorted=False)
        fields = ("sorted_indices", "unsorted_indices")
        return {field: getattr(packed, field).tolist() for field in fields}


class TotalLengthExplorer(EditableExplorer):
    """The width that unpacking gives, with and without ``total_length``.

    Args:
        lengths: The length of each row, at most ``width``.
        width: The width that the input was padded to, at most 12.
        tokens: For each row, the labels of its steps.
    """

    _title = "How wide is the unpacked output?"
    _view = "total_length"
    _filler = "pad"

    def __init__(self, lengths: Integers, width: int = 7, *, tokens: Tokens | None = None) -> None:
        width = as_integer(width, "width")
        if not 1 <= width <= MOST_STEPS:
            raise ValueError(f"width must be from 1 to {MOST_STEPS}, but is {width}.")
        self._longest = width
        super().__init__(lengths, tokens=tokens)

    def __repr__(self) -> str:
        return f"TotalLengthExplorer({self.lengths}, width={self._longest})"

    def _facts(self) -> dict[str, object]:
        packed = pack_sequence(self._rows(), enforce_sorted=False)
        widths: dict[str, object] = {"input width": self._longest}
        for total_length in (None, self._longest):
            output, _ = pad_packed_sequence(packed, total_length=total_length)
            widths[f"unpacked width with {total_length=}"] = len(output)
        return widths


class LabelsExplorer(EditableExplorer):
    """Labels that follow, or lose, their rows after a sort by hand."""

    _title = "Do the labels still match?"
    _view = "labels"

    def _facts(self) -> dict[str, object]:
        order = torch.tensor(self.lengths).argsort(descending=True, stable=True)
        unmoved = int((order == torch.arange(len(order))).sum())
        return {
            "order": order.tolist(),
            "rows beside their own label after the sort": f"{unmoved} of {len(order)}",
            "restore": order.argsort().tolist(),
        }


class AttentionMaskExplorer(EditableExplorer):
    """The query by key mask of one row, in both of torch's conventions."""

    _title = "Which keys may each query see?"
    _view = "attention_mask"
    _shortest = 0
    _filler = "pad"

    def _facts(self) -> dict[str, object]:
        row = self.lengths.index(min(self.lengths))
        keep = torch.arange(max(self.lengths)) < self.lengths[row]
        each = f"each query of row {row}"
        return {
            f"{each}, for scaled_dot_product_attention (True = keep)": keep.tolist(),
            f"{each}, for MultiheadAttention (True = ignore)": (~keep).tolist(),
        }


class GenerationExplorer(EditableExplorer):
    """A batch of prompts as it grows: its mask, its positions, and the place that predicts.

    A prompt has 1 to 8 steps, which leaves room for four new tokens.
    """

    _title = "Generating, token by token"
    _view = "generation"
    _why_not_empty = "an empty prompt has no token to predict from"
    _longest = 8
    _filler = "pad"

    def _facts(self) -> dict[str, object]:
        right, left = (
            pad_sequence(self._rows(), batch_first=True, padding_side=side).long()
            for side in ("right", "left")
        )
        return {
            "padded on the right, rows that predict from padding": [
                row for row, real in enumerate(right[:, -1]) if not real
            ],
            "padded on the left, the mask": left.tolist(),
            "padded on the left, the counted positions": position_ids(left).tolist(),
        }


class ConcatenationExplorer(EditableExplorer):
    """The same rows padded and concatenated, and what crosses from one row into the next."""

    _title = "What crosses the boundary?"
    _view = "concatenation"
    _why_not_empty = "an empty row leaves no trace among concatenated tokens"
    _filler = "pad"

    def _facts(self) -> dict[str, object]:
        batch = concatenate(self._rows())
        return {
            "concatenated": " ".join(label for row in self._labels() for label in row),
            "offsets": batch.offsets.tolist(),
            "positions": batch.positions.tolist(),
            "scores, padded": len(self.lengths) * max(self.lengths) ** 2,
            "scores, concatenated": len(batch.data) ** 2,
        }
