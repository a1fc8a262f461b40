"""Nothing stays the same in an exercise's cases, so no answer can pass by assuming it."""

import inspect
from collections import defaultdict
from itertools import combinations

from torch import Tensor, nn

from tests.teaching.exercises.catalogue import each_exercise
from varlen_tutorial.teaching.exercises.packing import residual
from varlen_tutorial.teaching.printing import format_value

# The sizes that an exercise's statement fixes.
PROMISED = {residual: {"gru.input_size", "gru.hidden_size", "data.shape[2]"}}


def arguments(exercise):
    """Each argument's name, and its value in every case."""
    names = inspect.signature(exercise.specification).parameters
    return zip(names, zip(*exercise.cases(), strict=True), strict=True)


def text(value):
    return format_value(list(value.parameters()) if isinstance(value, nn.Module) else value)


def sizes(name, value):
    """Every size in an argument, however deep, with a name for it."""
    if isinstance(value, Tensor):
        yield from ((f"{name}.shape[{axis}]", size) for axis, size in enumerate(value.shape))
    elif isinstance(value, nn.RNNBase):
        yield f"{name}.input_size", value.input_size
        yield f"{name}.hidden_size", value.hidden_size
    elif isinstance(value, str):
        yield f"len({name})", len(value)
    elif isinstance(value, list):
        yield f"len({name})", len(value)
        for item in value:
            yield from sizes(f"{name}[i]", item)
    elif isinstance(value, tuple):  # a record, whose length is fixed
        for index, item in enumerate(value):
            yield from sizes(f"{name}[{index}]", item)


@each_exercise
def test_every_argument_takes_several_values(exercise):
    assert [name for name, values in arguments(exercise) if len({*map(text, values)}) < 2] == []


@each_exercise
def test_every_size_varies_unless_the_statement_fixes_it(exercise):
    seen = defaultdict(set)
    for name, values in arguments(exercise):
        for value in values:
            for label, size in sizes(name, value):
                seen[label].add(size)
    fixed = {label for label, found in seen.items() if len(found) < 2}
    assert fixed == PROMISED.get(exercise, set())


@each_exercise
def test_no_two_axes_of_a_tensor_are_always_the_same_size(exercise):
    for name, values in arguments(exercise):
        if isinstance(values[0], Tensor):
            axes = zip(*(value.shape for value in values), strict=True)
            assert all(one != other for one, other in combinations(axes, 2)), name
