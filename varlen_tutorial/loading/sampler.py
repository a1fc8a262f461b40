"""Batches of rows of similar length, so that little of each batch is padding.

Every process plans the whole epoch from the seed, and then takes its own batch of each step.
"""

import zlib
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
from torch.utils.data import Sampler

from varlen_tutorial.loading.planning import Indices, Limits, plan_batches
from varlen_tutorial.loading.processes import RollCall, accelerate_is_running, place_in_group
from varlen_tutorial.sequences.integers import Integers, at_least
from varlen_tutorial.sequences.lengths import as_lengths


class BucketBatchSampler(Sampler[list[int]]):
    """A ``batch_sampler`` that puts rows of similar length in the same batch.

    Every index appears exactly once an epoch, in an order that depends on the seed and the epoch
    alone. Several processes share the rows out, and all get the same number of batches. A few
    batches are split to get there; no row is dropped or repeated.

    Give it to a :class:`BucketLoader`, which can resume, and works under accelerate, ``Trainer``
    and Lightning. A plain ``DataLoader`` will do in a loop of your own: build the sampler after
    any ``init_process_group``, and call :meth:`set_epoch` before each epoch.

    Args:
        lengths: The length of every row of the dataset, in dataset order.
        batch_size: The most rows in a batch.
        max_tokens: The most places in a padded batch: rows times width. Give this,
            ``batch_size`` or both.
        multiple_of: What :class:`Collate` rounds the width up to, so that ``max_tokens`` can
            allow for it.
        shuffle: If false, batches come longest first, the same in every epoch.
        longest_first: Begin each epoch with its largest batches, so that memory runs out at once
            or never. First comes the greatest rows × width², which is what attention needs, and
            then the greatest rows × width.
        seed: Chooses the shuffle. It must be the same in every process. torch's own random state
            plays no part.
        rank: Which process this is. By default, its rank in the process group, or 0
            if there is no group.
        world_size: How many processes share the rows. By default, the size of the
            process group, or 1 if there is no group. Pass 1 for a process that reads every row.
        fixed_len: Give every epoch as many batches as the first, as a learning-rate schedule and
            the frameworks need. If false, their number varies a little under ``max_tokens``.

    Raises:
        ValueError: If a row is longer than ``max_tokens``, if there are too few rows
            to give every process equally many batches, or if an argument is missing
            or out of range.
        TypeError: If a length or another count is not an integer.
        RuntimeError: If it is used in a way that would lose or repeat rows. On its first pass, it
            checks that the other processes have the same settings. Before that pass's last batch,
            it waits up to 30 seconds for them to have begun.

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
        multiple_of: int = 1,
        shuffle: bool = True,
        longest_first: bool = False,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        fixed_len: bool = True,
    ) -> None:
        self._lengths = as_lengths(lengths).numpy().copy()
        self._limits = Limits(batch_size, max_tokens, multiple_of)
        self._limits.check_fit(self._lengths, "Row")
        self._shuffle, self._longest_first, self._fixed_len = shuffle, longest_first, fixed_len
        self._seed = at_least(0, seed, "seed")
        self._given_place = rank, world_size
        self._place_when_built = place_in_group(rank, world_size)
        self._epoch: int | None = None
        self._has_run = False
        self._roll_call: RollCall | None = None
        self._first_counts: dict[int, int] = {}  # epoch 0's batches, by the number of processes
        self._planned_for: tuple[int, int] | None = None
        self._plan(0)
        # Only a framework looks for set_epoch one level down, under these two names.
        self.sampler = self.batch_sampler = SimpleNamespace(set_epoch=_refuse_a_framework)

    def set_epoch(self, epoch: int) -> None:
        """Plan the batches of an epoch. Until the first call, the epoch is 0.

        Args:
            epoch: The epoch's number, the same in every process.
        """
        self._epoch = at_least(0, epoch, "epoch")
        self._plan(self._epoch)

    def __len__(self) -> int:
        return self._count(self._epoch or 0)

    def __iter__(self) -> Iterator[list[int]]:
        return self._checked_pass(self._epoch)

    def _checked_pass(self, epoch: int | None) -> Iterator[list[int]]:
        # A pass counts from its first batch, since a DataLoader may call __iter__ twice for it.
        place = place_in_group(*self._given_place)
        if min(place[1], place_in_group()[1]) > 1 and accelerate_is_running():
            _refuse_a_framework()
        if place != self._place_when_built:
            raise RuntimeError(
                "This BucketBatchSampler was built before the process group. Use BucketLoader in "
                "place of DataLoader, or build the sampler after init_process_group. If this "
                "process should read every row, pass world_size=1."
            )
        if epoch is None and self._has_run and self._shuffle:
            raise RuntimeError(
                "This second pass would repeat the first one's batches. Call "
                "sampler.set_epoch(epoch) before each pass, with the same epoch if you mean that."
            )
        self._has_run = True
        yield from self._batches(epoch or 0)

    # What follows also serves BucketLoader, which keeps an epoch of its own.

    def _settings(self) -> dict[str, Any]:
        """All that decides an epoch's batches, in plain numbers."""
        return {
            "rows": len(self._lengths),
            "checksum of the lengths": zlib.crc32(self._lengths.astype("<i8").tobytes()),
            "batch_size": self._limits.batch_size or 0,
            "max_tokens": self._limits.max_tokens or 0,
            "multiple_of": self._limits.multiple_of,
            "shuffle": int(self._shuffle),
            "longest_first": int(self._longest_first),
            "fixed_len": int(self._fixed_len),
            "seed": self._seed if self._shuffle else 0,
            "world_size": place_in_group(*self._given_place)[1],
        }

    def _count(self, epoch: int) -> int:
        """How many batches this process has in an epoch."""
        processes = place_in_group(*self._given_place)[1]
        if self._fixed_len and processes in self._first_counts:
            return self._first_counts[processes] // processes
        return len(self._plan(epoch)[1])

    def _batches(self, epoch: int, skip: int = 0) -> Iterator[list[int]]:
        """This process's batches of an epoch, after the first ``skip``."""
        rank, processes = place = place_in_group(*self._given_place)
        if processes > 1 and place == place_in_group() and self._roll_call is None:
            self._roll_call = RollCall(self._settings())
        order, steps = self._plan(epoch)
        for step, (start, end) in enumerate(steps[skip:, rank].tolist(), start=skip + 1):
            if step == len(steps) and self._roll_call:
                self._roll_call.finish()
            yield order[start:end].tolist()

    def _plan(self, epoch: int) -> tuple[Indices, Indices]:
        """An order of the rows, and each batch's span in it, with shape (steps, processes, 2)."""
        epoch, processes = epoch * bool(self._shuffle), place_in_group(*self._given_place)[1]
        if self._planned_for != (epoch, processes):
            if self._fixed_len and epoch > 0 and processes not in self._first_counts:
                self._plan(0)
            count = self._first_counts[processes] if self._fixed_len and epoch > 0 else None
            random = np.random.default_rng([self._seed, epoch]) if self._shuffle else None
            order, edges = plan_batches(
                self._lengths, self._limits, random, processes=processes, count=count
            )
            # Neighbouring batches go to the same step, so processes hardly wait for each other.
            steps = np.column_stack([edges[:-1], edges[1:]]).reshape(-1, processes, 2)
            turns = np.arange(len(steps)) if random is None else random.permutation(len(steps))
            if self._longest_first and len(steps):
                largest = self._limits.largest_batches(self._lengths[order], edges)
                turns = np.array(list(dict.fromkeys([*largest // processes, *turns])))
            self._planned, self._planned_for = (order, steps[turns]), (epoch, processes)
            if epoch == 0:
                self._first_counts[processes] = len(edges) - 1
        return self._planned


def _refuse_a_framework(epoch: int = 0) -> NoReturn:
    raise RuntimeError(
        "Under accelerate, Trainer or Lightning, a DataLoader would lose or repeat this sampler's "
        "rows. Write BucketLoader in place of DataLoader. For Trainer.evaluate and "
        "Trainer.predict, keep Trainer's own loader."
    )
