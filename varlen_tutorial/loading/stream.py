"""Bucketing for samples that can only be read in turn: fill a buffer, and bucket that."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from torch.utils.data import get_worker_info

from varlen_tutorial.loading.planning import Limits, at_least, plan_batches

Sample = TypeVar("Sample")


def bucket_stream(
    samples: Iterable[Sample],
    *,
    length: Callable[[Any], int] = len,
    batch_size: int | None = None,
    max_tokens: int | None = None,
    buffer_size: int = 8192,
    seed: int = 0,
    split_workers: bool | None = None,
) -> Iterator[list[Sample]]:
    """Group any iterable's samples into lists of similar length, each sample once.

    It reads a buffer of samples, yields all its batches in a random order, and reads the next.
    So it mixes samples only within a buffer. To use it with a ``DataLoader``, return it from an
    ``IterableDataset``'s ``__iter__``, and give the loader ``batch_size=None``.

    Args:
        samples: Any iterable, even an endless one.
        length: Gives a sample's length, such as ``lambda sample: len(sample["ids"])``.
        batch_size: The most rows in a batch.
        max_tokens: The most places in a padded batch: rows times longest row. Give this,
            ``batch_size`` or both.
        buffer_size: The most samples held at once. A larger buffer leaves less padding.
        seed: Chooses the shuffle. Give each epoch another.
        split_workers: Each of a ``DataLoader``'s workers has its own copy of the dataset. If
            true, they take the samples in turn, which must come in the same order in each. Pass
            false if each worker already reads its own part. If you pass neither, several
            workers give a warning, and nothing is split.

    Raises:
        ValueError: If an argument is missing or out of range or, when it is read, a sample is
            longer than ``max_tokens``.
        TypeError: If a count is not an integer, or ``len`` would count a sample's fields.

    Example:
        >>> words = iter(["a", "stream", "of", "samples"])
        >>> sorted(bucket_stream(words, batch_size=2))
        [['of', 'a'], ['samples', 'stream']]
    """
    limits, seed = Limits(batch_size, max_tokens), at_least(0, seed, "seed")
    if not callable(length):
        raise TypeError(f"length must be a function of a sample, such as len, but is {length!r}.")
    buffer_size = at_least(1, buffer_size, "buffer_size")
    if limits.batch_size is not None and buffer_size > limits.batch_size:
        buffer_size -= buffer_size % limits.batch_size  # or each buffer would end in a short batch

    def batches(numbered: Iterator[tuple[int, Sample]]) -> Iterator[list[Sample]]:
        worker = get_worker_info()
        if worker is not None and worker.num_workers > 1:
            if split_workers:
                numbered = islice(numbered, worker.id, None, worker.num_workers)
            elif split_workers is None:
                warnings.warn(_UNSPLIT.format(worker.num_workers), stacklevel=2)
        random = np.random.default_rng([seed, 0 if worker is None else worker.id])
        while True:
            buffer, lengths = [], []
            for position, sample in islice(numbered, buffer_size):
                buffer.append(sample)
                lengths.append(_measure(sample, position, length, limits))
            if not buffer:
                return
            order, edges = plan_batches(np.array(lengths), limits, random)
            for i in random.permutation(len(edges) - 1):
                yield [buffer[row] for row in order[edges[i] : edges[i + 1]].tolist()]

    return batches(enumerate(samples))


_UNSPLIT = (
    "Each of the {} workers has its own copy of the stream, so every sample may come that many "
    "times. Pass split_workers=True to bucket_stream, or False if each reads its own part."
)


def _measure(sample: Any, position: int, length: Callable[[Any], int], limits: Limits) -> int:
    if length is len and _has_fields(sample):
        raise TypeError(
            f"Sample {position} is a {type(sample).__name__} of fields, and len would count "
            "those. Say which one to measure: length=lambda sample: len(sample[...])."
        )
    steps = length(sample)
    if type(steps) is not int or steps < 0:
        steps = at_least(0, steps, f"The length of sample {position}")
    if limits.max_tokens is not None and steps > limits.max_tokens:
        raise ValueError(
            f"Sample {position} has length {steps}, more than max_tokens={limits.max_tokens}. "
            "Raise max_tokens, or shorten or remove the samples that are too long."
        )
    return steps


def _has_fields(sample: Any) -> bool:
    """Whether it looks like ``{"ids": ids}``, ``(ids, label)`` or ``(source, target)``."""
    if isinstance(sample, tuple | list) and sample:
        ends = [isinstance(item, Sized) for item in (sample[0], sample[-1])]
        holds_rows = isinstance(sample, tuple) and ends[0] and not isinstance(sample[0], str)
        return ends[0] != ends[1] or holds_rows or hasattr(sample, "_fields")
    return isinstance(sample, Mapping)
