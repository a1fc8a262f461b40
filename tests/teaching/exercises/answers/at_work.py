"""Answers to the exercises of chapters 17 and 18."""

from bisect import bisect_left, bisect_right
from collections import Counter
from itertools import accumulate
from math import prod

import torch
import torch.nn.functional as F

from varlen_tutorial import fill_padding, length_mask, unpad
from varlen_tutorial.teaching.exercises.speech import frames_needed, samples_needed, symbol_starts
from varlen_tutorial.teaching.exercises.trainers import audit, my_share, resume_point


def repeats(targets):
    return targets[:, 1:] == targets[:, :-1]


def real(data, lengths):
    return length_mask(lengths, data.shape[1])


def each_row(frames):
    return lambda targets, lengths: torch.tensor([frames(row) for row in unpad(targets, lengths)])


def changes(best):
    return best != F.pad(best[:, :-1], (1, 0))


def kept(starts, best, lengths):
    return starts & (best != 0) & real(best, lengths)


def blanks_dropped_first(best, lengths):
    latest = (torch.arange(best.shape[1]) * (best != 0)).cummax(1).values
    return kept(changes(best.gather(1, latest)), best, lengths)


def undo(frames, layers, before=lambda frames, kernel, stride: (frames - 1) * stride + kernel):
    for kernel, stride in layers:
        frames = before(frames, kernel, stride)
    return frames


def hop(layers):
    return prod(stride for _, stride in layers)


def audit_with(repeated, order=sorted):
    def answer(batches, rows):
        seen = [row for batch in batches for row in batch]
        return order(set(range(rows)) - set(seen)), sorted(repeated(seen, batches))

    return answer


def more_than_once(seen, batches):
    return [row for row, times in Counter(seen).items() if times > 1]


def in_the_order_seen(batches, rows):
    seen = [row for batch in batches for row in batch]
    return sorted(set(range(rows)) - set(seen)), more_than_once(seen, batches)


def dealt(start, step=lambda size, workers: size * workers):
    def answer(stream, rank, size, worker, workers):
        return list(stream[start(rank, size, worker, workers) :: step(size, workers)])

    return answer


def resuming(done, find=bisect_right):
    def answer(counts, step):
        epoch = find(list(accumulate(counts)), step)
        return epoch, done(step, counts, epoch)

    return answer


def rest(step, counts, epoch):
    return step - sum(counts[:epoch])


WRONG = {
    frames_needed: {
        "no blanks": lambda targets, n: n,
        "a blank in every gap": lambda targets, n: 2 * n - 1,
        "padding counted": lambda targets, n: n + repeats(targets).sum(1),
        "padding found by value": lambda t, n: n + (repeats(t) & (t[:, 1:] != 0)).sum(1),
        "mask not shifted": lambda t, n: n + (repeats(t) & real(t, n)[:, :-1]).sum(1),
        "mask as wide as the longest": lambda t, n: n + (repeats(t) & length_mask(n)[:, 1:]).sum(1),
        "padding zeroed": lambda targets, n: n + repeats(fill_padding(targets, n)).sum(1),
        "any duplicate": each_row(lambda row: 2 * len(row) - len(row.unique())),
        "one blank a run": each_row(
            lambda row: len(row) + (row.unique_consecutive(return_counts=True)[1] > 1).sum()
        ),
    },
    symbol_starts: {
        "repeats kept": lambda best, n: (best != 0) & real(best, n),
        "blanks kept": lambda best, n: changes(best) & real(best, n),
        "padding kept": lambda best, n: changes(best) & (best != 0),
        "wraps round": lambda best, n: kept(best != best.roll(1, 1), best, n),
        "last frames": lambda best, n: kept(changes(best.flip(1)).flip(1), best, n),
        "runs into the next row": lambda b, n: kept(changes(b.view(1, -1)).view_as(b), b, n),
        "blanks dropped first": blanks_dropped_first,
    },
    samples_needed: {
        "layers in order": undo,
        "strides only": lambda frames, layers: frames * hop(layers),
        "frames ignored": lambda frames, layers: undo(1, layers[::-1]),
        "frames do not overlap": lambda frames, layers: frames * undo(1, layers[::-1]),
        "the most samples": lambda n, layers: undo(n, layers[::-1], lambda n, k, s: n * s + k - 1),
        "first layer only": lambda frames, layers: undo(frames, layers[:1]),
    },
    audit: {
        "exactly twice": audit_with(lambda seen, _: {r for r in seen if seen.count(r) == 2}),
        "listed each time": audit_with(lambda seen, _: [r for r in seen if seen.count(r) > 1]),
        "once a batch": audit_with(
            lambda seen, bs: {r for r in seen if sum(r in b for b in bs) > 1}
        ),
        "a set's order": audit_with(more_than_once, order=list),
        "the order seen": in_the_order_seen,
        "rows ignored": lambda batches, rows: audit_with(more_than_once)(
            batches, max(map(max, batches), default=0)
        ),
    },
    my_share: {
        "rank ignored": dealt(lambda rank, size, worker, _: worker, lambda size, workers: workers),
        "rank plus worker": dealt(lambda rank, size, worker, workers: rank + worker),
        "workers dealt first": dealt(lambda rank, size, worker, workers: rank * workers + worker),
        "at most two processes": dealt(lambda rank, size, worker, _: rank + worker * min(size, 2)),
        "letters ascend": lambda s, rank, size, i, workers: sorted(s[rank::size][i::workers]),
        "found again by value": lambda s, rank, size, worker, workers: [
            x for x in s if s.index(x) % (size * workers) == rank + worker * size
        ],
    },
    resume_point: {
        "equal epochs": lambda counts, step: divmod(step, counts[0]),
        "always the first epoch": lambda counts, step: (0, step),
        "stays in a finished epoch": resuming(rest, find=bisect_left),
        "modulo this epoch": resuming(lambda step, counts, epoch: step % counts[epoch]),
        "one epoch subtracted": resuming(lambda step, counts, e: step - (e and counts[e - 1])),
    },
}

RAISING = {
    symbol_starts: {
        "mask as wide as the longest": lambda best, n: changes(best) & (best != 0) & length_mask(n),
    },
}

RIGHT = {
    frames_needed: {"by runs": each_row(lambda row: 2 * len(row) - len(row.unique_consecutive()))},
    symbol_starts: {
        "padding made blank": lambda b, n: changes(fill_padding(b, n)) & (fill_padding(b, n) > 0),
    },
    samples_needed: {
        "one frame, then hops": lambda n, layers: undo(1, layers[::-1]) + (n - 1) * hop(layers),
    },
    audit: {"sets": audit_with(more_than_once)},
    my_share: {"two slices": lambda s, rank, size, i, workers: list(s[rank::size][i::workers])},
    resume_point: {"bisected": resuming(rest)},
}
