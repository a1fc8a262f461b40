"""The torchrun example, as two gloo processes on loopback, against one process."""

import os
import re
import runpy
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from varlen_tutorial import BucketBatchSampler

SCRIPT = Path(__file__).parents[2] / "examples" / "train_distributed.py"
RECORDER = Path(__file__).with_name("record_gradients.py")
LOOPBACK = {"linux": "lo", "darwin": "lo0", "win32": "Loopback Pseudo-Interface 1"}

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def example():
    return SimpleNamespace(**runpy.run_path(str(SCRIPT)))


def output_of(*arguments, folder):
    with subprocess.Popen(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | {"GLOO_SOCKET_IFNAME": LOOPBACK[sys.platform]},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            output, _ = process.communicate(timeout=400)
        finally:
            process.terminate()  # unlike kill, lets the launcher stop workers that hang
    assert process.returncode == 0, output
    return output


def losses_in(output):
    return [float(loss) for loss in re.findall(r"loss (\S+) a label", output)]


@pytest.fixture(scope="module")
def losses_without_torchrun(tmp_path_factory):
    return losses_in(output_of(SCRIPT, folder=tmp_path_factory.mktemp("python")))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    if sys.platform == "win32":
        pytest.skip("torchrun needs libuv, which torch's Windows builds lack")
    folder = tmp_path_factory.mktemp("torchrun")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2"]
    address = ["--master-addr=127.0.0.1", f"--master-port={port}"]
    output = output_of(*torchrun, *address, RECORDER, SCRIPT, folder=folder)
    ranks = [torch.load(folder / f"rank{rank}.pt") for rank in range(2)]
    return SimpleNamespace(output=output, ranks=ranks)


@pytest.fixture(scope="module")
def steps(example):
    """For each step, the samples that each of the two processes should have had."""
    samples = example.load_samples()
    lengths = [len(sample["ids"]) for sample in samples]
    samplers = [
        BucketBatchSampler(lengths, batch_size=example.BATCH_SIZE, rank=rank, world_size=2)
        for rank in range(2)
    ]
    planned = []
    for epoch in range(example.EPOCHS):
        for sampler in samplers:
            sampler.set_epoch(epoch)
        for batches in zip(*samplers, strict=True):
            planned.append([[samples[index] for index in batch] for batch in batches])
    return planned


def gradients_of_one_process(model, samples):
    """The mean over labels, with each row run alone through torch's own layers."""
    samples = [sample for sample in samples if (sample["tags"] != -100).any()]
    if not samples:
        return [torch.zeros_like(parameter) for parameter in model.parameters()]
    scores = [model.head(model.rnn(model.embedding(s["ids"]))[0]) for s in samples]
    loss = cross_entropy(torch.cat(scores), torch.cat([s["tags"] for s in samples]))
    return torch.autograd.grad(loss, list(model.parameters()))


def test_every_step_has_the_gradients_of_one_process(example, run, steps):
    model = example.Tagger()
    for (first, second), *recorded in zip(steps, *run.ranks, strict=True):
        assert_close(recorded[0], recorded[1], rtol=0, atol=0)
        weights, gradients = zip(*recorded[0], strict=True)
        model.load_state_dict(dict(zip(model.state_dict(), weights, strict=True)))
        assert_close(gradients, gradients_of_one_process(model, first + second))


def test_the_labels_are_fewer_than_the_tokens_so_that_counting_lengths_would_fail(example):
    assert any((sample["tags"] == -100).any() for sample in example.load_samples())


def test_batches_of_only_empty_rows_hang_nothing(run, steps):
    idle_processes = {
        sum(all(len(sample["ids"]) == 0 for sample in batch) for batch in step) for step in steps
    }
    assert idle_processes == {0, 1, 2}
    assert [len(recorded) for recorded in run.ranks] == [len(steps)] * 2


def test_the_model_learns(example, losses_without_torchrun):
    assert len(losses_without_torchrun) == example.EPOCHS
    assert losses_without_torchrun[-1] < losses_without_torchrun[0] / 2


def test_plain_python_trains_as_torchrun_does(run, losses_without_torchrun):
    assert losses_without_torchrun == losses_in(run.output)
