"""The experiments in training mode.

Here a row may depend on its neighbours, as it does under BatchNorm, so the rows stay fixed and only
the padding changes. Dropout draws a new mask whenever a shape changes, even from the same random
state, so the modules that draw random numbers stay in eval mode while the width is varied.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from varlen_tutorial.diagnosis.invariance.probing.probes import Leak, Probes
from varlen_tutorial.diagnosis.invariance.running.caller import Caller
from varlen_tutorial.diagnosis.invariance.running.state import RandomState
from varlen_tutorial.diagnosis.invariance.running.trials import Change, Trial, widths_of


def training_leaks(evaluated: Probes, outputs: list[str]) -> list[Leak]:
    """The leaks that only training shows in ``outputs``. Adds to the notes of ``evaluated``."""
    caller, notes = evaluated.caller, evaluated.notes
    inputs = sorted(set(range(len(caller.padding_values))) - evaluated.markers)

    def probes_for(batch: Trial) -> Probes:
        return Probes(caller, evaluated.reader, batch, evaluated.relative)

    def pad_value(probes: Probes) -> list[Leak]:
        return [leak for index in inputs for leak in probes.pad_value(index)]

    noisy = replace(evaluated.batch, training=True)
    quiet = probes_for(replace(noisy, silenced=_random_modules(caller, noisy)))
    reshaped = {name for (name, _), values in quiet.tolerance.reference.items() if values is None}
    skipped = reshaped | quiet.unrepeatable(twice=False)
    notes += [
        f"{name} was not probed in training mode, where it is random or takes another form."
        for name in outputs
        if name in skipped
    ]

    def wanted(leaks: list[Leak]) -> list[Leak]:
        return [leak for leak in leaks if leak.difference.output in set(outputs) - skipped]

    leaks, widenings = pad_value(quiet), []
    caller(quiet.batch)
    learns = bool(caller.restless) or caller.start.has_changed()
    if caller.start.random.has_moved():
        notes.append("The width was not varied in training mode, where it moves random numbers.")
    elif evaluated.can_widen:
        widenings = list(_widenings(quiet.batch))
    leaks += [leak for pair in widenings for leak in quiet.attempt(Change.WIDTH, *pair)]
    return (
        wanted(leaks)
        or wanted(_counted_padding(quiet, caller))
        or wanted(pad_value(probes_for(noisy)) if quiet.batch.silenced else [])
        or wanted(_learnt_padding(evaluated, quiet.batch, inputs, widenings[-1:]) if learns else [])
    )


def _widenings(batch: Trial) -> Iterator[tuple[Trial, Trial]]:
    """The same rows, with less padding and with more."""
    widths, seen = widths_of(batch.rows), set()
    for index, width in enumerate(widths):
        # The shorter the rows, the more padding they get, but too few may not run in training.
        for limit in (width // 2, width - 1):
            rows = tuple(row for row in batch.rows if row.lengths[index] <= limit)
            if rows and rows not in seen:
                seen.add(rows)
                yield replace(batch, rows=rows), replace(batch, rows=rows, widths=widths)


def _learnt_padding(
    evaluated: Probes, step: Trial, inputs: list[int], widenings: list[tuple[Trial, Trial]]
) -> list[Leak]:
    """Make one training call, and see whether its padding still matters in eval mode after it.

    A counter or a cache may follow the padding and do no harm, so the buffers are not compared.
    """

    def after(first: Trial) -> Trial:
        return replace(evaluated.batch, first=first)

    twice = [evaluated.reader.read(after(step)) for _ in range(2)]
    at_random = {
        difference.output
        for difference in evaluated.tolerance.differences(twice[0], twice[1], noise={})
    }
    pairs = [(Change.LEARNT_WIDTH, *pair) for pair in widenings]
    pairs += [(Change.LEARNT_VALUE, step, replace(step, filling=(i, "real steps"))) for i in inputs]
    return [
        leak
        for change, one, other in pairs
        for leak in evaluated.attempt(change, after(one), after(other))
        if leak.difference.output not in at_random
    ]


def _random_modules(caller: Caller, trial: Trial) -> frozenset[nn.Module]:
    """The modules that draw random numbers in their own ``forward``, not in a child's."""
    running: list[nn.Module] = []
    found: set[nn.Module] = set()
    state = caller.start.random

    def blame() -> None:
        nonlocal state
        if state.has_moved():
            found.update(running[-1:])
            state = RandomState(caller.device)

    def before(module: nn.Module, args: Any, kwargs: Any) -> None:
        blame()
        running.append(module)

    def after(module: nn.Module, args: Any, output: Any) -> None:
        blame()
        running.pop()

    caller(trial, caller.watching(before, after))
    return frozenset(found)


def _counted_padding(probes: Probes, caller: Caller) -> list[Leak]:
    """Look for a BatchNorm that sees more positions in the batch than in its rows one by one.

    After ``pad_packed_sequence`` neither the pad value nor the width makes any difference, and yet
    the zeros that it wrote are counted. The damage is measured against statistics without them.
    """
    norms = [
        module
        for module in caller.modules
        # A subclass with its own forward may well leave the padding out.
        if isinstance(module, _BatchNorm) and type(module).forward is _BatchNorm.forward
    ]
    if not norms:
        return []
    together = _positions_seen(norms, caller, [Trial(probes.batch.rows)])
    alone = _positions_seen(norms, caller, [Trial((row,)) for row in probes.batch.rows])
    for norm, real in alone.items():
        if len(together.get(norm, ())) > len(real):
            mended = replace(probes.batch, hooks=((norm, _normalise_by(real)),))
            if leaks := probes.attempt(Change.COUNTED, mended, probes.batch):
                return leaks
    return []


def _positions_seen(
    norms: Sequence[nn.Module], caller: Caller, trials: list[Trial]
) -> dict[nn.Module, Tensor]:
    """Everything that each norm is given, as ``(positions, channels)``."""
    seen = defaultdict(list)

    def record(norm: nn.Module, args: Any, output: Tensor) -> None:
        seen[norm].append(args[0].movedim(1, -1).flatten(0, -2).clone())

    for trial in trials:
        caller(replace(trial, hooks=tuple((norm, record) for norm in norms)))
    return {norm: torch.cat(parts) for norm, parts in seen.items()}


def _normalise_by(real: Tensor) -> Callable[..., Tensor]:
    def hook(norm: Any, args: Any, output: Tensor) -> Tensor:
        if not norm.training:  # the model keeps it frozen
            return output
        dtype = real.dtype if norm.weight is None else norm.weight.dtype
        variance, mean = torch.var_mean(real.to(dtype), dim=0, correction=0)
        return F.batch_norm(args[0], mean, variance, norm.weight, norm.bias, eps=norm.eps)

    return hook
