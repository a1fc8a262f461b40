"""Exercises for the chapter on streams and trainers."""

from varlen_tutorial.teaching.exercises.checker import exercise

Batches = list[list[int]]


def _epochs_seen() -> list[tuple[Batches, int]]:
    return [
        ([[1], [0]], 2),
        ([[0, 1], [1]], 3),
        ([[2, 2], [1]], 3),
        ([], 2),
        ([[4, 1], [4, 3], [1, 4]], 6),
        ([[9, 0, 4, 2], [7, 3, 9], [5, 6, 2]], 10),  # a set does not hold 1 and 8 in order
    ]


@exercise(_epochs_seen)
def audit(batches: Batches, rows: int) -> tuple[list[int], list[int]]:
    """The rows that are in no batch, and those that come more than once, each in order."""
    missing, repeated = [], []
    for row in range(rows):
        times = sum(batch.count(row) for batch in batches)
        if times == 0:
            missing.append(row)
        if times > 1:
            repeated.append(row)
    return missing, repeated


def _readers() -> list[tuple[str, int, int, int, int]]:
    sizes = [("pad", 1, 1), ("batch", 1, 2), ("tokens", 2, 1), ("concatenating", 2, 3)]
    return [
        (stream, rank, world_size, worker, num_workers)
        for stream, world_size, num_workers in (*sizes, ("backpropagation", 3, 2))
        for rank in range(world_size)
        for worker in range(num_workers)
    ]


@exercise(_readers)
def my_share(stream: str, rank: int, world_size: int, worker: int, num_workers: int) -> list[str]:
    """Deal the samples to the processes, then each process's samples to its workers."""
    of_process = [sample for i, sample in enumerate(stream) if i % world_size == rank]
    return [sample for i, sample in enumerate(of_process) if i % num_workers == worker]


def _stops() -> list[tuple[list[int], int]]:
    runs = ([2, 2], [1, 3, 2], [3, 2, 4, 3])
    return [(counts, step) for counts in runs for step in range(sum(counts))]


@exercise(_stops)
def resume_point(counts: list[int], step: int) -> tuple[int, int]:
    """The epoch of the next batch after ``step`` batches, and how many of its batches are done."""
    places = [(epoch, done) for epoch, count in enumerate(counts) for done in range(count)]
    return places[step]
