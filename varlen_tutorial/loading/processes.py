"""Which process this is, and whether the others are sharing out the same rows."""

import json
import sys
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from varlen_tutorial.sequences.integers import at_least

PATIENCE = timedelta(seconds=30)


def place_in_group(rank: int | None = None, world_size: int | None = None) -> tuple[int, int]:
    """This process's rank, and how many share the rows. The process group fills in any None."""
    if dist.is_available() and dist.is_initialized():
        if world_size is None:
            world_size = dist.get_world_size()
        if rank is None and world_size != 1:
            rank = dist.get_rank()
    world_size = at_least(1, 1 if world_size is None else world_size, "world_size")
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


def accelerate_is_running() -> bool:
    """Whether this process has made an ``Accelerator``, as ``Trainer`` does."""
    state = sys.modules.get("accelerate.state")
    return state is not None and state.is_initialized()


def differences(ours: dict[str, Any], theirs: dict[str, Any]) -> str:
    """The settings that differ, for a message. It is empty if none does."""
    names = [name for name in ours if ours[name] != theirs.get(name)]
    return ", ".join(f"{name} is {ours[name]} here and {theirs.get(name)} there" for name in names)


class RollCall:
    """Checks that every process takes its share of one plan.

    It goes through the group's store. A collective would wait for ever for one that never comes.
    """

    def __init__(self, settings: dict[str, Any]) -> None:
        """Answer for this process, unless one that came earlier has other settings."""
        store, (rank, world_size) = _store(), place_in_group()
        subject = f"varlen_tutorial/{settings['rows']} rows"
        subject += f"/plan {store.add(f'{subject}/plans of {rank}', 1)}"
        first = json.loads(store.compare_set(subject, "", json.dumps(settings)))
        if differing := differences(settings, first):
            raise RuntimeError(
                f"Another process has other batches, so rows would be lost: {differing}. "
                "Give BucketBatchSampler the same lengths, limits and seed in every process, with "
                "no rank added to the seed. If each has data of its own, pass world_size=1."
            )
        store.set(f"{subject}/{rank}", "here")
        keys = [f"{subject}/{other}" for other in range(world_size)]
        self._awaited = [key for key in keys if not store.check([key])]

    def finish(self) -> None:
        """Refuse to end a pass that some process has not even begun."""
        try:
            if self._awaited:
                _store().wait(self._awaited, PATIENCE)
        except RuntimeError as error:
            raise RuntimeError(
                "This process has read its share of the rows, but after "
                f"{PATIENCE.seconds} s another has not begun on its own, so those would be lost. "
                "If this process should read every row, pass world_size=1 to BucketBatchSampler. "
                "If the others are only slow, call torch.distributed.barrier() before the loop. "
                "If one has raised an error, mend that first."
            ) from error
        self._awaited = []


def _store() -> Any:
    return dist.group.WORLD.get_group_store()  # type: ignore[union-attr]
