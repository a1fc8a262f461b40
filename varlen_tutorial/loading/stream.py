"""Bucketing for samples that can only be read in turn: fill a buffer, and bucket that."""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, pairwise
from typing import Any, TypeVar

import numpy as np
from torch.utils.data import get_worker_info

from varlen_tutorial.loading.fields import has_fields, has_length
from varlen_tutorial.loading.planning import Limits, halve_fullest, plan_batches
from varlen_tutorial.loading.processes import place_in_group
from varlen_tutorial.sequences.integers import at_least

Sample = TypeVar("Sample")


def bucket_stream(
    samples: Iterable[Sample],
    *,
    length: Callable[[Any], int] | None = None,
    batch_size: int | None = None,
    max_tokens: int | None = None,
    multiple_of: int = 1,
    buffer_size: int = 8192,
    seed: int = 0,
    split_workers: bool | None = None,
    rank: int | None = None,
    world_size: int | None = None,
) -> Iterator[list[Sample]]:
    """Group any iterable's samples into lists of similar length, each sample once.

    It reads a buffer of samples, yields all its batches in a random order, and reads the next.
    So it mixes samples only within a buffer. To use it with a ``DataLoader``, return it from an
    ``IterableDataset``'s ``__iter__``, and give the loader ``batch_size=None``.

    It cannot see whether your reader gives each worker and process a part of its own. So with
    several of either, it refuses to start until you have said who splits the stream.

    Args:
        samples: Any iterable, even an endless one.
        length: Gives a sample's length, such as ``lambda sample: len(sample["ids"])``. By default
            it is ``len``, unless that seems to count fields or channels.
        batch_size: The most rows in a batch.
        max_tokens: The most places in a padded batch: rows times width. Give this,
            ``batch_size`` or both.
        multiple_of: What the width is rounded up to, so that ``max_tokens`` can allow for it.
        buffer_size: How many samples are sorted together. A larger buffer leaves less padding.
        seed: Chooses the shuffle. Give each epoch another. When processes share the stream, it
            changes the order of the batches, but not which samples go together.
        split_workers: Each of a ``DataLoader``'s workers has its own copy of the dataset. If
            true, they take the samples in turn, which must come in the same order in each. Pass
            false if each worker already reads its own part, as with anything that is made from a
            stream of the datasets library.
        rank: Which process this is. A spawned worker cannot look it up, so pass it.
        world_size: How many processes share the stream. Each reads all of it, in the same order,
            and keeps its own batches. All get equally many. Pass 1 if each process already reads
            its own part.

    Raises:
        ValueError: If an argument is missing or out of range or, when it is read, a sample is
            longer than ``max_tokens``.
        TypeError: If a count is not an integer, or ``len`` would count a sample's fields.

    Example:
        >>> words = iter(["a", "stream", "of", "samples"])
        >>> sorted(bucket_stream(words, batch_size=2))
        [['of', 'a'], ['samples', 'stream']]
    """
    limits, seed = Limits(batch_size, max_tokens, multiple_of), at_least(0, seed, "seed")
    if length is not None and not callable(length):
        raise TypeError(f"length must be a function of a sample, such as len, but is {length!r}.")
    buffer_size = at_least(1, buffer_size, "buffer_size")
    if limits.batch_size is not None and buffer_size > limits.batch_size:
        buffer_size -= buffer_size % limits.batch_size  # or each buffer would end in a short batch

    def batches() -> Iterator[list[Sample]]:
        mine, processes = _place(rank, world_size)
        worker, numbered = _share_of_worker(samples, split_workers)
        random = np.random.default_rng([seed, worker])
        # Processes must cut the same batches, even if they were given different seeds.
        cutting = random if processes == 1 else np.random.default_rng([0, worker])
        buffers = _batched_buffers(numbered, buffer_size, length, limits, cutting)
        if processes > 1:
            buffers = _in_whole_steps(buffers, buffer_size, processes)
        for ready in buffers:
            for step in random.permutation(len(ready) // processes):
                yield ready[step * processes + mine]
            ready.clear()  # or two buffers would be alive while the next is read

    return batches()


def _place(rank: int | None, world_size: int | None) -> tuple[int, int]:
    # A spawned worker has no process group, but it has the launcher's variables.
    processes = max(place_in_group()[1], int(os.environ.get("WORLD_SIZE") or 1))
    if world_size is None and processes > 1:
        raise ValueError(
            f"Each of the {processes} processes would get every sample. Pass rank= and world_size= "
            "to bucket_stream, looked up once there is a process group: under Lightning, in "
            "train_dataloader. Or pass world_size=1 if each process already reads its own part."
        )
    return place_in_group(rank, world_size)


def _share_of_worker(samples: Iterable[Any], split: bool | None) -> tuple[int, Iterator[Any]]:
    """This worker's number, and its samples, each with its position in the stream."""
    worker = get_worker_info()
    if worker is None or worker.num_workers == 1:
        return 0, enumerate(samples)
    splits_itself = hasattr(samples, "num_shards")  # as a stream of the datasets library does
    if split and splits_itself:
        raise ValueError(
            "This stream gives each worker its own shards, so splitting it again would lose "
            "samples. Pass split_workers=False."
        )
    if split is None and not splits_itself:
        raise ValueError(
            f"Each of the {worker.num_workers} workers would get every sample. Pass "
            "split_workers=False to bucket_stream if each already reads its own part, as with any "
            "stream from the datasets library. Otherwise pass split_workers=True."
        )
    step = (worker.id, None, worker.num_workers) if split else (None,)
    return worker.id, islice(enumerate(samples), *step)


def _batched_buffers(
    numbered: Iterator[Any], size: int, length: Any, limits: Limits, random: Any
) -> Iterator[list[list[Any]]]:
    """For each buffer, a list of its batches, longest first. The caller may empty that list."""
    is_first = True
    while buffer := list(islice(numbered, size)):
        lengths = np.array([_measure(sample, position, length) for position, sample in buffer])
        if is_first and length is None:
            _check_len_counts_steps([sample for _, sample in buffer])
        limits.check_fit(lengths, "Sample", [position for position, _ in buffer])
        order, edges = plan_batches(lengths, limits, random)
        batches = [[buffer[i][1] for i in order[a:b].tolist()] for a, b in pairwise(edges)]
        is_first, buffer = False, []
        yield batches


def _in_whole_steps(buffers: Iterator[list[Any]], size: int, processes: int) -> Iterator[list[Any]]:
    """The same batches, in lists that the processes can share evenly."""
    held: list[Any] = []
    for batches in buffers:
        held += batches
        if sum(map(len, batches)) < size:
            break
        # The last batches are the fullest. Some wait, to be split if the stream ends here.
        ready = max(0, len(held) // processes - 2) * processes
        yield held[:ready]
        held = held[ready:]
    rows, splits = [sample for batch in held for sample in batch], -len(held) % processes
    if len(rows) < len(held) + splits:
        raise ValueError(
            f"The stream's last {len(rows)} samples cannot give {processes} processes equally many "
            "batches. Allow larger batches, or use fewer processes or workers."
        )
    edges = halve_fullest(np.cumsum([0, *map(len, held)]), splits)
    yield [rows[start:end] for start, end in pairwise(edges)]


def _measure(sample: Any, position: int, length: Callable[[Any], int] | None) -> int:
    if length is None and has_fields(sample):
        raise TypeError(
            f"Sample {position} is a {type(sample).__name__} of fields, and len would count "
            "those. Say which one to measure: length=lambda sample: len(sample[...])."
        )
    steps = (length or len)(sample)
    if type(steps) is not int or steps < 0:
        steps = at_least(0, steps, f"The length of sample {position}")
    return steps


def _check_len_counts_steps(samples: list[Any]) -> None:
    """Refuse pairs of texts, and clips with time last, whose length lies one level down."""
    nested = [s for s in samples if isinstance(s, list | tuple) or getattr(s, "ndim", 0) > 1]
    nested = [s for s in nested if len(s) and has_length(s[0])]
    outer, inner = set(map(len, samples)), {len(sample[0]) for sample in nested}
    are_words = len(outer) > 1 and all(isinstance(sample[0], str) for sample in nested)
    if inner and not are_words and (len(inner) > 1 or max(outer) <= 2 < max(inner)):
        raise TypeError(
            f"len gives {len(nested[0])} for a sample whose first item has a length of "
            f"{len(nested[0][0])}, so it may count fields or channels. Say what to measure, as in "
            "length=lambda pair: max(map(len, pair)) or length=lambda clip: clip.shape[-1]. If len "
            "is right, pass length=len."
        )
