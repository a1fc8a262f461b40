"""One call that tells whether a model keeps the rule, and if not, why."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from numbers import Real
from typing import Any

from torch.nn.parameter import Parameter, is_lazy

from varlen_tutorial.diagnosis.invariance import untrained
from varlen_tutorial.diagnosis.invariance.blind_spots import blind_spots, unjudgeable
from varlen_tutorial.diagnosis.invariance.findings import leak_findings
from varlen_tutorial.diagnosis.invariance.lineup import choose_rows
from varlen_tutorial.diagnosis.invariance.modules import modules_of
from varlen_tutorial.diagnosis.invariance.probes import Probes, describe_error, outputs_of
from varlen_tutorial.diagnosis.invariance.reader import Reader
from varlen_tutorial.diagnosis.invariance.report import InvarianceReport
from varlen_tutorial.diagnosis.invariance.rows import MOST_SAMPLES, Row, read_samples, spread_of
from varlen_tutorial.diagnosis.invariance.runner import Runner
from varlen_tutorial.diagnosis.invariance.state import preserved, uncompiled, without_tf32
from varlen_tutorial.diagnosis.invariance.tolerance import Tolerance
from varlen_tutorial.diagnosis.invariance.training import training_leaks
from varlen_tutorial.diagnosis.invariance.trials import Trial
from varlen_tutorial.sequences.padding import checked_padding_value


def check_batch_invariance(
    model: Callable[..., Any],
    samples: Iterable[Any],
    *,
    padding_value: float | Sequence[float] = 0,
    axes: str | Mapping[str, str] | None = None,
    tolerance: float | None = None,
    check_training: bool = True,
) -> InvarianceReport:
    """Check that a sequence gives the same result alone as in any batch.

    The model runs in eval mode while one thing changes at a time: the pad value, the padded width,
    the neighbouring rows and the row order. Only real positions are compared. The padding is then
    varied in training mode too, which finds a BatchNorm that counts it. Weights that are still
    all zero, and so could hide a leak, are tried with small values. Afterwards the modes, buffers,
    weights, gradients and random state are as they were, even if the model raises.

    A model may need finite padding, a sorted batch, or a pad value that it looks for, as in
    ``ids != 0``: these get a note. One that is right only because its float padding is 0, such as
    a plain sum, fails.

    Args:
        model: A module or any other callable. It is called as ``model(data, lengths)``, with
            batch-first data padded on the right and lengths on the CPU. It may return tensors,
            arrays, numbers and ``PackedSequence`` objects, in tuples, lists, dicts or dataclasses.
        samples: A few unpadded sequences of floats or token ids, as tensors, arrays or lists. For
            ``model(data1, lengths1, data2, lengths2)``, each sample is a tuple of sequences. CPU
            samples go to the model's device. Of more than 32, a spread of lengths is used.
        padding_value: What your batches are padded with: one number, or one for each input.
        axes: Rarely needed, since the axes are found by probing. Names for the axes of the output,
            such as ``"B T H"``, or a dict such as ``{"output[1]": "L B H"}``. ``B`` is the batch
            axis, ``T`` has a position for each step (``T2`` of the second input), and other names
            mean nothing. An output with no ``B`` may depend on all the rows, as a loss does.
        tolerance: The relative change to put down to rounding. By default it follows the dtype
            and the model's measured sensitivity.
        check_training: False skips training mode and leaves zero weights alone, for a model that
            will not be trained.

    Returns:
        A report. Its ``ok`` is False if there is a leak, and also if something could not be
        checked, such as a sample that cannot run alone.

    Raises:
        Exception: Whatever the model raises on an ordinary batch of the samples, longest first.

    Example:
        >>> from varlen_tutorial import masked_mean
        >>> samples = [[1.0, 2.0, 6.0], [4.0]]
        >>> check_batch_invariance(masked_mean, samples)
        Passed: no leak found in output.
        >>> report = check_batch_invariance(lambda data, lengths: data.mean(dim=1), samples)
        >>> report.findings[1].message
        'output of sample 1 (1 step) moves by 2.7 when more padding is added.'
    """
    if not callable(model) or isinstance(model, type):
        raise TypeError(f"model must be a module or a function, but it is {model!r:.60}.")
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 <= tolerance < 1):
        raise ValueError(f"tolerance is {tolerance!r}, but it must be at least 0 and below 1.")
    declared = {"output": axes} if isinstance(axes, str) else axes or {}
    if not isinstance(declared, Mapping) or not all(isinstance(a, str) for a in declared.values()):
        raise TypeError(f'axes must be like "B T H" or {{"output[1]": "L B H"}}, not {axes!r}.')
    modules = modules_of(model)
    parameters = [p for module in modules for p in module.parameters(recurse=False)]
    if any(map(is_lazy, parameters)):
        raise ValueError("The model has lazy layers with no weights yet. Run it once first.")
    rows = read_samples(samples, parameters)
    padding_values = _one_for_each_input(padding_value, rows[0])

    device = rows[0].inputs[0].device

    def check(nudged: Sequence[Parameter] = ()) -> InvarianceReport:
        with (
            preserved(modules, device),
            uncompiled(),
            without_tf32() if device.type == "cuda" else nullcontext(),
            warnings.catch_warnings(action="ignore"),  # they would be about our odd batches
        ):
            untrained.nudge(nudged)
            runner = Runner(model, modules, padding_values, device)
            return _check(runner, rows, declared, tolerance, check_training)

    report = check()
    if report.ok and check_training and (zeros := untrained.zero_parameters(modules)):
        later = check(zeros)
        if any(finding.cause != "not checked" for finding in later.findings):
            return replace(later, notes=(untrained.NOTE, *later.notes))
    return report


def _one_for_each_input(padding_value: Any, row: Row) -> list[float]:
    several = isinstance(padding_value, list | tuple)
    values = padding_value if several else [padding_value] * len(row.inputs)
    if len(values) != len(row.inputs):
        raise ValueError(
            f"padding_value has {len(values)} entries, but each sample holds {len(row.inputs)} "
            "sequence(s). Give one number, or one for each sequence."
        )
    return [checked_padding_value(v, x.dtype) for v, x in zip(values, row.inputs, strict=True)]


def _check(
    runner: Runner,
    samples: list[Row],
    axes: Mapping[str, str],
    relative: float | None,
    check_training: bool,
) -> InvarianceReport:
    rows, unchecked = choose_rows(runner, spread_of(samples))
    if not rows:
        return InvarianceReport(tuple(unchecked))
    runner.measure_precision(Trial(rows))
    reader = Reader(runner, rows, axes)
    tolerance = Tolerance(reader, Trial(rows), runner.epsilon, relative)
    probes = Probes(reader, tolerance, runner.padding_values)

    leaks = probes.all_leaks()
    unchecked += unjudgeable(probes, outputs_of(leaks))
    unjudged = {finding.output for finding in unchecked}
    leaks = [leak for leak in leaks if leak.difference.output not in unjudged]
    clean = [name for name in reader.layouts if name not in outputs_of(leaks) | unjudged]
    unchecked += blind_spots(probes, clean)

    if check_training and clean and runner.modules:
        try:
            leaks += training_leaks(probes, runner, relative, clean)
        except Exception as error:
            probes.notes.append(f"Training mode was not probed. It raised {describe_error(error)}")
    if len(samples) > MOST_SAMPLES:
        probes.notes.append(f"{MOST_SAMPLES} of the {len(samples)} samples were used.")
    findings = (*leak_findings(leaks, runner, probes), *unchecked)
    return InvarianceReport(findings, tuple(probes.notes), tuple(reader.layouts))
