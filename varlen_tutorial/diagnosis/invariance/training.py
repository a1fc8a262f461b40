"""The experiments in training mode.

Here a row may depend on its neighbours, as it does under BatchNorm, so the rows stay fixed and only
the padding changes. Dropout draws a new mask whenever a shape changes, even from the same random
state, so the modules that draw random numbers stay in eval mode while the width is varied.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from varlen_tutorial.diagnosis.invariance.probes import Leak, Probes
from varlen_tutorial.diagnosis.invariance.runner import Runner
from varlen_tutorial.diagnosis.invariance.state import RandomState
from varlen_tutorial.diagnosis.invariance.tolerance import Tolerance
from varlen_tutorial.diagnosis.invariance.trials import Change, Trial, widths_of


def training_leaks(
    evaluated: Probes, runner: Runner, relative: float | None, outputs: list[str]
) -> list[Leak]:
    """The leaks that only training shows in ``outputs``. Adds to the notes of ``evaluated``."""
    reader, notes = evaluated.reader, evaluated.notes
    inputs = sorted(set(range(len(runner.padding_values))) - evaluated.markers)

    def probes_for(batch: Trial) -> Probes:
        tolerance = Tolerance(reader, batch, runner.epsilon, relative)
        return Probes(reader, tolerance, runner.padding_values)

    def pad_value(probes: Probes) -> list[Leak]:
        return [leak for index in inputs for leak in probes.pad_value(index)]

    noisy = replace(evaluated.batch, training=True)
    quiet = probes_for(replace(noisy, silenced=_random_modules(runner, noisy)))
    reshaped = {name for (name, _), values in quiet.tolerance.reference.items() if values is None}
    skipped = reshaped | quiet.unrepeatable(twice=False)
    notes += [
        f"{name} was not probed in training mode, where it is random or takes another form."
        for name in outputs
        if name in skipped
    ]

    def wanted(leaks: list[Leak]) -> list[Leak]:
        return [leak for leak in leaks if leak.difference.output in set(outputs) - skipped]

    leaks = pad_value(quiet)
    runner(quiet.batch)
    if runner.start.random.has_moved():
        notes.append("The width was not varied in training mode, where it moves random numbers.")
    elif evaluated.can_widen:
        leaks += _width(quiet)
    return (
        wanted(leaks)
        or wanted(_counted_padding(quiet, runner))
        or wanted(pad_value(probes_for(noisy)) if quiet.batch.silenced else [])
    )


def _width(probes: Probes) -> list[Leak]:
    leaks = []
    widths = widths_of(probes.batch.rows)
    for index, width in enumerate(widths):
        # The shorter the rows, the more padding they get, but too few may not run in training.
        for limit in (width - 1, width // 2):
            if rows := tuple(row for row in probes.batch.rows if row.lengths[index] <= limit):
                narrow = replace(probes.batch, rows=rows)
                leaks += probes.attempt(Change.WIDTH, narrow, replace(narrow, widths=widths))
    return leaks


def _random_modules(runner: Runner, trial: Trial) -> frozenset[nn.Module]:
    """The modules that draw random numbers in their own ``forward``, not in a child's."""
    running: list[nn.Module] = []
    found: set[nn.Module] = set()
    state = runner.start.random

    def blame() -> None:
        nonlocal state
        if state.has_moved():
            found.update(running[-1:])
            state = RandomState(runner.device)

    def before(module: nn.Module, args: Any, kwargs: Any) -> None:
        blame()
        running.append(module)

    def after(module: nn.Module, args: Any, output: Any) -> None:
        blame()
        running.pop()

    with runner.watching(before, after):
        runner(trial)
    return frozenset(found)


def _counted_padding(probes: Probes, runner: Runner) -> list[Leak]:
    """Look for a BatchNorm that sees more positions in the batch than in its rows one by one.

    After ``pad_packed_sequence`` neither the pad value nor the width makes any difference, and yet
    the zeros that it wrote are counted. The damage is measured against statistics without them.
    """
    norms = [
        module
        for module in runner.modules
        # A subclass with its own forward may well leave the padding out.
        if isinstance(module, _BatchNorm) and type(module).forward is _BatchNorm.forward
    ]
    if not norms:
        return []
    together = _positions_seen(norms, runner, [Trial(probes.batch.rows)])
    alone = _positions_seen(norms, runner, [Trial((row,)) for row in probes.batch.rows])
    for norm, real in alone.items():
        if len(together.get(norm, ())) > len(real):
            mended = replace(probes.batch, hooks=((norm, _normalise_by(real)),))
            if leaks := probes.attempt(Change.COUNTED, mended, probes.batch):
                return leaks
    return []


def _positions_seen(
    norms: Sequence[nn.Module], runner: Runner, trials: list[Trial]
) -> dict[nn.Module, Tensor]:
    """Everything that each norm is given, as ``(positions, channels)``."""
    seen = defaultdict(list)

    def record(norm: nn.Module, args: Any, output: Tensor) -> None:
        seen[norm].append(args[0].movedim(1, -1).flatten(0, -2).clone())

    for trial in trials:
        runner(replace(trial, hooks=tuple((norm, record) for norm in norms)))
    return {norm: torch.cat(parts) for norm, parts in seen.items()}


def _normalise_by(real: Tensor) -> Callable[..., Tensor]:
    def hook(norm: Any, args: Any, output: Tensor) -> Tensor:
        if not norm.training:  # the model keeps it frozen
            return output
        dtype = real.dtype if norm.weight is None else norm.weight.dtype
        variance, mean = torch.var_mean(real.to(dtype), dim=0, correction=0)
        return F.batch_norm(args[0], mean, variance, norm.weight, norm.bias, eps=norm.eps)

    return hook
