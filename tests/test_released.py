"""A released name stays importable. So does all that a downloaded chapter imports."""

from importlib import import_module
from pathlib import Path

import pytest

# On each line: a module, then its names. Add to it at each release, and never take away.
LINES = Path(__file__).with_name("released_names.txt").read_text("utf-8").splitlines()


@pytest.mark.parametrize("line", LINES, ids=lambda line: line.split()[0])
def test_a_released_name_is_still_there(line):
    module, *names = line.split()
    assert [name for name in names if not hasattr(import_module(module), name)] == []
