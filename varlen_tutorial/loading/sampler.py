"""Batches of rows of similar length, so that little of each batch is padding.

Every process plans the whole epoch from the seed, and then takes its own batch of each step.
"""

import warnings
from collections.abc import Iterator
from itertools import islice
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch.distributed as dist
from torch.utils.data import Sampler

from varlen_tutorial.loading.callers import Callers, lightning_position
from varlen_tutorial.loading.planning import Indices, Limits, at_least, plan_batches
from varlen_tutorial.sequences.lengths import Integers, as_lengths

_BUILT_EARLY = (
    "This BucketBatchSampler was built before the process group, so every process would get "
    "every row. Build it after init_process_group, or in a trainer's train_dataloader or "
    "get_train_dataloader. If every process should get every row, pass world_size=1."
)
_READ_TOO_SOON = (
    "Lightning's workers began to read before the checkpoint was loaded, so this epoch would "
    "repeat some rows and miss others. In configure_optimizers, count the steps from "
    "len(self.train_dataloader()) instead of from trainer.estimated_stepping_batches."
)


class BucketBatchSampler(Sampler[list[int]]):
    """A ``batch_sampler`` that puts rows of similar length in the same batch.

    Every index appears exactly once an epoch, and ``len`` is exact for the current
    epoch. The order depends on the seed and the epoch alone, so in a loop of your own
    call :meth:`set_epoch` before each epoch, or they will all be the same.

    With several processes, build the sampler after ``init_process_group``, with the
    same arguments in each. They share the rows out and all get the same number of
    batches. A few batches are split to get there; no row is dropped or repeated.

    accelerate, transformers' ``Trainer`` and Lightning set the epoch for you, and the last
    two resume in the middle of one. In a loader that accelerate has prepared, the sampler
    leaves the sharing out to accelerate. Lightning needs ``use_distributed_sampler=False``,
    and the sampler built in ``train_dataloader``.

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
        fixed_len: If true, every epoch has as many batches as epoch 0, as a learning-rate
            schedule needs. Otherwise their number varies a little under ``max_tokens``.
            Inside a framework it is always fixed.

    Raises:
        ValueError: If a row is longer than ``max_tokens``, if there are too few rows
            to give every process equally many batches, or if an argument is missing
            or out of range.
        TypeError: If a length or another count is not an integer.
        RuntimeError: If a framework uses it in a way that would lose or repeat rows.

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
        fixed_len: bool = False,
    ) -> None:
        self._lengths = as_lengths(lengths).numpy().copy()
        self._limits = Limits(batch_size, max_tokens)
        if self._limits.max_tokens is not None:
            _check_rows_fit(self._lengths, self._limits.max_tokens)
        self._shuffle, self._fixed_len = shuffle, fixed_len
        self._seed = at_least(0, seed, "seed")
        self._rank, self._world_size = _place_in_group(rank, world_size)
        self._world_size_given = world_size is not None
        self._epoch, self._epoch_set_by_hand = 0, False
        self._lightning_began_at: tuple[int, int] | None = None
        self._first_counts: dict[int, int] = {}  # epoch 0's batches, by the number of processes
        self._planned_for: tuple[int, int, int | None] | None = None
        self._plan(0, self._world_size)
        # The frameworks look for set_epoch one level down, under these two names.
        self.sampler = self.batch_sampler = SimpleNamespace(set_epoch=self.set_epoch)

    def set_epoch(self, epoch: int) -> None:
        """Plan the batches of an epoch. Until the first call, the epoch is 0.

        For the next pass over the data, your own call overrules a framework's.

        Args:
            epoch: The epoch's number, the same in every process.
        """
        epoch, callers = at_least(0, epoch, "epoch"), Callers()
        if not callers.directly_a_framework:
            self._epoch, self._epoch_set_by_hand = epoch, True
            self._spans(callers)
        elif not self._epoch_set_by_hand:
            self._epoch, self._fixed_len = epoch, True
        if self._lightning_began_at and (loop := callers.lightning_loop("on_advance_start", self)):
            position = lightning_position(loop)
            if position[1] > 0 and position != self._lightning_began_at:
                raise RuntimeError(_READ_TOO_SOON)

    def __iter__(self) -> Iterator[list[int]]:
        # A DataLoader may call this twice an epoch, so it must not count the epochs.
        callers = Callers()
        self._check_use(callers)
        self._lightning_began_at = None
        if loop := callers.lightning_loop("setup_data", self):
            return self._batches_left(loop)
        # After skip_first_batches, accelerate's set_epoch does not reach this far down.
        loader = callers.find("DataLoaderShard.") if callers.dealing_to > 1 else None
        return self._batches(callers, self._epoch if loader is None else loader.iteration)

    def __len__(self) -> int:
        callers = Callers()
        starting = callers.find("Trainer.set_initial_training_values", "_FitLoop.setup_data")
        if starting and self._missed_the_group(callers):
            raise RuntimeError(_BUILT_EARLY)
        return len(self._spans(callers))

    def _batches(self, callers: Callers, epoch: int) -> Iterator[list[int]]:
        if not self._epoch_set_by_hand:
            self._epoch = epoch
        elif callers.any_framework:
            self._epoch_set_by_hand = False  # it holds for this pass only
        spans, order = self._spans(callers).tolist(), self._order
        return (order[start:end].tolist() for start, end in spans)

    def _batches_left(self, loop: Any) -> Iterator[list[int]]:
        """Lightning opens its loader before it sets the epoch, and skips nothing on resuming."""
        epoch, done = self._lightning_began_at = lightning_position(loop)
        yield from islice(self._batches(Callers(), epoch), done, None)

    def _spans(self, callers: Callers) -> Indices:
        """Where in ``self._order`` each batch that this caller should get starts and ends."""
        self._fixed_len |= callers.any_framework  # they read len once, and rely on it ever after
        processes = callers.dealing_to
        if processes > 1 and (processes == self._world_size or not self._world_size_given):
            # accelerate keeps one batch of each step for this process, so it must get them all.
            return self._plan(self._epoch, processes).reshape(-1, 2)
        return self._plan(self._epoch, self._world_size)[:, self._rank]

    def _plan(self, epoch: int, processes: int) -> Indices:
        """The span of every batch of an epoch, with shape (steps, processes, 2)."""
        count = None
        if self._fixed_len and epoch > 0:
            if processes not in self._first_counts:
                self._plan(0, processes)
            count = self._first_counts[processes]
        if self._planned_for != (epoch, processes, count):
            random = np.random.default_rng([self._seed, epoch]) if self._shuffle else None
            self._order, edges = plan_batches(
                self._lengths, self._limits, random, processes=processes, count=count
            )
            # Neighbouring batches go to the same step, so processes hardly wait for each other.
            together = processes if self._world_size > 1 else 1
            steps = np.column_stack([edges[:-1], edges[1:]]).reshape(-1, together, 2)
            if random is not None:
                steps = steps[random.permutation(len(steps))]
            self._steps = steps.reshape(-1, processes, 2)
            self._planned_for = (epoch, processes, count)
            if epoch == 0:
                self._first_counts[processes] = len(edges) - 1
        return self._steps

    def _check_use(self, callers: Callers) -> None:
        """Speak up where rows would be lost or repeated."""
        if callers.nearest.startswith("torch.utils.data.sampler.") and callers.fetching_trainer:
            raise RuntimeError(
                "BucketBatchSampler yields batches, but Trainer is using it as a sampler of rows. "
                "Override get_train_dataloader instead, and return "
                "DataLoader(dataset, batch_sampler=sampler, collate_fn=collate)."
            )
        if callers.find("DataLoaderDispatcher.") is not None:
            if self._world_size > 1:
                raise RuntimeError(
                    "With dispatch_batches, only process 0 reads, and the other processes' rows "
                    "would be lost. Pass dispatch_batches=False to accelerate."
                )
        elif self._missed_the_group(callers):
            warnings.warn(_BUILT_EARLY, stacklevel=3)  # it may be meant, as when evaluating

    def _missed_the_group(self, callers: Callers) -> bool:
        alone = self._world_size == callers.dealing_to == 1 and not self._world_size_given
        return alone and _place_in_group(None, None)[1] > 1


def _place_in_group(rank: int | None, world_size: int | None) -> tuple[int, int]:
    if dist.is_available() and dist.is_initialized():
        if world_size is None:
            world_size = dist.get_world_size()
        if rank is None and world_size != 1:
            rank = dist.get_rank()
    world_size = 1 if world_size is None else world_size
    world_size = at_least(1, world_size, "world_size")
    if rank is None and world_size > 1:
        raise ValueError(
            f"world_size is {world_size}, but there is no process group to take the "
            "rank from. Give rank too, or call init_process_group first."
        )
    rank = at_least(0, 0 if rank is None else rank, "rank")
    if rank >= world_size:
        raise ValueError(
            f"rank is {rank}, but world_size is {world_size}. Ranks run from 0 to world_size - 1."
        )
    return rank, world_size


def _check_rows_fit(lengths: Indices, max_tokens: int) -> None:
    too_long = np.flatnonzero(lengths > max_tokens)
    if len(too_long):
        row = too_long[0]
        raise ValueError(
            f"Row {row} has length {lengths[row]}, more than max_tokens={max_tokens}. "
            f"Raise max_tokens to {lengths.max()}, or shorten or remove the rows that "
            f"are too long ({len(too_long)} in all)."
        )
