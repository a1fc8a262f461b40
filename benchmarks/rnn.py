"""The RNN benchmarks: the five ways, other shapes, growth with length, and peak memory."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, NamedTuple

import torch

from benchmarks.memory import peak_bytes
from benchmarks.settings import Settings
from varlen_tutorial.teaching.speed.results import Cases
from varlen_tutorial.teaching.speed.workloads import WORKLOADS, Workload, contenders

SENTENCES = WORKLOADS["sentences"]
ONE_WAY = {"bidirectional": False}


class Shape(NamedTuple):
    """A workload, and how it differs from the main benchmark."""

    workload: Workload
    options: dict[str, Any] | None = None
    training: bool = True
    first_length: int = 0


SHAPES = {
    "one direction": Shape(SENTENCES, ONE_WAY),
    "three layers": Shape(SENTENCES._replace(rows=16), {"num_layers": 3, "dropout": 0.1}),
    "one row": Shape(SENTENCES._replace(rows=1)),
    "hidden size 512": Shape(SENTENCES._replace(rows=8, hidden_size=512)),
    "one row of 500 steps": Shape(SENTENCES._replace(rows=8, hidden_size=64), first_length=500),
    "inference": Shape(SENTENCES, training=False),
    "inference, one direction": Shape(SENTENCES, ONE_WAY, training=False),
    "inference, one row": Shape(SENTENCES._replace(rows=1), ONE_WAY, training=False),
    "inference, words": Shape(WORKLOADS["words"], training=False),
    "inference, documents": Shape(WORKLOADS["documents"], ONE_WAY, training=False),
}
SCALING = Workload(rows=24, median_length=50, sigma=0.4, cap=100, input_size=32, hidden_size=64)


def five_ways(settings: Settings) -> Cases:
    return {name: settings.race(ways) for name, ways in _main_cases(settings)}


def peak_memory(settings: Settings) -> Cases:
    return {
        name: {way: [peak_bytes(ways[way], settings.device)] for way in ("padded", "fast_rnn")}
        for name, ways in _main_cases(settings)
    }


def other_shapes(settings: Settings) -> Cases:
    cases = {}
    for (name, shape), cell in product(SHAPES.items(), ("LSTM", "GRU", "RNN")):
        workload = settings.sized(shape.workload)
        lengths = workload.lengths()
        if shape.first_length and not settings.tiny:
            lengths[0] = shape.first_length
        rnn = workload.rnn(cell, settings.device, **shape.options or {}).train(shape.training)
        ways = contenders(rnn, *workload.batch(settings.device, lengths))
        with torch.set_grad_enabled(shape.training):
            pair = {way: ways[way] for way in ("run_rnn", "fast_rnn")}
            cases[f"{name}, {cell}"] = settings.race(pair, rounds=7)
    return cases


def scaling(settings: Settings) -> Cases:
    workload = settings.sized(SCALING)
    cases = {}
    for cell in ("LSTM", "GRU"):
        rnn = workload.rnn(cell, settings.device, **ONE_WAY)
        stretched = {
            f"×{factor}": contenders(
                rnn, *workload.batch(settings.device, factor * workload.lengths())
            )
            for factor in (1, 3, 10)
        }
        for way in ("torch packed", "fast_rnn"):
            by_length = {factor: ways[way] for factor, ways in stretched.items()}
            cases[f"{way}, {cell}"] = settings.race(by_length, rounds=3)
    return cases


def _main_cases(settings: Settings) -> Iterator[tuple[str, dict[str, Callable[[], None]]]]:
    for (name, full_size), cell in product(WORKLOADS.items(), ("LSTM", "GRU")):
        workload = settings.sized(full_size)
        rnn = workload.rnn(cell, settings.device)
        yield f"{name}, {cell}", contenders(rnn, *workload.batch(settings.device))
