"""The measuring tools of chapter 12."""

import pytest
import torch
from torch import nn

from benchmarks.tables import machines, section_tables, targets_table
from varlen_tutorial import pad
from varlen_tutorial.teaching.speed import timing
from varlen_tutorial.teaching.speed.workloads import Workload, contenders

CPU = torch.device("cpu")


def test_a_race_warms_up_then_takes_turns(monkeypatch):
    calls, cost = [], {"a": 1.0, "b": 3.0}
    monkeypatch.setattr(timing.time, "perf_counter", lambda: sum(map(cost.get, calls)))
    runners = {name: lambda name=name: calls.append(name) for name in cost}
    samples = timing.race(runners, CPU, rounds=2, at_least_seconds=10)
    assert "".join(calls) == "ab" + "ab" + "ba" + "ab"
    assert samples == {"a": [1.0] * 3, "b": [3.0] * 3}


def test_the_dense_batch_has_as_many_rows_and_tokens():
    workload = Workload(3, 0, 0, 0, input_size=2, hidden_size=5)
    rnn, seen = workload.rnn("GRU", CPU), []
    rnn.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0].data.shape))
    ways = contenders(rnn, *workload.batch(CPU, torch.tensor([1, 9, 2])))
    for way in ("padded", "torch packed", "dense"):
        ways[way]()
    assert seen == [(3, 9, 2), (12, 2), (3, 4, 2)]


@pytest.mark.parametrize("batch_first", [True, False])
def test_every_way_runs_the_readers_rnn_over_the_same_rows(batch_first):
    rnn, seen = nn.LSTM(2, 5, proj_size=3, batch_first=batch_first), []
    rnn.register_forward_hook(lambda _, arguments, result: seen.append(result[1][0].shape[1]))
    rnn.weight_hh_l0.register_hook(lambda gradient: seen.append("backward"))
    for way in contenders(
        rnn, *pad([torch.ones(n, 2) for n in (1, 9, 2)], total_length=11)
    ).values():
        way()
    assert seen == [3, "backward"] * 5


def cells(table):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]


def test_a_missed_target_is_shown_as_missed():
    cases = {
        "pad": {"torch": [0.003], "ours": [0.002]},
        "pack, unpack": {"torch": [0.012], "ours": [0.002]},
    }
    results = {"packing": {"machine": "here", "cases": cases}}
    assert [row[1:] for row in cells(targets_table(results))] == [
        ["at least 2×", "1.50×", "**missed**"],
        ["at least 5×", "6.00×", "met"],
        *[["at least 1×", "not measured", "unknown"]] * 2,
    ]
    assert cells(section_tables(results, "packing"))[0] == ["pad", "3.0", "2.0", "1.50×"]


def test_a_way_that_cannot_run_a_case_is_left_out_of_it():
    plain = {"padded": [6.0], "block mask": [8.0], "nested": [3.0], "ours": [2.0], "dense": [1.0]}
    causal = {way: seconds for way, seconds in plain.items() if way != "nested"}
    results = {"attention": {"machine": "here", "cases": {"plain": plain, "causal": causal}}}
    assert [row[2] for row in cells(targets_table(results))] == ["3.00×", "1.50×", "2.00×"]
    quotients = section_tables(results, "attention").split("\n\n")[1]
    assert [row[3] for row in cells(quotients)] == ["1.50×", "–"]


def test_sections_from_different_machines_say_so():
    results = {"rnn": {"machine": "A"}, "epoch": {"machine": "B"}, "memory": {"machine": "A"}}
    assert machines(results) == "- `rnn`, `memory`: A\n- `epoch`: B"
