import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from varlen_tutorial import BucketBatchSampler, pad

LONG_TAILED = np.random.default_rng(0).lognormal(np.log(37), 0.7, 20_000)
LONG_TAILED = LONG_TAILED.round().astype(int)
LIMITS = [{"batch_size": 32}, {"max_tokens": 1500}]


def epoch_of(sampler, epoch):
    sampler.set_epoch(epoch)
    return list(sampler)


def fits(lengths, batch_size=None, max_tokens=None):
    rows, width = len(lengths), max(*lengths, 1)
    return rows <= (batch_size or np.inf) and rows * width <= (max_tokens or np.inf)


def fewest_batches(lengths, limits):
    """Try every way to cut the sorted rows."""
    lengths = sorted(lengths)
    fewest = [0]
    for end in range(1, len(lengths) + 1):
        starts = [s for s in range(end) if fits(lengths[s:end], **limits)]
        fewest.append(1 + min(fewest[s] for s in starts))
    return fewest[-1]


@settings(max_examples=300)
@given(
    lengths=st.lists(st.integers(0, 60), max_size=25),
    limits=st.fixed_dictionaries(
        {}, optional={"batch_size": st.integers(1, 7), "max_tokens": st.integers(60, 200)}
    ).filter(bool),
    world_size=st.integers(1, 5),
    shuffle=st.booleans(),
    epoch=st.integers(0, 9),
)
def test_rows_are_shared_out_whenever_that_is_possible(lengths, limits, world_size, shuffle, epoch):
    def build(rank):
        return BucketBatchSampler(
            lengths, **limits, shuffle=shuffle, rank=rank, world_size=world_size
        )

    counts = range(fewest_batches(lengths, limits), len(lengths) + 1)
    if not any(count % world_size == 0 for count in counts):
        for rank in range(world_size):
            with pytest.raises(ValueError, match=f"{world_size} processes equally"):
                build(rank)
        return

    samplers = [build(rank) for rank in range(world_size)]
    shares = [epoch_of(sampler, epoch) for sampler in samplers]
    assert {*map(len, shares), *map(len, samplers)} == {len(shares[0])}
    batches = [batch for share in shares for batch in share]
    assert sorted(i for batch in batches for i in batch) == list(range(len(lengths)))
    assert all(b and fits([lengths[i] for i in b], **limits) for b in batches)


def test_an_unlucky_shuffle_does_not_stop_a_later_epoch():
    # Only the two rows of 50 can share a batch, and they must, to make 2 batches.
    lengths = [50, 51, 50]
    samplers = [BucketBatchSampler(lengths, max_tokens=100, rank=r, world_size=2) for r in (0, 1)]
    for epoch in range(40):
        batches = [sorted(batch) for sampler in samplers for batch in epoch_of(sampler, epoch)]
        assert sorted(batches) == [[0, 2], [1]]


@pytest.mark.parametrize("world_size", [1, 4])
@pytest.mark.parametrize("limits", LIMITS)
def test_little_padding_and_fresh_batches(limits, world_size):
    samplers = [
        BucketBatchSampler(LONG_TAILED, **limits, rank=rank, world_size=world_size)
        for rank in range(world_size)
    ]
    first, second = ([b for s in samplers for b in epoch_of(s, e)] for e in (0, 1))
    places = sum(len(batch) * LONG_TAILED[batch].max() for batch in first)
    assert 1 - LONG_TAILED.sum() / places <= 0.05
    recurring = set(map(frozenset, first)) & set(map(frozenset, second))
    assert len(recurring) <= 0.05 * len(first)


@pytest.mark.parametrize("lengths", [range(1000, 2000), [7] * 1000, [0] * 1000])
def test_batches_are_fresh_with_no_ties_and_with_nothing_but_ties(lengths):
    sampler = BucketBatchSampler(list(lengths), batch_size=10)
    first, second = (set(map(frozenset, epoch_of(sampler, e))) for e in (0, 1))
    assert not first & second


def test_batches_do_not_come_in_order_of_length():
    widths = [LONG_TAILED[b].max() for b in BucketBatchSampler(LONG_TAILED, batch_size=32)]
    assert abs(np.corrcoef(widths, range(len(widths)))[0, 1]) < 0.15


def test_processes_get_similar_widths_at_each_step():
    samplers = [
        BucketBatchSampler(LONG_TAILED, batch_size=32, rank=r, world_size=2) for r in (0, 1)
    ]
    widths = np.array([[LONG_TAILED[batch].max() for batch in sampler] for sampler in samplers])
    assert widths.min(axis=0).sum() > 0.95 * widths.max(axis=0).sum()


@pytest.mark.parametrize("limits", LIMITS)
def test_order_depends_on_seed_and_epoch_alone(limits):
    def build(seed):
        return BucketBatchSampler(LONG_TAILED[:500], **limits, seed=seed)

    expected = epoch_of(build(1), 2)
    torch.manual_seed(123)
    torch_state = torch.get_rng_state()
    sampler = build(1)
    epoch_of(sampler, 5)
    epoch_of(sampler, 2)[0].clear()
    assert list(sampler) == list(sampler) == expected
    assert list(pickle.loads(pickle.dumps(sampler))) == expected
    assert torch.equal(torch.get_rng_state(), torch_state)
    for seed, epoch in [(1, 3), (2, 2), (2, 1)]:
        assert epoch_of(build(seed), epoch) != expected


def test_without_shuffling_the_order_is_a_stable_sort_in_every_epoch():
    lengths = LONG_TAILED[:100].tolist()
    sampler = BucketBatchSampler(lengths, batch_size=8, shuffle=False, seed=4)
    order = [index for batch in epoch_of(sampler, 3) for index in batch]
    assert order == sorted(range(100), key=lambda index: -lengths[index])


def test_a_second_pass_needs_an_epoch_only_if_it_shuffles():
    shuffling, ordered = (
        BucketBatchSampler([1, 2], batch_size=1, shuffle=s) for s in (True, False)
    )
    iter(shuffling)  # as a DataLoader with workers does, before its real pass
    assert sorted(shuffling) == sorted(ordered) == sorted(ordered) == [[0], [1]]
    with pytest.raises(RuntimeError, match=r"sampler\.set_epoch"):
        list(shuffling)


@pytest.mark.parametrize(("multiple_of", "sizes"), [(1, [4, 4, 2]), (2, [2] * 5)])
def test_empty_rows_count_towards_the_budget(multiple_of, sizes):
    sampler = BucketBatchSampler([0] * 10, max_tokens=4, multiple_of=multiple_of, shuffle=False)
    assert list(map(len, sampler)) == sizes


@given(st.lists(st.integers(0, 40), min_size=1, max_size=30), st.integers(1, 9))
def test_the_budget_allows_for_rounding_and_wastes_no_batch(lengths, multiple_of):
    rounded = [pad([[1] * max(n, 1)], multiple_of=multiple_of).data.shape[1] for n in lengths]
    batches = list(
        BucketBatchSampler(lengths, max_tokens=99, multiple_of=multiple_of, shuffle=False)
    )
    assert all(fits([rounded[i] for i in batch], max_tokens=99) for batch in batches)
    assert len(batches) == fewest_batches(rounded, {"max_tokens": 99})


@pytest.mark.parametrize("world_size", [1, 3])
@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize("limits", [{"batch_size": 32}, {"max_tokens": 8192}])
def test_longest_first_only_moves_the_costliest_steps_to_the_front(limits, shuffle, world_size):
    lengths = np.array([*LONG_TAILED[:2000], 5000, 4096, 4096])

    def steps(epoch, **more):
        more |= {"shuffle": shuffle, "world_size": world_size, **limits}
        samplers = [BucketBatchSampler(lengths, rank=r, **more) for r in range(world_size)]
        return list(zip(*(epoch_of(sampler, epoch) for sampler in samplers), strict=True))

    for epoch in (0, 1):
        found = steps(epoch, longest_first=True)
        assert sorted(found) == sorted(steps(epoch))
        for power, within in [(2, 1), (1, 2)]:
            costs = [max(len(b) * lengths[b].max() ** power for b in step) for step in found]
            assert max(costs[:within]) == max(costs)


def test_longest_first_also_brings_forward_the_batch_with_the_most_places():
    lengths = [60] * 2 + [20] * 5 + [10] * 27  # 60 places a batch, then 100, then 90
    for epoch in range(4):
        sampler = BucketBatchSampler(lengths, max_tokens=100, batch_size=9, longest_first=True)
        first, second, *_ = epoch_of(sampler, epoch)
        assert (lengths[first[0]], sorted(second)) == (60, [2, 3, 4, 5, 6])


def test_a_running_epoch_survives_set_epoch():
    sampler = BucketBatchSampler(LONG_TAILED[:100], batch_size=8)
    expected, running = epoch_of(sampler, 0), iter(sampler)
    sampler.set_epoch(1)
    assert list(running) == expected


def test_lengths_may_be_of_any_kind_and_are_copied(device):
    lengths = LONG_TAILED[:50]
    expected = epoch_of(BucketBatchSampler(lengths.tolist(), batch_size=4), 1)
    for given_lengths in (lengths.astype(np.int32), torch.tensor(lengths).to(device)):
        sampler = BucketBatchSampler(given_lengths, batch_size=np.int64(4))
        given_lengths[:] = 1
        assert epoch_of(sampler, 1) == expected
    assert type(expected[0][0]) is int


def test_a_data_loader_follows_the_plan():
    sampler = BucketBatchSampler(LONG_TAILED[:200], max_tokens=600)
    loader = DataLoader(range(200), batch_sampler=sampler)
    for epoch in range(3):
        planned = epoch_of(sampler, epoch)
        assert [batch.tolist() for batch in loader] == planned
        assert len(loader) == len(planned)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, ValueError, "batch_size, max_tokens or both"),
        ({"max_tokens": 8}, ValueError, "Row 1 has length 9.*to 12.*2 in all"),
        ({"max_tokens": 12, "multiple_of": 8}, ValueError, "Row 1 .* padded to 16.* to 16"),
        ({"batch_size": 2, "multiple_of": 0}, ValueError, "multiple_of must be at least 1"),
        ({"batch_size": 0}, ValueError, "batch_size must be at least 1"),
        ({"batch_size": True}, TypeError, "batch_size must be one integer"),
        ({"max_tokens": 1e3}, TypeError, "max_tokens must be one integer"),
        ({"batch_size": 2, "seed": -1}, ValueError, "seed must be at least 0"),
        ({"batch_size": 2, "world_size": 2}, ValueError, "no process group"),
        ({"batch_size": 2, "world_size": 0}, ValueError, "world_size must be at"),
        ({"batch_size": 2, "rank": 1}, ValueError, "rank is 1, but world_size is 1"),
        ({"batch_size": 2, "rank": -1}, ValueError, "rank must be at least 0"),
        ({"batch_size": 1, "rank": 0, "world_size": 2}, ValueError, "3 rows"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        BucketBatchSampler([3, 9, 12], **arguments)


@pytest.mark.parametrize("lengths", [[2.0, 1.0], [2, -1], [[2], [1]]])
def test_bad_lengths_are_refused(lengths):
    with pytest.raises((TypeError, ValueError), match="length"):
        BucketBatchSampler(lengths, batch_size=2)


@settings(max_examples=150)
@given(
    lengths=st.lists(st.integers(30, 60), min_size=12, max_size=60),
    max_tokens=st.integers(120, 400),
    world_size=st.integers(1, 3),
)
def test_with_fixed_len_every_epoch_is_as_long_as_the_first(lengths, max_tokens, world_size):
    def build(rank, **more):
        return BucketBatchSampler(
            lengths, max_tokens=max_tokens, rank=rank, world_size=world_size, **more
        )

    samplers = [build(rank) for rank in range(world_size)]
    first = list(build(0, fixed_len=False))
    for epoch in (4, 1, 2, 3):
        shares = [epoch_of(sampler, epoch) for sampler in samplers]
        assert {*map(len, shares), *map(len, samplers)} == {len(first)}
        batches = [batch for share in shares for batch in share]
        assert sorted(i for batch in batches for i in batch) == list(range(len(lengths)))
        assert all(b and fits([lengths[i] for i in b], max_tokens=max_tokens) for b in batches)
    assert epoch_of(samplers[0], 0) == first


def test_a_fixed_len_costs_no_freshness_and_little_padding():
    free = BucketBatchSampler(LONG_TAILED, max_tokens=1500, fixed_len=False)
    counts = [len(epoch_of(free, epoch)) for epoch in range(12)]
    assert len(set(counts)) > 1
    fixed = BucketBatchSampler(LONG_TAILED, max_tokens=1500)
    before = set()
    for epoch in range(12):
        batches = epoch_of(fixed, epoch)
        assert LONG_TAILED.sum() >= 0.95 * sum(len(b) * LONG_TAILED[b].max() for b in batches)
        assert len(before & set(map(frozenset, batches))) <= 0.05 * counts[0]
        before = set(map(frozenset, batches))


@pytest.mark.parametrize(("rows", "batch_size", "world_size"), [(50, 50, 7), (203, 9, 64)])
def test_the_fullest_batch_is_halved_until_all_processes_have_one(rows, batch_size, world_size):
    batches = [list(range(rows))[i : i + batch_size] for i in range(0, rows, batch_size)]
    while len(batches) % world_size:
        fullest = max(batches, key=len)
        place, half = batches.index(fullest), len(fullest) // 2
        batches[place : place + 1] = fullest[:half], fullest[half:]
    for rank in range(world_size):
        sampler = BucketBatchSampler(
            [3] * rows, batch_size=batch_size, shuffle=False, rank=rank, world_size=world_size
        )
        assert list(sampler) == batches[rank::world_size]


def test_one_process_may_look_at_the_shares_of_several_under_accelerate(monkeypatch):
    monkeypatch.setattr("varlen_tutorial.loading.sampler.accelerate_is_running", lambda: True)
    sampler = BucketBatchSampler([2, 1], batch_size=1, shuffle=False, rank=1, world_size=2)
    assert list(sampler) == [[1]]
