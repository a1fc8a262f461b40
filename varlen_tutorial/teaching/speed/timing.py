"""Timing things fairly on a machine whose speed drifts."""

import time
from collections.abc import Callable, Mapping
from typing import TypeAlias

import torch

Samples: TypeAlias = dict[str, list[float]]
"""Each contender's measurements, one for each round."""


def seconds(action: Callable[[], object], device: torch.device) -> float:
    """How long ``action()`` takes, including the work that it leaves queued on a GPU."""
    _wait_for(device)
    start = time.perf_counter()
    action()
    _wait_for(device)
    return time.perf_counter() - start


def settle_allocator() -> None:
    """Free one large tensor, as any training run soon does.

    Until then, glibc fetches big tensors afresh from the system, which slows the first races.
    """
    torch.empty(30 * 2**20, dtype=torch.uint8)


def race(
    contenders: Mapping[str, Callable[[], object]],
    device: torch.device,
    *,
    rounds: int = 5,
    at_least_seconds: float = 0.0,
    warm_up: bool = True,
) -> Samples:
    """Warm each contender up, then time them in turns, so that a busy moment slows them all.

    Quick contenders get more rounds, until the race has lasted ``at_least_seconds``.
    """
    settle_allocator()
    for action in contenders.values() if warm_up else ():
        action()
    samples: Samples = {name: [] for name in contenders}
    names, finished, spent = list(contenders), 0, 0.0
    while finished < rounds or spent < at_least_seconds:
        # Each one inherits the caches and the free memory of the last, so the order alternates.
        for name in names[::-1] if finished % 2 else names:
            samples[name].append(seconds(contenders[name], device))
            spent += samples[name][-1]
        finished += 1
    return samples


def _wait_for(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
