"""Looking inside one step: where its time goes, and how much it writes."""

import os
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd.profiler import profile
from torch.utils._python_dispatch import TorchDispatchMode


def seconds_by_operation(action: Callable[[], object]) -> Counter[str]:
    """The CPU time that each of torch's operations takes, leaving out those that it calls."""
    totals: Counter[str] = Counter()
    for event in profiled(action).key_averages():
        totals[event.key.removeprefix("aten::")] += event.self_cpu_time_total / 1e6
    return totals


def values_written(action: Callable[[], object]) -> Counter[str]:
    """How many values each operation produces: a measure of work that needs no clock.

    Example:
        >>> values_written(lambda: torch.ones(2, 3)[0].exp())
        Counter({'ones': 6, 'exp': 3})
    """
    totals: Counter[str] = Counter()

    class Counting(TorchDispatchMode):
        def __torch_dispatch__(
            self, function: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            result = function(*args, **(kwargs or {}))
            if isinstance(result, torch.Tensor) and not function.is_view:
                totals[function.overloadpacket.__name__] += result.numel()
            return result

    with Counting():
        action()
    return totals


def profiled(action: Callable[[], object], *, profile_memory: bool = False) -> Any:
    """The profiler's record of one call."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or it logs every start and stop
    with profile(profile_memory=profile_memory) as record:
        action()
    return record
