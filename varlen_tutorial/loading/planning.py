"""Which rows share a batch: sort them by length, cut the sorted list, and split a few batches.

A plan is an ``order`` of the rows, and ``edges``. Batch i is ``order[edges[i] : edges[i + 1]]``.
"""

import heapq
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from varlen_tutorial.sequences.integers import at_least

Indices = NDArray[np.int64]

# Lengths are blurred by up to this fraction before sorting, so that a row meets new
# neighbours every epoch. It costs about the same fraction in padding.
_BLUR = 0.03


class Limits:
    """The most rows, and the most places, that a batch may have."""

    def __init__(self, batch_size: int | None, max_tokens: int | None, multiple_of: int) -> None:
        if batch_size is None and max_tokens is None:
            raise ValueError("Give batch_size, max_tokens or both, to limit a batch.")
        self.batch_size = None if batch_size is None else at_least(1, batch_size, "batch_size")
        self.max_tokens = None if max_tokens is None else at_least(1, max_tokens, "max_tokens")
        self.multiple_of = at_least(1, multiple_of, "multiple_of")

    def widths(self, lengths: Indices) -> Indices:
        """The places that each row takes. An empty one counts too, or any number would fit."""
        return -(-lengths.clip(min=1) // self.multiple_of) * self.multiple_of

    def check_fit(self, lengths: Indices, noun: str, numbers: Sequence[int] | None = None) -> None:
        """Refuse rows that fit in no batch. ``numbers`` names them, if their indices do not."""
        widths = self.widths(lengths)
        too_long = np.flatnonzero(widths > (self.max_tokens or np.inf))
        if len(too_long):
            row = int(too_long[0])
            rounded = f" and is padded to {widths[row]}" if widths[row] != lengths[row] else ""
            raise ValueError(
                f"{noun} {numbers[row] if numbers else row} has length {lengths[row]}{rounded}, "
                f"more than max_tokens={self.max_tokens}. Raise max_tokens to {widths.max()}, or "
                f"shorten or remove the rows that are too long ({len(too_long)} "
                f"{'so far' if numbers else 'in all'})."
            )

    def largest_batches(self, lengths: Indices, edges: Indices) -> Indices:
        """The batch with the greatest rows × width², then the one with the most places."""
        widths = np.maximum.reduceat(self.widths(lengths), edges[:-1]).astype(float)
        places = np.diff(edges) * widths
        return np.array([(places * widths).argmax(), places.argmax()])

    def cut(self, lengths: Indices) -> list[int]:
        """Fill each batch in turn, and return the edges."""
        if self.max_tokens is None:
            return [*range(0, len(lengths), self.batch_size or 1), len(lengths)]
        most_rows = self.batch_size or len(lengths)
        edges: list[int] = []
        rows = width = 0
        for position, length in enumerate(self.widths(lengths).tolist()):
            rows += 1
            if length > width:
                width = length
            if not edges or rows > most_rows or rows * width > self.max_tokens:
                edges.append(position)
                rows, width = 1, length
        return [*edges, len(lengths)]


def plan_batches(
    lengths: Indices,
    limits: Limits,
    random: "np.random.Generator | None",  # quoted, since NumPy loads np.random on first use
    *,
    processes: int = 1,
    count: int | None = None,
) -> tuple[Indices, Indices]:
    """Plan batches, longest first, whose number is a multiple of ``processes``.

    With ``count``, the number that an earlier plan of these rows had, there are just that many.
    """
    order, keys = np.arange(len(lengths)), lengths.astype(float)
    if random is not None:
        order = random.permutation(order)  # so that ties fall differently
        keys *= random.uniform(1 - _BLUR, 1 + _BLUR, len(keys))

    most = count or len(lengths) - len(lengths) % processes
    for key in (keys, lengths):  # Blurring may cost a batch. An exact sort needs the fewest of all.
        order = order[np.argsort(-key[order], kind="stable")]
        edges = limits.cut(lengths[order])
        batches = len(edges) - 1
        if batches <= most:
            splits = count - batches if count else -batches % processes
            return order, halve_fullest(np.array(edges), splits)
    raise ValueError(
        f"{len(lengths)} rows, which need at least {batches} batches, cannot give {processes} "
        "processes equally many without dropping or repeating a row. Allow larger batches, or "
        "use fewer processes."
    )


def halve_fullest(edges: Indices, times: int) -> Indices:
    """Halve the batch with the most rows, again and again."""
    sizes = np.diff(edges)
    fullest = np.argsort(-sizes, kind="stable")[:times]  # no other batch can get a turn
    heap = [(-int(sizes[i]), int(edges[i]), int(edges[i + 1])) for i in fullest]
    middles = []
    for _ in range(times):
        _, start, end = heapq.heappop(heap)
        middle = (start + end) // 2
        middles.append(middle)
        heapq.heappush(heap, (start - middle, start, middle))
        heapq.heappush(heap, (middle - end, middle, end))
    return np.union1d(edges, middles) if middles else edges
