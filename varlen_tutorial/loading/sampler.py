"""Batches of rows of similar length, so that little of each batch is padding.

An epoch is planned in four moves: sort the rows by length, cut the sorted list into
batches, split batches until every process can have equally many, and shuffle.
"""

from collections.abc import Iterator

import numpy as np
import torch.distributed as dist
from numpy.typing import NDArray
from torch.utils.data import Sampler

from varlen_tutorial.sequences.lengths import Integers, as_integer, as_lengths

# Lengths are blurred by up to this fraction before sorting, so that a row meets new
# neighbours every epoch. It costs about the same fraction in padding.
_BLUR = 0.03


class BucketBatchSampler(Sampler[list[int]]):
    """A ``batch_sampler`` that puts rows of similar length in the same batch.

    Every index appears exactly once an epoch, and ``len`` is exact for the current
    epoch. The order depends on the seed and the epoch alone, so call
    :meth:`set_epoch` before each epoch, or they will all be the same.

    With several processes, build the sampler after ``init_process_group``, with the
    same arguments in each. They share the rows out and all get the same number of
    batches. A few batches are split to get there; no row is dropped or repeated.

    Args:
        lengths: The length of every row of the dataset, in dataset order.
        batch_size: The most rows in a batch.
        max_tokens: The most places in a padded batch: rows times longest row. Give
            this, ``batch_size`` or both.
        shuffle: If false, batches come longest first, the same in every epoch.
        seed: Chooses the shuffle. torch's own random state plays no part.
        rank: Which process this is. By default, its rank in the process group, or 0
            if there is no group.
        world_size: How many processes share the rows. By default, the size of the
            process group, or 1 if there is no group.

    Raises:
        ValueError: If a row is longer than ``max_tokens``, if there are too few rows
            to give every process equally many batches, or if an argument is missing
            or out of range.
        TypeError: If a length or another count is not an integer.

    Example:
        >>> lengths = [2, 9, 3, 8, 2, 3]
        >>> list(BucketBatchSampler(lengths, batch_size=2, shuffle=False))
        [[1, 3], [2, 5], [0, 4]]
        >>> list(BucketBatchSampler(lengths, max_tokens=18, shuffle=False))
        [[1, 3], [2, 5, 0, 4]]
    """

    def __init__(
        self,
        lengths: Integers,
        *,
        batch_size: int | None = None,
        max_tokens: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        self._lengths = as_lengths(lengths).numpy().copy()
        if batch_size is None and max_tokens is None:
            raise ValueError("Give batch_size, max_tokens or both, to limit a batch.")
        if batch_size is not None:
            batch_size = _integer("batch_size", batch_size, at_least=1)
        if max_tokens is not None:
            max_tokens = _integer("max_tokens", max_tokens, at_least=1)
            _check_rows_fit(self._lengths, max_tokens)
        self._batch_size, self._max_tokens = batch_size, max_tokens
        self._shuffle = shuffle
        self._seed = _integer("seed", seed, at_least=0)
        self._rank, self._world_size = _place_in_group(rank, world_size)
        self.set_epoch(0)

    def set_epoch(self, epoch: int) -> None:
        """Plan the batches of an epoch. Until the first call, the epoch is 0.

        Args:
            epoch: The epoch's number, the same in every process.
        """
        epoch = _integer("epoch", epoch, at_least=0)
        random = np.random.default_rng([self._seed, epoch])
        order = np.arange(len(self._lengths))
        keys = self._lengths.astype(float)
        if self._shuffle:
            order = random.permutation(order)  # so that ties fall differently
            keys *= random.uniform(1 - _BLUR, 1 + _BLUR, len(keys))

        order = _longest_first(order, keys)
        edges = self._cut(order)
        if not _can_share(edges, self._world_size):
            # Blurring may have cost a batch. An exact sort needs the fewest of all.
            order = _longest_first(order, self._lengths)
            edges = self._cut(order)
        edges = _split_to_share(edges, self._world_size)

        # Neighbouring batches go to the same step, so processes hardly wait for
        # each other.
        mine = np.arange(self._rank, len(edges) - 1, self._world_size)
        if self._shuffle:
            mine = random.permutation(mine)
        self._order = order
        self._spans = np.column_stack([edges[:-1], edges[1:]])[mine]

    def __iter__(self) -> Iterator[list[int]]:
        # A DataLoader may call this twice an epoch, so it must change nothing.
        order, (starts, ends) = self._order, self._spans.T.tolist()
        return (order[start:end].tolist() for start, end in zip(starts, ends, strict=True))

    def __len__(self) -> int:
        return len(self._spans)

    def _cut(self, order: NDArray[np.int64]) -> list[int]:
        """Fill each batch in turn. Batch i is ``order[edges[i] : edges[i + 1]]``."""
        if self._max_tokens is None:
            return [*range(0, len(order), self._batch_size or 1), len(order)]
        most_rows = self._batch_size or len(order)
        edges: list[int] = []
        rows = width = 0
        # An empty row counts as one step, or any number of them would fit.
        for position, length in enumerate(self._lengths[order].clip(min=1).tolist()):
            rows, width = rows + 1, max(width, length)
            if not edges or rows > most_rows or rows * width > self._max_tokens:
                edges.append(position)
                rows, width = 1, length
        return [*edges, len(order)]


def _longest_first(
    indices: NDArray[np.int64], keys: NDArray[np.int64] | NDArray[np.float64]
) -> NDArray[np.int64]:
    return indices[np.argsort(-keys[indices], kind="stable")]


def _can_share(edges: list[int], world_size: int) -> bool:
    """Whether the rows suffice for the next multiple of ``world_size`` batches."""
    batches, rows = len(edges) - 1, edges[-1]
    return batches + -batches % world_size <= rows


def _split_to_share(edges: list[int], world_size: int) -> list[int]:
    """Halve the batch with the most rows until the batches can be dealt evenly."""
    if not _can_share(edges, world_size):
        raise ValueError(
            f"{edges[-1]} rows, which need at least {len(edges) - 1} batches, cannot "
            f"give {world_size} processes equally many without dropping or repeating "
            "a row. Allow larger batches, or use fewer processes."
        )
    edges = edges.copy()
    while (len(edges) - 1) % world_size:
        fullest = int(np.diff(edges).argmax())
        edges.insert(fullest + 1, (edges[fullest] + edges[fullest + 1]) // 2)
    return edges


def _place_in_group(rank: int | None, world_size: int | None) -> tuple[int, int]:
    if dist.is_available() and dist.is_initialized():
        if world_size is None:
            world_size = dist.get_world_size()
        if rank is None and world_size != 1:
            rank = dist.get_rank()
    world_size = 1 if world_size is None else world_size
    world_size = _integer("world_size", world_size, at_least=1)
    if rank is None and world_size > 1:
        raise ValueError(
            f"world_size is {world_size}, but there is no process group to take the "
            "rank from. Give rank too, or call init_process_group first."
        )
    rank = _integer("rank", 0 if rank is None else rank, at_least=0)
    if rank >= world_size:
        raise ValueError(
            f"rank is {rank}, but world_size is {world_size}. Ranks run from 0 to world_size - 1."
        )
    return rank, world_size


def _check_rows_fit(lengths: NDArray[np.int64], max_tokens: int) -> None:
    too_long = np.flatnonzero(lengths > max_tokens)
    if len(too_long):
        row = too_long[0]
        raise ValueError(
            f"Row {row} has length {lengths[row]}, more than max_tokens={max_tokens}. "
            f"Raise max_tokens to {lengths.max()}, or shorten or remove the rows that "
            f"are too long ({len(too_long)} in all)."
        )


def _integer(name: str, value: int, *, at_least: int) -> int:
    value = as_integer(value, name)
    if value < at_least:
        raise ValueError(f"{name} must be at least {at_least}, but is {value}.")
    return value
