"""The explorer of a whole dataset's batches. The real samplers make what it shows."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
import traitlets
from torch.utils.data import BatchSampler, RandomSampler

from varlen_tutorial.loading.sampler import BucketBatchSampler
from varlen_tutorial.sequences.lengths import Integers, as_lengths
from varlen_tutorial.teaching.explorers import still
from varlen_tutorial.teaching.explorers.explorer import Explorer
from varlen_tutorial.teaching.explorers.shown_lengths import ShownLengths

_BATCH_SIZES = (8, 16, 32, 64, 128)
_BATCHES_DRAWN = 5


class BatchingExplorer(Explorer):
    """Random, bucketed and token-budget batches of a dataset, and their padding.

    Args:
        lengths: The length of every row of the dataset. The ``lengths`` attribute
            can be set, which plans the batches again.

    Raises:
        ValueError: If a row is empty, or there are no rows.
        TypeError: If a length is not an integer.

    Example:
        >>> BatchingExplorer(range(1, 501))
        BatchingExplorer(500 rows of 1 to 500 steps)
    """

    _title = "Three ways to make batches"
    _view = "batching"
    _page_state = ("_summary",)

    lengths = traitlets.Any()
    _summary = traitlets.Dict().tag(sync=True)

    def __init__(self, lengths: Integers) -> None:
        super().__init__({}, lengths=_checked(lengths))

    def __repr__(self) -> str:
        steps = f"{min(self.lengths)} to {max(self.lengths)} steps"
        return f"BatchingExplorer({len(self.lengths)} rows of {steps})"

    @traitlets.validate("lengths")
    def _validate_lengths(self, proposal: Any) -> list[int]:
        return _checked(proposal.value)

    @traitlets.observe("lengths")
    def _plan(self, _change: Any) -> None:
        lengths = self.lengths
        bucketed = partial(BucketBatchSampler, lengths, world_size=1)
        # Powers of two, from the first that holds the longest row.
        budgets = [2 ** ((max(lengths) - 1).bit_length() + i) for i in range(5)]

        samplers: dict[str, dict[int, Iterable[list[int]]]] = {
            "Random": {size: _random(lengths, size) for size in _BATCH_SIZES},
            "Bucketed": {size: bucketed(batch_size=size) for size in _BATCH_SIZES},
            "Token budget": {size: bucketed(max_tokens=size) for size in budgets},
        }
        epochs = {
            name: {str(size): _epoch(lengths, each) for size, each in by_size.items()}
            for name, by_size in samplers.items()
        }
        self._summary = {"rows": len(lengths), "tokens": sum(lengths), "epochs": epochs}

    def _still(self) -> str:
        shares: dict[str, object] = {}
        for name, epochs in self._summary["epochs"].items():
            size, unit = (list(epochs)[1], "places") if name == "Token budget" else ("32", "rows")
            padding = 1 - self._summary["tokens"] / epochs[size]["places"]
            shares[f"{name}, {size} {unit} a batch"] = f"{padding:.0%} padding"
        return still.facts(shares)


def _checked(lengths: Integers) -> list[int]:
    values: list[int] = as_lengths(lengths).tolist()
    if not values:
        raise ValueError("lengths is empty. Pass the length of each row of a dataset.")
    if 0 in values:
        raise ValueError(
            f"Row {values.index(0)} has length 0, and a batch of empty rows cannot be "
            "drawn. Leave the empty rows out."
        )
    return ShownLengths(values)


def _random(lengths: list[int], batch_size: int) -> Iterable[list[int]]:
    shuffled = RandomSampler(lengths, generator=torch.Generator().manual_seed(0))
    return BatchSampler(shuffled, batch_size, drop_last=False)


def _epoch(lengths: list[int], sampler: Iterable[list[int]]) -> dict[str, Any]:
    """An epoch's totals, and its first batches as (length, how many rows) pairs."""
    batches = [[lengths[index] for index in batch] for batch in sampler]
    places = [len(batch) * max(batch) for batch in batches]
    return {
        "batches": len(batches),
        "places": sum(places),
        "largest": max(places),
        "first": [
            sorted(Counter(batch).items(), reverse=True) for batch in batches[:_BATCHES_DRAWN]
        ],
    }
