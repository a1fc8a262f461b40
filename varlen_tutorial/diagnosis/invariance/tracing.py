"""Finding the first submodule at which a row's real positions go wrong.

Everything that goes into or comes out of a submodule is treated as one more output of the model,
and the experiment that showed the leak is run again. The earliest value that differs, among those
that the faulty output was computed from, is the place.
"""

import math
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from varlen_tutorial.diagnosis.invariance.outputs import flatten, walk
from varlen_tutorial.diagnosis.invariance.probes import Leak
from varlen_tutorial.diagnosis.invariance.reader import Reader
from varlen_tutorial.diagnosis.invariance.rows import Row
from varlen_tutorial.diagnosis.invariance.runner import Runner
from varlen_tutorial.diagnosis.invariance.tolerance import Tolerance
from varlen_tutorial.diagnosis.invariance.trials import Trial


@dataclass(frozen=True)
class Place:
    """Code that belongs to ``module`` itself, between two of its children if it has any."""

    module: nn.Module | None
    """None for a plain function around the modules."""
    after: nn.Module | None = None
    before: nn.Module | None = None


class Trace:
    """Calls like a ``Runner``, but returns what passed between the modules, in order."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.places: dict[str, Place] = {}
        self.origins: dict[str, Any] = {}
        self.output: Any = None

    def __call__(self, trial: Trial) -> dict[str, Any]:
        running = [Place(None)]
        events: list[tuple[nn.Module | None, str, Place, Any, Any]] = []
        calls: Counter[nn.Module | None] = Counter()

        def record(module: Any, side: str, value: Any, place: Place) -> None:
            for name, item in walk(value, f"{side} {calls[module]}"):
                data = item.data if isinstance(item, PackedSequence) else item
                if isinstance(data, Tensor) and data.is_floating_point() and not data.is_nested:
                    events.append((module, name, place, flatten(item)["output"], _origin(data)))

        def before(module: nn.Module, args: Any, kwargs: Any) -> None:
            calls[module] += 1
            record(module, "in", (args, kwargs), replace(running[-1], before=module))
            running.append(Place(module))

        def after(module: nn.Module, args: Any, output: Any) -> None:
            record(module, "out", output, running.pop())
            running[-1] = replace(running[-1], after=module)

        # With gradients on there is a graph to follow, and Transformer layers call their parts.
        with self.runner.watching(before, after):
            self.output = self.runner(trial, with_grad=True)
        record(None, "out", self.output, running[0])

        values = {}
        for module, name, place, value, origin in events:
            # A cell that runs once for each step gets other names at another width: no match.
            key = f"{id(module)} {name} of {calls[module]}"
            values[key] = value
            self.places[f"output[{key!r}]"], self.origins[f"output[{key!r}]"] = place, origin
        return values

    def fed_into(self, output: str) -> set[str]:
        """The values of the last call that ``output`` was computed from, as far as can be told."""
        item = dict(walk(self.output)).get(output)
        start = _origin(item.data if isinstance(item, PackedSequence) else item)
        if start is None:
            return set(self.origins)
        reached, waiting = {None, start}, [start]
        while waiting:
            for edge in waiting.pop()[0].next_functions:
                if edge[0] is not None and edge not in reached:
                    reached.add(edge)
                    waiting.append(edge)
        return {name for name, origin in self.origins.items() if origin in reached}


def _origin(value: Any) -> tuple[Any, int] | None:
    """The edge of the autograd graph that ``value`` came along."""
    return (value.grad_fn, value.output_nr) if getattr(value, "grad_fn", None) else None


class Locator:
    """Finds where leaks start."""

    def __init__(self, runner: Runner, rows: tuple[Row, ...]) -> None:
        self.trace, self.rows = Trace(runner), rows
        self.latest: tuple[Reader, Tolerance] | None = None

    def locate(self, leak: Leak, *, order_matters: bool) -> Place | None:
        """None if the place cannot be told."""
        # Every activation is stored, so keep only the faulty row and the longest and shortest.
        wanted = {leak.difference.row, leak.before.rows[0], *self.rows[:2], self.rows[-1]}
        wanted.add(max(self.rows, key=lambda row: row.lengths[::-1]))
        rows = tuple(row for row in self.rows if row in wanted)
        before, after = (
            replace(trial, rows=tuple(row for row in trial.rows if row in wanted))
            for trial in (leak.before, leak.after)
        )
        batch = Trial(rows, training=after.training, silenced=after.silenced)
        if self.latest is None or self.latest[1].batch != batch:
            reader = Reader(self.trace, rows, axes={})
            self.latest = reader, Tolerance(reader, batch, self.trace.runner.epsilon)
        reader, tolerance = self.latest

        differences = tolerance.differences(reader.read(before), reader.read(after))
        wrong = {difference.output for difference in differences if difference.size != math.inf}
        wrong &= self.trace.fed_into(leak.difference.output)
        moved = set()
        if leak.change.cause == "neighbouring rows" and not order_matters:
            # Between a sort and its undoing the rows are out of place, but not wrong. The fault
            # may lie anywhere in that stretch, so then only the module is named.
            with suppress(Exception):
                backwards = reader.read(Trial(rows[::-1]))
                moved = {x.output for x in tolerance.differences(tolerance.reference, backwards)}
        for name, layout in reader.layouts.items():
            if name in wrong - moved and not layout.doubt:
                place = self.trace.places[name]
                return Place(place.module) if wrong & moved else place
        return None
