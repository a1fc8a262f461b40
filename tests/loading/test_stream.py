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
from varlen_tutorial import Collate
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


def test_workers_that_were_told_nothing_are_refused(monkeypatch):
    monkeypatch.setattr(stream, "get_worker_info", lambda: SimpleNamespace(id=1, num_workers=3))
    with pytest.raises(ValueError, match=r"3 workers.*split_workers=True"):
        next(bucket_stream("abcd", batch_size=4))


def test_a_stream_that_has_shards_is_not_split_again(monkeypatch):
    monkeypatch.setattr(stream, "get_worker_info", lambda: SimpleNamespace(id=1, num_workers=3))
    sharded = type("Sharded", (list,), {"num_shards": 3})("abcd")
    assert sorted(*bucket_stream(sharded, batch_size=4)) == list("abcd")
    with pytest.raises(ValueError, match="Pass split_workers=False"):
        next(bucket_stream(sharded, batch_size=4, split_workers=True))


def test_a_spawned_worker_knows_of_other_processes_from_the_launcher(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(ValueError, match=r"2 processes.*world_size=1"):
        next(bucket_stream("abcd", batch_size=4))
    assert sorted(*bucket_stream("abcd", batch_size=4, world_size=1)) == list("abcd")


@settings(max_examples=100)
@given(
    st.lists(st.integers(0, 20), min_size=30, max_size=90), st.integers(2, 4), st.integers(6, 40)
)
def test_processes_get_each_sample_once_and_as_many_batches_whatever_their_seeds(
    lengths, world_size, buffer_size
):
    options = {"length": lengths.__getitem__, "max_tokens": 80, "buffer_size": buffer_size}
    shares = [
        list(bucket_stream(range(len(lengths)), **options, seed=r, rank=r, world_size=world_size))
        for r in range(world_size)
    ]
    batches = [batch for share in shares for batch in share]
    assert len(set(map(len, shares))) == 1
    assert sorted(i for batch in batches for i in batch) == list(range(len(lengths)))
    assert all(b and fits([lengths[i] for i in b], max_tokens=80) for b in batches)


def test_too_few_samples_for_the_processes_are_refused_in_each():
    for rank in (0, 1):
        with pytest.raises(ValueError, match="last 3 samples cannot give 2 processes"):
            list(bucket_stream("abc", batch_size=1, rank=rank, world_size=2))


def test_the_budget_allows_for_rounding():
    assert list(map(len, bucket_stream(["abc"] * 8, max_tokens=16, multiple_of=8))) == [2] * 4


def test_a_row_may_fill_the_whole_budget():
    assert list(bucket_stream(["abc"], max_tokens=3)) == [["abc"]]


def test_each_buffer_and_each_worker_has_a_shuffle_of_its_own(monkeypatch):
    def orders():
        batches = bucket_stream([*"abcdefgh"] * 2, batch_size=1, buffer_size=8, split_workers=False)
        letters = "".join(batch[0] for batch in batches)
        return {letters[:8], letters[8:]}

    first = orders()
    monkeypatch.setattr(stream, "get_worker_info", lambda: SimpleNamespace(id=1, num_workers=2))
    assert len(first | orders()) == 4


@pytest.mark.parametrize(
    "samples",
    [
        [("a source", "its target"), ("b", "c")],
        [["a source", "its target"]],
        [[[1, 2, 3], [4]], [[5], [6, 7]]],
        [torch.ones(1, 50), torch.ones(1, 70)],
        [np.ones((2, 50))] * 2,
        [torch.ones(1, 50), torch.ones(2, 70)],
        [torch.ones(80, 50), torch.ones(80, 70)],
    ],
)
def test_len_is_not_allowed_to_count_texts_or_channels_unless_it_is_asked_for(samples):
    with pytest.raises(TypeError, match=r"length=lambda .* length=len"):
        next(bucket_stream(samples, max_tokens=200))
    assert sum(map(len, bucket_stream(samples, max_tokens=200, length=len))) == len(samples)


def test_a_later_buffer_is_not_doubted_for_a_chance_likeness_to_pairs():
    samples = [["one"], ["a", "b", "c"], ["four", "words"], ["two", "more"]]
    assert sum(map(len, bucket_stream(samples, batch_size=2, buffer_size=2))) == 4


def test_lists_of_words_are_measured_in_words():
    rows = [["a", "list"], ["of"], ["several", "more", "words"]]
    assert sorted(bucket_stream(rows, max_tokens=4)) == [rows[:2], rows[2:]]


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


def test_batches_that_are_batched_again_are_told_of_batch_size_none():
    batches = list(bucket_stream([{"ids": [3]}] * 5, length=len, batch_size=2))
    with pytest.raises(TypeError, match="batch_size=None"):
        next(iter(DataLoader(batches, batch_size=3, collate_fn=Collate({"ids": 0}))))
