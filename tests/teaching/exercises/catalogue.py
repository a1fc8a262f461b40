"""Every exercise in the package, so that a new one is tested without being listed."""

from importlib import import_module
from pkgutil import iter_modules

import pytest

from varlen_tutorial.teaching import exercises
from varlen_tutorial.teaching.exercises.checker import Exercise

EXERCISES = {
    name: value
    for module in iter_modules(exercises.__path__, f"{exercises.__name__}.")
    for name, value in vars(import_module(module.name)).items()
    if isinstance(value, Exercise)
}

each_exercise = pytest.mark.parametrize("exercise", EXERCISES.values(), ids=EXERCISES)
