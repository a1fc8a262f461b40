"""Watching the indices that a model looks up, as in a table of positions.

On the CPU an index past the end of a table raises an error. On a GPU it is a device-side assert,
after which nothing in the process works. The checker makes rows and padding of its own, so it has
to know where the tables end.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

_ALONG_A_DIM = ("gather", "scatter", "index_select", "index_add", "index_copy", "index_fill")


class Lookups(TorchDispatchMode):
    """Raises ``IndexError`` for an index that is out of range, before the device sees it."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self.seen: list[tuple[int, int]] = []
        """For each lookup, the size of its table and its largest index."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first call would spend seconds importing the compiler

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for index, lowest, size in _indices(func.__name__.partition(".")[0].strip("_"), args):
            if index.numel():
                low, high = int(index.min()), int(index.max())
                if low < lowest or high >= size:
                    culprit = low if low < lowest else high
                    raise IndexError(f"index {culprit} is out of range for {size} entries")
                self.seen.append((size, high))
        return func(*args, **(kwargs or {}))

    def steps_to_spare(self, shorter: "Lookups") -> float:
        """How many more steps the tables hold, given the lookups of a row one step shorter."""
        # A loop over the steps adds lookups in the middle, so pair them off from both ends.
        pairs = [
            *zip(self.seen, shorter.seen, strict=False),
            *zip(self.seen[::-1], shorter.seen[::-1], strict=False),
        ]
        spare = [
            (size - 1 - now) // (now - before)
            for (size, now), (size_before, before) in pairs
            if size == size_before and now > before
        ]
        return min(spare, default=torch.inf)


def _indices(name: str, args: Any) -> Iterator[tuple[Tensor, int, int]]:
    """Each index tensor of an operation, the lowest value it may hold, and its table's size."""
    if name.startswith("embedding"):
        yield args[1], 0, len(args[0])
    elif name in ("take", "put"):
        yield args[1], -args[0].numel(), args[0].numel()
    elif name.startswith(_ALONG_A_DIM) and args[0].ndim:
        size = args[0].shape[args[1]]
        yield args[2], -size if name == "index_fill" else 0, size
    elif name in ("index", "index_put", "index_put_impl"):
        axis = 0
        for index in args[1]:
            is_mask = index is not None and index.dtype in (torch.bool, torch.uint8)
            if index is not None and not is_mask and axis < args[0].ndim:
                yield index, -args[0].shape[axis], args[0].shape[axis]
            axis += index.ndim if is_mask else 1
