"""Putting leaks into words."""

import math
from collections.abc import Iterator
from contextlib import suppress

from torch import nn

from varlen_tutorial.contents import SECTIONS
from varlen_tutorial.diagnosis.invariance.probing.probes import Leak, Probes, worst_of_each
from varlen_tutorial.diagnosis.invariance.reporting.faults import Fault, Locator
from varlen_tutorial.diagnosis.invariance.reporting.fixes import likely_fix
from varlen_tutorial.diagnosis.invariance.reporting.report import Finding
from varlen_tutorial.diagnosis.invariance.reporting.tracing import Place
from varlen_tutorial.diagnosis.invariance.running.trials import Change

MOST_TRACED_OUTPUTS = 4


def leak_findings(leaks: list[Leak], probes: Probes) -> Iterator[Finding]:
    """One finding for each output and each change that matters to it."""
    caller = probes.caller
    leaks, locator = worst_of_each(leaks), Locator(caller, probes.batch.rows)
    outputs = list(dict.fromkeys(leak.difference.output for leak in leaks))
    has_attention = any(isinstance(module, nn.MultiheadAttention) for module in caller.modules)
    for count, output in enumerate(outputs):
        own = {leak.change: leak for leak in leaks if leak.difference.output == output}
        has_nan = any(math.isnan(leak.difference.size) for leak in own.values())
        faults = _faults(own, locator, probes.markers) if count < MOST_TRACED_OUTPUTS else {}
        for leak in own.values():
            fault = faults.get(leak.change)
            place = fault.place if fault and caller.modules else None
            module = place.module if place else None
            section, fix = likely_fix(
                leak.change, own, fault, caller.side, has_nan and has_attention
            )
            row = leak.difference.row
            yield Finding(
                cause=leak.change.cause,
                message=_message(leak),
                fix=fix,
                chapter=SECTIONS[section].chapter,
                section=SECTIONS[section].title,
                output=output,
                row=row.sample if row else None,
                difference=leak.difference.size,
                module=None if module is None else caller.modules[module] or type(module).__name__,
                place=_describe(place, caller.modules) if place else None,
                training=(leak.after.first or leak.after).training,
            )


def _faults(
    leaks: dict[Change, Leak], locator: Locator, markers: set[int]
) -> dict[Change, Fault | None]:
    faults: dict[Change, Fault | None] = {}
    for change, leak in reversed(leaks.items()):
        with_usual_padding = faults.get(Change.WIDTH) or faults.get(Change.LONGER_ROW)
        if change is Change.COUNTED:
            faults[change] = Fault(Place(leak.before.hooks[0][0]), "norm")
        elif leak.after.filling and leak.after.filling[0] in markers:
            # Another pad id would also upset a sound `ids != 0`, and we would blame that.
            faults[change] = with_usual_padding
        else:
            with suppress(Exception):  # a leak is worth reporting even without its place
                faults[change] = locator.locate(leak, order_matters=Change.ORDER in leaks)
    # Attention weights may be wrong whatever the padding holds, and its values matter only later.
    by_value, by_width = faults.get(Change.PAD_VALUE), faults.get(Change.WIDTH)
    same_module = by_value and by_width and by_value.place.module is by_width.place.module
    if same_module and by_width and by_width.kind == "attention":
        faults[Change.PAD_VALUE] = by_width
    return faults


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
