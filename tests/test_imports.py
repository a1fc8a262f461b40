import ast
import subprocess
import sys

import pytest

from tests.building import ROOT

PACKAGE = ROOT / "varlen_tutorial"
MAY_IMPORT = {
    "sequences": set(),
    "recurrent": {"sequences"},
    "attention": {"sequences"},
    "loading": {"sequences"},
    "diagnosis": {"sequences"},
    "teaching": {"sequences", "recurrent", "attention", "loading", "diagnosis"},
}


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import, which would hide its target"
            yield node.module


def test_every_folder_has_a_floor():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(MAY_IMPORT)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_run_downward_only(folder):
    allowed = tuple(f"varlen_tutorial.{name}" for name in MAY_IMPORT[folder] | {folder, "contents"})
    upward = [
        f"{path.relative_to(PACKAGE)} imports {module}"
        for path in (PACKAGE / folder).rglob("*.py")
        for module in imported_modules(path)
        if module.startswith("varlen_tutorial") and not module.startswith(allowed)
    ]
    assert upward == []


def test_the_helpers_load_nothing_beyond_torch_and_numpy():
    script = """
import sys, numpy, torch
packages = lambda: {name.split(".")[0] for name in sys.modules}
before = packages()
import varlen_tutorial, varlen_tutorial.attention.unpadded
print(*packages() - before - sys.stdlib_module_names)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert loaded.split() == ["varlen_tutorial"]


def test_the_commands_need_only_the_standard_library():
    packages = {module.split(".")[0] for module in imported_modules(ROOT / "run.py")}
    assert packages <= sys.stdlib_module_names
