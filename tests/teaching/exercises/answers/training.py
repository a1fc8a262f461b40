"""Answers to the exercises of chapters 7 to 10."""

import torch

from varlen_tutorial import fill_padding, length_mask, masked_mean, pad, position_ids
from varlen_tutorial.teaching.exercises.attention import positions_in_rows, window_mask
from varlen_tutorial.teaching.exercises.loading import (
    chunk_lengths,
    cut_by_budget,
    next_token_batch,
)
from varlen_tutorial.teaching.exercises.masks import (
    dilated_lengths,
    row_variance,
    whole_row_accuracy,
)
from varlen_tutorial.teaching.exercises.two_models import dataset_accuracy, precision_and_recall


def real(data, lengths):
    return data[length_mask(lengths, data.shape[1])]


def squares(data, lengths):
    return (data - masked_mean(data, lengths)[:, None]) ** 2


def padding_squared_too(data, lengths):
    return squares(fill_padding(data, lengths), lengths).sum(1) / lengths


def zeros_are_padding(data, lengths):
    data = data.nan_to_num()
    return masked_mean(squares(data, data != 0), data != 0)


def rows_right(wrong, lengths):
    return (~fill_padding(wrong, lengths).any(1)).float().mean()


def after(covered):
    def answer(lengths, kernel, stride, padding, dilation):
        return (lengths + 2 * padding - covered(kernel, dilation)) // stride + 1

    return answer


def shifted(rows, fill=-100):
    inputs, lengths = pad([row[:-1] for row in rows])
    return inputs, pad([row[1:] for row in rows], padding_value=fill).data, lengths


def shifted_after_padding(rows):
    data, lengths = pad(rows)
    return data[:, :-1], pad(rows, padding_value=-100).data[:, 1:], lengths - 1


def targets_masked_by_value(rows):
    inputs, targets, lengths = shifted(rows, fill=0)
    return inputs, targets.masked_fill(targets == 0, -100), lengths


def inputs_mended(rows):
    inputs, targets, lengths = shifted_after_padding(rows)
    return fill_padding(inputs, lengths), targets, lengths


def cut_when(is_full):
    def cut(lengths, max_tokens):
        batches = []
        for index, length in enumerate(lengths):
            if not batches or is_full([*(lengths[i] for i in batches[-1]), length], max_tokens):
                batches.append([])
            batches[-1].append(index)
        return batches

    return cut


def width_never_reset(lengths, max_tokens):
    widths = [max(lengths[: index + 1]) for index in range(len(lengths))]
    return cut_when(lambda rows, budget: len(rows) * max(rows) > budget)(widths, max_tokens)


def steps_left(lengths, size, extra=0):
    return lengths - torch.arange(0, lengths.max() + extra, size)[:, None]


def ratios(guesses, tags):
    return (guesses * tags).sum() / guesses.sum(), (guesses * tags).sum() / tags.sum()


def mean_of_row_ratios(guesses, tags, lengths):
    guesses, tags = fill_padding(guesses, lengths), fill_padding(tags, lengths)
    hits = (guesses * tags).sum(1)
    return (hits / guesses.sum(1)).nanmean(), (hits / tags.sum(1)).nanmean()


def weighted_by(weight):
    def answer(batches):
        total = sum(real(g == t, n).float().mean() * weight(t, n) for g, t, n in batches)
        return total / sum(weight(t, n) for _, t, n in batches)

    return answer


def counting_padding(batches):
    return torch.cat([(g == t).flatten() for g, t, _ in batches]).float().mean()


def running_mean(batches):
    means = [real(g == t, n).float().mean() for g, t, n in batches]
    mean, before = 0, 0
    for batch_mean, (_, _, lengths) in zip(means, batches, strict=True):
        mean = (mean * before + batch_mean * lengths.sum()) / (before + lengths.sum())
        before = lengths.sum()
    return mean


def gaps(width):
    return torch.arange(width)[:, None] - torch.arange(width)


def keys(lengths):
    return length_mask(lengths)[:, None]


def near(lengths, window):
    return gaps(lengths.max()).abs() <= window


def restarting(offsets, starts):
    return torch.arange(offsets[-1]) - starts.repeat_interleave(offsets.diff())


def rows_counted_by_marks(offsets):
    marks = torch.isin(torch.arange(offsets[-1]), offsets)
    return torch.arange(offsets[-1]) - offsets[marks.cumsum(0) - 1]


WRONG = {
    row_variance: {
        "mean not subtracted": lambda data, n: masked_mean(data**2, n),
        "padding squared too": padding_squared_too,
        "padding found by value": zeros_are_padding,
        "NaN times 0": lambda data, n: (
            (squares(data, n) * length_mask(n, data.shape[1])).sum(1) / n
        ),
        "divided by n - 1": lambda data, n: squares(data, n).nansum(1) / (n - 1).clamp(min=1),
        "the batch's mean": lambda data, n: masked_mean((data - data.nanmean()) ** 2, n),
        "means not made a column": lambda data, n: masked_mean((data - data.nanmean(1)) ** 2, n),
    },
    whole_row_accuracy: {
        "padding counted": lambda a, b, n: (a == b).all(dim=1).float().mean(),
        "share of tokens": lambda a, b, n: real(a == b, n).float().mean(),
        "padding found by value": lambda a, b, n: ((a == b) | (b == 0)).all(1).float().mean(),
        "last token skipped": lambda a, b, n: rows_right(a != b, n - 1),
        "mistakes cancel": lambda a, b, n: (fill_padding(a - b, n).sum(1) == 0).float().mean(),
        "two classes": lambda a, b, n: rows_right(a.logical_xor(b), n),
        "mask as wide as the longest": lambda a, b, n: (
            ((a == b) | ~length_mask(n)).all(1).float().mean()
        ),
        "divided by the width": lambda a, b, n: rows_right(a != b, n) * len(n) / a.shape[1],
        "a full row is the width": lambda a, b, n: (
            (fill_padding(a == b, n).sum(1) == a.shape[1]).float().mean()
        ),
    },
    dilated_lengths: {
        "dilation ignored": after(lambda kernel, dilation: kernel),
        "kernel times dilation": after(lambda kernel, dilation: kernel * dilation),
        "kernel is 3": after(lambda kernel, dilation: 2 * dilation + 1),
        "dilation is at most 2": after(lambda k, dilation: 2 * k - 1 if dilation > 1 else k),
        "kernel plus dilation": after(lambda kernel, dilation: kernel + dilation - 1),
        "padded on one side": lambda n, k, stride, p, d: (n + p - d * (k - 1) - 1) // stride + 1,
        "padding dilated too": lambda n, k, s, p, d: (n + d * (2 * p - k + 1) - 1) // s + 1,
    },
    next_token_batch: {
        "shifted after padding": shifted_after_padding,
        "padding found by value": targets_masked_by_value,
        "targets padded with 0": lambda rows: shifted(rows, fill=0),
        "lengths of the rows": lambda rows: (*shifted(rows)[:2], pad(rows).lengths),
        "lengths by value": lambda rows: (*shifted(rows)[:2], (shifted(rows)[0] != 0).sum(1)),
        "single ids dropped": lambda rows: shifted([row for row in rows if len(row) > 1]),
    },
    cut_by_budget: {
        "padding not counted": cut_when(lambda rows, budget: sum(rows) > budget),
        "first is longest": cut_when(lambda rows, budget: len(rows) * rows[0] > budget),
        "last is longest": cut_when(lambda rows, budget: len(rows) * rows[-1] > budget),
        "full is too full": cut_when(lambda rows, budget: len(rows) * max(rows) >= budget),
        "longer of the last two": cut_when(lambda rows, n: len(rows) * max(rows[-2:]) > n),
        "width never reset": width_never_reset,
    },
    chunk_lengths: {
        "goes negative": lambda n, size: steps_left(n, size).clamp(max=size),
        "never empty": lambda n, size: steps_left(n, size).clamp(1, size),
        "a chunk too many": lambda n, size: steps_left(n, size, extra=1).clamp(0, size),
        "rows first": lambda n, size: steps_left(n, size).clamp(0, size).T,
        "whole chunks only": lambda n, size: steps_left(n, size)[: n.max() // size].clamp(0, size),
        "first is longest": lambda n, size: (n - torch.arange(0, n[0], size)[:, None]).clamp(
            0, size
        ),
    },
    precision_and_recall: {
        "padding counted": lambda g, t, n: ratios(g, t),
        "swapped": lambda g, t, n: ratios(real(t, n), real(g, n)),
        "only guesses masked": lambda g, t, n: ratios(fill_padding(g, n), t),
        "only tags masked": lambda g, t, n: ratios(g, fill_padding(t, n)),
        "mean of the rows' ratios": mean_of_row_ratios,
    },
    dataset_accuracy: {
        "mean of means": weighted_by(lambda tags, n: 1),
        "weighted by rows": weighted_by(lambda tags, n: len(n)),
        "weighted by places": weighted_by(lambda tags, n: tags.numel()),
        "padding counted": counting_padding,
        "last batch only": lambda batches: weighted_by(lambda tags, n: 1)(batches[-1:]),
        "count not accumulated": running_mean,
    },
    window_mask: {
        "window ignored": lambda n, window: keys(n) & keys(n).mT,
        "queries masked too": lambda n, window: near(n, window) & keys(n) & keys(n).mT,
        "queries masked instead": lambda n, window: near(n, window) & keys(n).mT,
        "one side only": lambda n, window: (gaps(n.max()) <= window) & keys(n),
        "one too narrow": lambda n, window: near(n, window - 1) & keys(n),
        "window is at most 1": lambda n, window: near(n, min(window, 1)) & keys(n),
        "as many steps as rows": lambda n, window: (
            (gaps(len(n)).abs() <= window) & (torch.arange(len(n)) < n[:, None, None])
        ),
    },
    positions_in_rows: {
        "never restart": lambda offsets: torch.arange(offsets[-1]),
        "from the row's end": lambda offsets: restarting(offsets, offsets[1:]),
        "equal rows": lambda offsets: torch.arange(offsets[-1]) % offsets[1],
        "modulo own length": lambda offsets: (
            torch.arange(offsets[-1]) % offsets.diff().repeat_interleave(offsets.diff())
        ),
        "no row is empty": rows_counted_by_marks,
    },
}

RAISING = {
    row_variance: {
        "mask as wide as the longest": lambda data, n: (
            pad(squares(data, n)[length_mask(n)].split(n.tolist())).data.sum(1) / n
        ),
    },
}

RIGHT = {
    row_variance: {
        "NaN skipped": lambda data, n: ((data - data.nanmean(1, keepdim=True)) ** 2).nanmean(1),
        "from the moments": lambda data, n: masked_mean(data**2, n) - masked_mean(data, n) ** 2,
    },
    whole_row_accuracy: {
        "counted": lambda a, b, n: (fill_padding(a == b, n).sum(1) == n).sum().item() / len(n),
    },
    dilated_lengths: {"gaps added": after(lambda k, dilation: k + (k - 1) * (dilation - 1))},
    next_token_batch: {"shifted after padding, then mended": inputs_mended},
    cut_by_budget: {"places": cut_when(lambda rows, budget: len(rows) * max(rows) > budget)},
    chunk_lengths: {"clamped": lambda n, size: steps_left(n, size).clamp(0, size)},
    precision_and_recall: {"selected": lambda g, t, n: ratios(real(g, n), real(t, n))},
    dataset_accuracy: {"weighted by tokens": weighted_by(lambda tags, n: n.sum())},
    window_mask: {"a band": lambda n, w: keys(n).expand(-1, n.max(), -1).tril(w).triu(-w)},
    positions_in_rows: {
        "through a mask": lambda offsets: real(position_ids(offsets.diff()), offsets.diff()),
    },
}
