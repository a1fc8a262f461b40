"""Running a trial and reading off each row's real values."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

import torch
from torch import Tensor

from varlen_tutorial.diagnosis.invariance.layouts import Layout, declared_layout, find_layout
from varlen_tutorial.diagnosis.invariance.outputs import Value, flatten, lists_of_rows
from varlen_tutorial.diagnosis.invariance.rows import Row
from varlen_tutorial.diagnosis.invariance.trials import Trial

Reading: TypeAlias = dict[tuple[str, Row | frozenset[Row]], Tensor | None]
"""The real values of each output and row, or None where the output has the wrong shape.

A total, such as a loss, is filed under the set of all its rows. So it is only ever compared
between trials that have the same rows.
"""


class Reader:
    """Learns the layout of a model's outputs from ``rows``, and then reads trials of those rows."""

    def __init__(
        self, run: Callable[[Trial], Any], rows: tuple[Row, ...], axes: Mapping[str, str]
    ) -> None:
        self.run, self.rows = run, rows
        whole, one_more = run(Trial(rows)), run(Trial((rows[0], *rows)))
        self.row_lists = lists_of_rows(whole, one_more)
        batch, grown = flatten(whole, self.row_lists), flatten(one_more, self.row_lists)
        self.alone = {row: self.values(Trial((row,))) for row in rows}
        if unknown := [name for name in axes if name not in batch]:
            raise ValueError(f"axes names {unknown[0]}, but the outputs are {', '.join(batch)}.")

        self.unreadable = [name for name, value in batch.items() if value is None]
        self.layouts: dict[str, Layout] = {}
        for name, value in batch.items():
            if name in axes:
                inputs = len(rows[0].inputs)
                self.layouts[name] = declared_layout(name, axes[name], value, len(rows), inputs)
            elif value is not None:
                alone = [self.alone[row].get(name) for row in rows]
                self.layouts[name] = find_layout(value, grown.get(name), alone)
        self._find_awkward_time_axes()

    def values(self, trial: Trial) -> dict[str, Value]:
        return flatten(self.run(trial), self.row_lists)

    def is_floating(self, name: str) -> bool:
        value = self.alone[self.rows[0]].get(name)
        first = value[0] if isinstance(value, list) else value
        return first is not None and first.is_floating_point()

    def read(self, trial: Trial) -> Reading:
        is_alone = trial == Trial(trial.rows[:1])
        values = self.alone[trial.rows[0]] if is_alone else self.values(trial)
        reading: Reading = {}
        for name, layout in self.layouts.items():
            alone = [self.alone[row].get(name) for row in trial.rows]
            pieces = layout.split(values.get(name), alone)
            if layout.kind == "total":
                reading[name, frozenset(trial.rows)] = pieces[0] if pieces else None
                continue
            for position, row in enumerate(trial.rows):
                if trial.only not in (None, row):
                    continue
                if layout.kind == "ragged list":
                    reading[name, row] = pieces[position] if pieces else torch.empty(0)
                elif (shape := self._real_shape(name, row)) is not None:
                    reading[name, row] = _corner(pieces[position], shape) if pieces else None
        return reading

    def _real_shape(self, name: str, row: Row) -> list[int] | None:
        """None if the row alone has no such output, as in a list with an item for each step."""
        layout = self.layouts[name]
        pieces = layout.split(self.alone[row].get(name), [None])
        if not pieces:
            return None
        shape = list(pieces[0].shape)
        for axis, index in layout.time_axes.items():
            shape[axis] = min(shape[axis], row.lengths[index])
        return shape

    def _find_awkward_time_axes(self) -> None:
        """Find the axes on which the shape of a row alone does not say where its steps end."""
        reference = self.read(Trial(self.rows))
        for index in range(len(self.rows[0].inputs)):
            refilled: Reading = {}
            with suppress(Exception):  # the probes report a model that refuses other padding
                refilled = self.read(Trial(self.rows, filling=(index, "real steps")))
            for name, layout in self.layouts.items():
                pairs = {
                    row: (before, after)
                    for row in self.rows
                    if (before := reference.get((name, row))) is not None
                    and (after := refilled.get((name, row))) is not None
                    and before.ndim == after.ndim == layout.ndim
                    and before.shape == after.shape
                }
                for axis in range(0 if layout.declared else layout.ndim):
                    if _joins_inputs(pairs, axis):
                        layout.doubt = "has the steps of several inputs on one axis"
                    elif _is_padded_inside(pairs, axis, index):
                        layout.time_axes[axis] = index


def _corner(piece: Tensor, shape: list[int]) -> Tensor | None:
    """The leading ``shape`` of ``piece``: the part that exists when its row is alone."""
    corner = piece[tuple(map(slice, shape))] if piece.ndim == len(shape) else piece
    return corner if list(corner.shape) == shape else None


def _is_padded_inside(pairs: dict[Row, tuple[Tensor, Tensor]], axis: int, index: int) -> bool:
    """Whether the model adds padding of its own to ``axis``, as ``total_length=200`` would.

    The signs are that rows of different lengths come out equally long on it, and that other pad
    values change the output from exactly each row's length onwards.
    """
    sizes = {before.shape[axis] for before, _ in pairs.values()}
    if len(sizes) == len({row.lengths[index] for row in pairs}):
        return False
    onsets = set()
    for row, (before, after) in pairs.items():
        changed = (~torch.isclose(before, after, rtol=1e-3, atol=0, equal_nan=True)).nonzero()
        if len(changed):
            onsets.add((int(changed[:, axis].min()), row.lengths[index]))
    return len(onsets) > 1 and all(first == length for first, length in onsets)


def _joins_inputs(pairs: dict[Row, tuple[Tensor, Tensor]], axis: int) -> bool:
    """Whether ``axis`` grows like the sum of several lengths, so that it has padding in between."""
    spare = {before.shape[axis] - sum(row.lengths) for row, (before, _) in pairs.items()}
    return len(spare) == 1 and len({row.lengths[1:] for row in pairs}) > 1
