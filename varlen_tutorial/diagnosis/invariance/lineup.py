"""Choosing the rows for the batch. Each must run alone, or there is nothing to compare it with."""

from contextlib import suppress

import torch
from torch import Tensor

from varlen_tutorial.diagnosis.errors import explain
from varlen_tutorial.diagnosis.invariance.blind_spots import not_checked
from varlen_tutorial.diagnosis.invariance.lookups import Lookups
from varlen_tutorial.diagnosis.invariance.outputs import walk
from varlen_tutorial.diagnosis.invariance.probes import describe_error
from varlen_tutorial.diagnosis.invariance.report import Finding
from varlen_tutorial.diagnosis.invariance.rows import (
    Row,
    fullest,
    lengthened,
    longest_first,
    shortened,
    twin,
)
from varlen_tutorial.diagnosis.invariance.runner import Runner
from varlen_tutorial.diagnosis.invariance.trials import Trial

_ALONE = (
    "A sequence must work as a batch of one, with no padding. If the model needs a minimum or "
    "a fixed width, pad to it inside the model. Or leave this sample out."
)


def choose_rows(runner: Runner, samples: tuple[Row, ...]) -> tuple[tuple[Row, ...], list[Finding]]:
    """The rows to probe with, longest first, and a finding for each sample that cannot be one."""
    axes_of_outputs: dict[str, int] = {}

    def problem(row: Row) -> str | None:
        try:
            output = runner(Trial((row,)))
        except Exception as error:
            return f"raises {describe_error(error)}"
        for name, item in walk(output):
            if (
                isinstance(item, Tensor)
                and axes_of_outputs.setdefault(name, item.ndim) != item.ndim
            ):
                return f"changes the number of axes of {name}, as a bare .squeeze() would."
        return None

    problems = {row: problem(row) for row in samples}
    given = [row for row in samples if not problems[row]]
    unchecked = [
        not_checked(f"{str(row).capitalize()} cannot run alone: it {why}", _fix(why), row=row)
        for row, why in problems.items()
        if why
    ]
    if not any(min(row.lengths) for row in given):
        runner(Trial(samples))  # if nothing runs at all, the model's own error says why
        if unchecked:
            return (), unchecked

    # A row of our own making may be one that the model was never meant for. That is no fault.
    made = [
        row for row in [twin(given), *shortened(given, runner.padding_values)] if not problem(row)
    ]
    made += [
        row for row in lengthened(given + made, _spare_steps(runner, given)) if not problem(row)
    ]
    with suppress(Exception):
        runner(Trial(longest_first(given + made)))
        return longest_first(given + made), unchecked
    return longest_first(given), unchecked


def _spare_steps(runner: Runner, rows: list[Row]) -> float:
    """By how much the fullest row may grow before it passes the end of a table of positions."""
    source, shorter, longer = fullest(rows), Lookups(), Lookups()
    # The two rows hold the same tokens, so only an index that follows the length can differ.
    cut = tuple(steps[:-1] for steps in source.inputs)
    whole = tuple(torch.cat([steps[:1], steps]) for steps in cut)
    with suppress(Exception):
        with shorter:
            runner(Trial((Row(cut, source.sample),)))
        with longer:
            runner(Trial((Row(whole, source.sample),)))
    return longer.steps_to_spare(shorter)


def _fix(problem: str) -> str:
    known = explain(problem)
    return f"{known.cause} {known.fix}".replace("`", "") if known else _ALONE
