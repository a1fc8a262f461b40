"""Measuring memory."""

from collections.abc import Callable
from itertools import accumulate

import torch

from varlen_tutorial.teaching.speed.profiling import profiled


def peak_bytes(action: Callable[[], object], device: torch.device) -> int:
    """The most memory that ``action`` holds at once, from the allocator's own record.

    Example:
        >>> peak_bytes(lambda: [torch.ones(1000).exp() is None for _ in "ab"], torch.device("cpu"))
        8000
    """
    changes = [
        event
        for event in profiled(action, profile_memory=True).kineto_results.events()
        if event.name() == "[memory]" and event.device_type().name.lower() == device.type
    ]
    changes.sort(key=lambda event: event.start_ns())
    return max(accumulate(event.nbytes() for event in changes))
