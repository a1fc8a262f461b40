"""Putting leaks into words, and saying what could not be checked."""

import math
from collections.abc import Iterator
from contextlib import suppress

from torch import nn

from varlen_tutorial.diagnosis.invariance.fixes import Fix, likely_fix
from varlen_tutorial.diagnosis.invariance.probes import Leak, Probes, worst_of_each
from varlen_tutorial.diagnosis.invariance.report import Finding
from varlen_tutorial.diagnosis.invariance.rows import Row
from varlen_tutorial.diagnosis.invariance.runner import Runner
from varlen_tutorial.diagnosis.invariance.tracing import Place, locate
from varlen_tutorial.diagnosis.invariance.trials import Change, widths_of

MOST_TRACED_OUTPUTS = 4


def leak_findings(leaks: list[Leak], runner: Runner, rows: tuple[Row, ...]) -> Iterator[Finding]:
    """One finding for each output and each change that matters to it."""
    leaks = worst_of_each(leaks)
    outputs = list(dict.fromkeys(leak.difference.output for leak in leaks))
    for count, output in enumerate(outputs):
        own = [leak for leak in leaks if leak.difference.output == output]
        mixes_rows = any(x.change in (Change.OTHER_VALUES, Change.BATCH_SIZE) for x in own)
        for leak in own:
            place = None
            if leak.change is Change.COUNTED:
                place = Place(leak.before.hooks[0][0])
            elif runner.modules and count < MOST_TRACED_OUTPUTS:
                with suppress(Exception):  # a leak is worth reporting even without its place
                    place = locate(leak, runner, rows)
            module = place.module if place else None
            fix = likely_fix(leak.change, module, mixes_rows)
            row = leak.difference.row
            yield Finding(
                cause=leak.change.value[0],
                message=_message(leak),
                fix=fix.text,
                chapter=fix.chapter,
                output=output,
                row=row.sample if row else None,
                difference=leak.difference.size,
                module=None if module is None else runner.modules[module] or type(module).__name__,
                place=_describe(place, runner.modules) if place else None,
                training=leak.after.training,
            )


def _message(leak: Leak) -> str:
    size, when = leak.difference.size, leak.change.value[1]
    subject = f"{leak.difference.output} of {leak.difference.row or 'the batch'}"
    if math.isnan(size):
        return f"{subject} gains or loses a NaN or inf {when}."
    if math.isinf(size):
        return f"{subject} changes its shape {when}."
    return f"{subject} moves by {float(f'{size:.2g}'):g} {when}."


def _describe(place: Place, names: dict[nn.Module, str]) -> str:
    def name(module: nn.Module) -> str:
        kind = type(module).__name__
        return f"{names[module]} ({kind})" if names[module] else kind

    parts = [f"in {'your function' if place.module is None else name(place.module)}"]
    parts += [f"after {name(place.after)}"] if place.after is not None else []
    parts += [f"before {name(place.before)}"] if place.before is not None else []
    return ", ".join(parts)


def not_checked(
    message: str, fix: str, output: str | None = None, row: Row | None = None
) -> Finding:
    """A finding for something that the checker could not tell. It must not pass in silence."""
    return Finding("not checked", message, *Fix(fix, 11), output, row.sample if row else None)


def blind_spots(probes: Probes, clean: set[str]) -> Iterator[Finding]:
    """Why finding no leak in the ``clean`` outputs may prove nothing."""
    reader, reference = probes.reader, probes.tolerance.reference
    for name in reader.unreadable:
        yield not_checked(f"{name} is not made of numbers.", "Return its tensors instead.", name)
    for index, width in enumerate(widths_of(reader.rows)):
        if all(row.lengths[index] == width for row in reader.rows):
            yield not_checked(
                f"Input {index + 1} was never padded: only rows of {width} steps could run.",
                "Give samples of several lengths.",
            )

    informative = []
    for name in (name for name in reader.layouts if name in clean):
        results = {row: reference.get((name, row)) for row in reader.rows}
        real = {row: v for row, v in results.items() if v is not None and v.numel()}
        for row, values in real.items():
            if not row.made and min(row.lengths) and not values.isfinite().any():
                message = f"{name} of {row} holds no finite value, even when it runs alone."
                yield not_checked(message, "Mend that first.", name, row)
                break
        if probes.tolerance.measured.get(name, 0) > 0.5:
            yield not_checked(
                f"{name} is so sensitive to rounding that a leak could hide in it.",
                "Check the model and the samples in a wider dtype, or pass tolerance=.",
                name,
            )
        if real:
            firsts = {tuple(values.flatten().unique().tolist()) for values in real.values()}
            informative.append((next(iter(real.values())).is_floating_point(), len(firsts) > 1))

    # Lengths that are handed back vary too, so integers only count when there is nothing else.
    has_floats = any(is_float for is_float, _ in informative)
    varies = any(varies for is_float, varies in informative if is_float == has_floats)
    if not varies and clean == set(reader.layouts) and not reader.unreadable:
        yield not_checked(
            "The model returns nothing that differs from row to row, so a leak could not show.",
            "Return scores for each row or token, not only a loss or a class. If the last layer "
            "starts at zero, check a model that has trained a little.",
        )
    elif informative and not has_floats:
        probes.notes["integers"] = "Only integers were compared. Scores would show smaller leaks."
