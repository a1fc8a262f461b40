"""The sampler and Collate inside the real frameworks, in one process and in two on loopback."""

import json
import os
import socket
import sys

import pytest
from filelock import FileLock
from torch.testing import assert_close

from tests.building import ROOT
from tests.loading.test_distributed import output_of
from varlen_tutorial import BucketBatchSampler

pytestmark = pytest.mark.slow

ROWS, EPOCHS = list(range(40)), 3
RECIPES = ["plain", "accelerate", "trainer", "lightning"]


def start(processes, folder):
    """Run the scenarios, which leave their results in ``folder``."""
    launcher = []
    if processes > 1:
        if sys.platform == "win32":
            pytest.skip("torchrun needs libuv, which torch's Windows builds lack")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = ["--master-addr=127.0.0.1", f"--master-port={probe.getsockname()[1]}"]
        launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={processes}", *address]
    output_of(*launcher, "-m", "tests.loading.trainer_scenarios", folder, folder=ROOT)


@pytest.fixture(scope="module", params=[1, 2], ids=["one process", "two processes"])
def ranks(request, tmp_path_factory):
    """Each process's results. pytest-xdist's workers share one run."""
    base = tmp_path_factory.getbasetemp()
    folder = (
        base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    ) / f"trainers{request.param}"
    folder.mkdir(exist_ok=True)
    files = [folder / f"rank{rank}.json" for rank in range(request.param)]
    with FileLock(folder / "lock"):
        if not all(file.exists() for file in files):
            start(request.param, folder)
    return [json.loads(file.read_text()) for file in files]


def rows_by_epoch(ranks, name):
    """The rows that all the processes saw in each epoch. They must take equally many steps."""
    assert [rank[name]["error"] for rank in ranks] == [None] * len(ranks)
    steps = list(zip(*(rank[name]["seen"] for rank in ranks), strict=True))
    size, odd = divmod(len(steps), EPOCHS)
    assert not odd
    epochs = [steps[start : start + size] for start in range(0, len(steps), size)]
    return [[row for step in epoch for batch in step for row in batch] for epoch in epochs]


def assert_every_row_once_in_a_new_order(ranks, name):
    epochs = rows_by_epoch(ranks, name)
    assert [sorted(rows) for rows in epochs] == [ROWS] * EPOCHS
    assert len(set(map(tuple, epochs))) == EPOCHS


def test_the_chapters_budget_would_make_an_epoch_longer_than_the_first(ranks):
    sampler = BucketBatchSampler(
        ranks[0]["lengths"], max_tokens=ranks[0]["max_tokens"], rank=0, world_size=len(ranks)
    )
    sampler.set_epoch(1)
    assert len(sampler) > ranks[0]["steps"]


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_sees_every_row_once_in_the_batches_of_a_plain_loop(ranks, recipe):
    assert_every_row_once_in_a_new_order(ranks, recipe)
    for rank in ranks:
        assert len(rank[recipe]["seen"]) == EPOCHS * rank["steps"]
        assert rank[recipe]["seen"] == rank["plain"]["seen"]


@pytest.mark.parametrize("place", ["first epoch", "later epoch", "boundary"])
@pytest.mark.parametrize("recipe", RECIPES)
def test_a_resumed_run_is_the_run_that_never_stopped(ranks, recipe, place):
    for rank in ranks:
        whole, resumed = rank[recipe], rank[f"{recipe}, stopped in {place}"]
        assert resumed["stopped"]
        assert (resumed["error"], resumed["seen"]) == (None, whole["seen"])
        assert_close(resumed["weights"], ranks[0][recipe]["weights"])


@pytest.mark.parametrize(
    "name",
    [
        "accelerate, counting epochs itself",
        "accelerate, with a worker",
        "accelerate, built early",
        "accelerate, rank given",
        "accelerate, odd batches",
        "trainer, accumulating",
        "trainer, built early",
        "trainer, unwrapping Padded",
    ],
)
def test_other_obvious_uses_work(ranks, name):
    assert_every_row_once_in_a_new_order(ranks, name)


@pytest.mark.parametrize(
    "name",
    [
        "accelerate, epoch set on the sampler",
        "trainer, unprepared",
        "lightning, with a worker",
        "lightning, with a worker, at a boundary",
        "lightning, saved at the epoch's end",
        "lightning, saved after validating",
        "lightning, reloading",
        "lightning, with a hook",
        "lightning, skipping loader",
        "lightning, estimating",
    ],
)
def test_other_ways_to_resume_give_the_batches_of_a_plain_loop(ranks, name):
    for rank in ranks:
        assert rank[name]["stopped"]
        assert (rank[name]["error"], rank[name]["seen"]) == (None, rank["plain"]["seen"])


def test_lightning_cannot_resume_workers_that_have_begun_and_is_refused(ranks):
    if not ranks[0]["forks"]:
        pytest.skip("it needs forked workers")
    for rank in ranks:
        assert "estimated_stepping_batches" in rank["lightning, estimating, with a worker"]["error"]


def test_with_world_size_1_accelerate_evens_the_batches_in_its_own_way(ranks):
    for rows in rows_by_epoch(ranks, "accelerate, world_size=1"):
        assert set(rows) == set(ROWS)
        assert len(rows) == {1: 40, 2: 48}[len(ranks)]  # five batches of 8, and one again


@pytest.mark.parametrize(
    ("name", "mend"),
    [
        ("accelerate, dispatching", "dispatch_batches=False"),
        ("trainer, built early, unprepared", "get_train_dataloader"),
        ("lightning, its own sampler", "use_distributed_sampler=False"),
        ("lightning, built early", "train_dataloader"),
    ],
)
def test_what_is_right_alone_and_wrong_in_two_processes_is_refused(ranks, name, mend):
    if len(ranks) == 1:
        assert_every_row_once_in_a_new_order(ranks, name)
    else:
        for rank in ranks:
            assert mend in rank[name]["error"]
            assert rank[name]["seen"] == []


@pytest.mark.parametrize(
    ("name", "mend"),
    [
        ("trainer, as a sampler", "Override get_train_dataloader"),
        ("trainer, no masks", "masks={'input_ids': 'attention_mask'}"),
        ("trainer, no masks, evaluating", "masks={'input_ids': 'attention_mask'}"),
        ("trainer, no masks, own loader", "masks={'input_ids': 'attention_mask'}"),
    ],
)
def test_what_trainer_cannot_take_is_refused_with_its_mend(ranks, name, mend):
    for rank in ranks:
        assert mend in rank[name]["error"]


@pytest.mark.parametrize("name", ["plain, built early", "lightning, built early, validating"])
def test_elsewhere_a_sampler_from_before_the_group_gives_every_row_and_warns(ranks, name):
    for rank in ranks:
        assert sorted(row for batch in rank[name]["seen"] for row in batch) == ROWS
        warned = any("before the process group" in text for text in rank[name]["warnings"])
        assert warned == (len(ranks) > 1)


def test_the_stream_recipe_with_two_workers(ranks):
    if not ranks[0]["forks"]:
        pytest.skip("a class from a notebook needs forked workers")
    first, second, again = ranks[0]["stream"]
    assert first != second == again
    for batches in (first, second):
        assert sorted(row for batch in batches for row in batch) == ROWS
