import weakref
from collections import namedtuple
from itertools import count, islice
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from tests.loading.test_sampler import fits
from varlen_tutorial.loading import stream
from varlen_tutorial.loading.stream import bucket_stream
from varlen_tutorial.teaching.corpus import load_corpus


@settings(max_examples=200)
@given(
    lengths=st.lists(st.integers(0, 60), max_size=60),
    limits=st.fixed_dictionaries(
        {}, optional={"batch_size": st.integers(1, 7), "max_tokens": st.integers(60, 200)}
    ).filter(bool),
    buffer_size=st.integers(1, 30),
)
def test_each_sample_comes_once_in_a_batch_that_fits(lengths, limits, buffer_size):
    indices = iter(range(len(lengths)))
    batches = list(
        bucket_stream(indices, length=lengths.__getitem__, **limits, buffer_size=buffer_size)
    )
    assert sorted(i for batch in batches for i in batch) == list(range(len(lengths)))
    assert all(b and fits([lengths[i] for i in b], **limits) for b in batches)


def test_only_one_batch_is_short():
    sizes = [len(batch) for batch in bucket_stream(["ab"] * 101, batch_size=4, buffer_size=10)]
    assert sorted(sizes) == [1] + [4] * 25


@pytest.mark.parametrize("limits", [{"batch_size": 32}, {"max_tokens": 2048}])
@pytest.mark.parametrize("copies", [1, 5])
def test_the_default_buffer_leaves_little_padding_on_the_corpus(limits, copies):
    texts = [message.text for message in load_corpus()] * copies
    places = sum(len(b) * max(map(len, b)) for b in bucket_stream(iter(texts), **limits))
    assert sum(map(len, texts)) > 0.9 * places


def test_an_endless_stream_never_has_more_than_a_buffer_alive():
    alive, most = weakref.WeakSet(), 0

    def endless():
        nonlocal most
        for i in count():
            alive.add(sample := torch.empty(i % 13))
            most = max(most, len(alive))
            yield sample

    batches = bucket_stream(endless(), max_tokens=40, buffer_size=50)
    assert most == 0
    assert sum(map(len, islice(batches, 200))) > 500
    assert most == 50


def test_the_seed_alone_chooses_the_shuffle():
    rows = [range(length) for length in range(100, 500)]
    first, again, other = (list(bucket_stream(rows, batch_size=4, seed=s)) for s in (1, 1, 2))
    assert first == again
    assert len(set(map(frozenset, first)) & set(map(frozenset, other))) < 10
    assert abs(np.corrcoef([len(batch[0]) for batch in first], range(100))[0, 1]) < 0.3


class Numbers(IterableDataset):
    def __iter__(self):
        worker = get_worker_info()
        own_part = range(100 + worker.id, 200, worker.num_workers)
        limits = {"length": lambda number: number % 7, "max_tokens": 20, "buffer_size": 16}
        yield from bucket_stream(range(100), **limits, split_workers=True)
        yield from bucket_stream(own_part, **limits, split_workers=False)


def test_two_workers_give_each_sample_once_whoever_splits_the_stream():
    loader = DataLoader(Numbers(), batch_size=None, num_workers=2, timeout=120)
    assert sorted(number for batch in loader for number in batch) == list(range(200))


def test_workers_that_were_told_nothing_warn_and_drop_nothing(monkeypatch):
    monkeypatch.setattr(stream, "get_worker_info", lambda: SimpleNamespace(id=1, num_workers=3))
    with pytest.warns(UserWarning, match="3 workers.*split_workers=True"):
        assert sorted(*bucket_stream("abcd", batch_size=4)) == list("abcd")


@pytest.mark.parametrize(
    "sample",
    [
        {"ids": [1, 2, 3]},
        ([1, 2, 3], 0),
        [[1, 2, 3], 0],
        ("text", 0),
        (torch.ones(3), torch.tensor(0)),
        ([1, 2, 3], [4]),
        namedtuple("Message", "text language")("text", "fr"),
    ],
)
def test_len_is_not_allowed_to_count_fields(sample):
    with pytest.raises(TypeError, match=r"Sample 1 .*length=lambda"):
        list(bucket_stream([[1], sample], batch_size=2))


@pytest.mark.parametrize(
    "row", [(1, 2, 3), ("a", "b", "c"), [[1, 2]] * 3, np.ones((3, 2)), torch.ones(3), b"abc"]
)
def test_a_row_of_any_kind_is_measured_and_comes_back_itself(row):
    batches = list(bucket_stream([row] * 4, max_tokens=6))
    assert [[sample is row for sample in batch] for batch in batches] == [[True, True]] * 2


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, ValueError, "batch_size, max_tokens or both"),
        ({"batch_size": 2, "buffer_size": 0}, ValueError, "buffer_size must be at least 1"),
        ({"batch_size": 2, "seed": 0.5}, TypeError, "seed must be one integer"),
        ({"batch_size": 2, "length": "ids"}, TypeError, "length must be a function"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_read(arguments, error, message):
    with pytest.raises(error, match=message):
        bucket_stream([], **arguments)


@pytest.mark.parametrize(
    ("length", "error", "message"),
    [
        (9, ValueError, "Sample 3 has length 9, more than max_tokens=8"),
        (-1, ValueError, "length of sample 3 must be at least 0"),
        (1.5, TypeError, "length of sample 3 must be one integer"),
    ],
)
def test_a_bad_length_is_named_by_its_place_in_the_stream(length, error, message):
    lengths = [1, np.int32(2), torch.tensor(3), length]
    with pytest.raises(error, match=message):
        list(bucket_stream(lengths, length=lambda n: n, max_tokens=8, buffer_size=2))
