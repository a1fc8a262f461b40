"""Installed outside the checkout, the helpers and a chapter both run."""

import os
import shutil
import subprocess
import sys

import nbformat
import pytest
import yaml
from nbclient import NotebookClient

import varlen_tutorial
from tests.building import ROOT

PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def from_wheel(source):
    subprocess.check_call([*PIP, "wheel", *OFFLINE, "--wheel-dir", source.parent, source])
    return next(source.parent.glob("*.whl"))


def from_git_url(source):
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "--quiet"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
        subprocess.check_call([*git, *command], stdout=subprocess.DEVNULL)
    return f"git+{source.as_uri()}"


def files_in(package):
    files = (path for path in package.rglob("*") if path.is_file())
    return {path.relative_to(package) for path in files if "__pycache__" not in path.parts}


@pytest.mark.parametrize("requirement", [from_wheel, from_git_url])
def test_an_installed_copy_is_whole_and_runs_a_chapter(requirement, tmp_path):
    source, target = tmp_path / "source", tmp_path / "installed"
    shutil.copytree(ROOT / "varlen_tutorial", source / "varlen_tutorial")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    subprocess.check_call([*PIP, "install", *OFFLINE, "--target", target, requirement(source)])
    assert files_in(target / "varlen_tutorial") == files_in(source / "varlen_tutorial")
    record = target / f"varlen_tutorial-{varlen_tutorial.__version__}.dist-info"
    assert (record / "licenses" / "LICENSE").exists()

    chapter = nbformat.read(ROOT / "notebooks" / "05_pad_packed_sequence.ipynb", 4)
    where = "import varlen_tutorial; print(varlen_tutorial.__file__)"
    chapter.cells.append(nbformat.v4.new_code_cell(where))
    environment = {**os.environ, "PYTHONPATH": str(target)}
    NotebookClient(chapter).execute(cwd=tmp_path, env=environment)
    assert chapter.cells[-1].outputs[0].text.startswith(str(target))


def test_the_citation_is_of_this_version():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text("utf-8"))
    assert citation["version"] == varlen_tutorial.__version__
