"""Putting leaks into words."""

import math
from collections.abc import Iterator
from contextlib import suppress

from torch import nn

from varlen_tutorial.diagnosis.invariance.fixes import likely_fix
from varlen_tutorial.diagnosis.invariance.probes import Leak, Probes, worst_of_each
from varlen_tutorial.diagnosis.invariance.report import Finding
from varlen_tutorial.diagnosis.invariance.runner import Runner
from varlen_tutorial.diagnosis.invariance.tracing import Locator, Place
from varlen_tutorial.diagnosis.invariance.trials import Change

MOST_TRACED_OUTPUTS = 4


def leak_findings(leaks: list[Leak], runner: Runner, probes: Probes) -> Iterator[Finding]:
    """One finding for each output and each change that matters to it."""
    leaks, locator = worst_of_each(leaks), Locator(runner, probes.batch.rows)
    outputs = list(dict.fromkeys(leak.difference.output for leak in leaks))
    has_attention = any(isinstance(module, nn.MultiheadAttention) for module in runner.modules)
    for count, output in enumerate(outputs):
        own = {leak.change: leak for leak in leaks if leak.difference.output == output}
        mixes_rows = Change.OTHER_VALUES in own or Change.BATCH_SIZE in own
        has_nan = any(math.isnan(leak.difference.size) for leak in own.values())
        traceable = runner.modules and count < MOST_TRACED_OUTPUTS
        places = _places(own, locator, probes.markers) if traceable else {}
        for leak in own.values():
            place = places.get(leak.change)
            module = place.module if place else None
            fix = likely_fix(leak.change, module, mixes_rows, has_nan and has_attention)
            row = leak.difference.row
            yield Finding(
                cause=leak.change.cause,
                message=_message(leak),
                fix=fix.text,
                chapter=fix.section.chapter,
                section=fix.section.title,
                output=output,
                row=row.sample if row else None,
                difference=leak.difference.size,
                module=None if module is None else runner.modules[module] or type(module).__name__,
                place=_describe(place, runner.modules) if place else None,
                training=leak.after.training,
            )


def _places(
    leaks: dict[Change, Leak], locator: Locator, markers: set[int]
) -> dict[Change, Place | None]:
    places: dict[Change, Place | None] = {}
    for change, leak in reversed(leaks.items()):
        with_usual_padding = places.get(Change.WIDTH) or places.get(Change.LONGER_ROW)
        if change is Change.COUNTED:
            places[change] = Place(leak.before.hooks[0][0])
        elif leak.after.filling and leak.after.filling[0] in markers:
            # Another pad id would also upset a sound `ids != 0`, and we would blame that.
            places[change] = with_usual_padding
        else:
            with suppress(Exception):  # a leak is worth reporting even without its place
                places[change] = locator.locate(leak, order_matters=Change.ORDER in leaks)
    return places


def _message(leak: Leak) -> str:
    size, when = leak.difference.rounded, leak.change.when
    subject = f"{leak.difference.output} of {leak.difference.row or 'the batch'}"
    if math.isnan(size):
        return f"{subject} gains or loses a NaN or inf {when}."
    if math.isinf(size):
        return f"{subject} changes its shape {when}."
    return f"{subject} moves by {size:g} {when}."


def _describe(place: Place, names: dict[nn.Module, str]) -> str:
    def name(module: nn.Module) -> str:
        kind = type(module).__name__
        return f"{names[module]} ({kind})" if names[module] else kind

    parts = [f"in {'your function' if place.module is None else name(place.module)}"]
    parts += [f"after {name(place.after)}"] if place.after is not None else []
    parts += [f"before {name(place.before)}"] if place.before is not None else []
    return ", ".join(parts)
