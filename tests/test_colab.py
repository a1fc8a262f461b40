"""What setting ``repository.url`` turns on: the buttons, and a cell that installs on Colab."""

import re
import shutil
import subprocess
import sys
import tomllib

import nbformat
import pytest
from IPython.core.inputtransformer2 import TransformerManager
from nbformat.v4 import new_code_cell, new_notebook
from packaging.requirements import Requirement

from book._tools.colab import with_install_cell
from book._tools.models import code_of
from tests.building import ROOT, build_site
from tests.chapters import NOTEBOOKS

CHAPTER = "notebooks/03_pack_sequence"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
ON_COLAB = {"ipykernel": "6.17.1", "ipython": "7.34.0", "ipywidgets": "7.7.1", "torch": "2.11.0"}


def set_address(root, address):
    config = (ROOT / "_config.yml").read_text("utf-8")
    config = re.sub(r"(?m)^  (# )?url: .*$", f"  url: {address}" if address else "", config)
    # With one chapter built, its links to the others lead nowhere.
    config = config.replace("      - section_links\n", "") + "    suppress_warnings: [myst]\n"
    (root / "_config.yml").write_text(config, "utf-8")


def requirements(extras):
    lines = [line for extra in extras for line in PROJECT["optional-dependencies"][extra]]
    return [Requirement(line) for line in PROJECT["dependencies"] + lines]


def pip_commands(cell, shell_class):
    """Run the cell in a stand-in for a shell, and return what it asked of %pip."""
    commands = []

    class Shell:
        __module__ = shell_class

        def run_line_magic(self, magic, line):
            commands.append(f"{magic} {line}")

    exec(TransformerManager().transform_cell(cell.source), {"get_ipython": Shell})
    return commands


@pytest.mark.parametrize(
    ("code", "extras"),
    [
        ("import torch", "notebooks"),
        ("from transformers import BertConfig", "notebooks,transformers"),
        ("Model.from_pretrained('a/b')", "notebooks,transformers"),
    ],
)
def test_the_cell_installs_on_colab_and_nowhere_else(code, extras, tmp_path):
    set_address(tmp_path, "https://github.com/owner/book.git/")
    notebook = new_notebook(cells=[new_code_cell(code)])
    for _ in range(2):
        notebook.cells = with_install_cell(notebook, tmp_path)
    install, _ = notebook.cells
    assert pip_commands(install, "ipykernel.zmqshell") == []
    assert pip_commands(install, "google.colab._shell") == [
        f'pip install --quiet "varlen_tutorial[{extras}] @ git+https://github.com/owner/book@main"'
    ]


@pytest.mark.parametrize("notebook", NOTEBOOKS.values(), ids=NOTEBOOKS)
def test_the_cell_installs_all_that_its_chapter_imports(notebook, tmp_path):
    set_address(tmp_path, "https://github.com/owner/book")
    extras = re.search(r"\[(.*)\]", with_install_cell(notebook, tmp_path)[0].source)[1].split(",")
    installed = {requirement.name for requirement in requirements(extras)}
    imported = set(re.findall(r"(?m)^(?:from|import) (\w+)", code_of(notebook)))
    assert imported - sys.stdlib_module_names - installed <= {"varlen_tutorial", "IPython"}


def test_the_ranges_leave_colabs_own_packages_alone():
    wanted = requirements(["notebooks", "transformers"])
    assert [r for r in wanted if r.name in ON_COLAB and ON_COLAB[r.name] not in r.specifier] == []


def test_publishing_adds_the_buttons_and_a_stale_cell_fails_the_build(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "book", source / "book")
    (source / "notebooks").mkdir()
    (source / "_toc.yml").write_text(f"format: jb-book\nroot: {CHAPTER}\n")
    nbformat.write(NOTEBOOKS["03_pack_sequence"], source / f"{CHAPTER}.ipynb")

    def page(folder):
        return (build_site(source, tmp_path / folder) / f"{CHAPTER}.html").read_text("utf-8")

    set_address(source, "")
    assert not re.search("(?i)colab|binder|executablebooks/jupyter-book", page("unpublished"))

    set_address(source, "https://github.com/owner/book.git")
    with pytest.raises(AssertionError, match="refresh --colab"):
        page("stale")

    subprocess.check_call([sys.executable, source / "book" / "_tools" / "refresh.py", "--colab"])
    ruff = [sys.executable, "-m", "ruff"]
    settings = ["--config", ROOT / "notebooks" / "ruff.toml", source / "notebooks"]
    subprocess.check_call([*ruff, "check", *settings])
    subprocess.check_call([*ruff, "format", "--check", *settings])
    published = page("published")
    assert f"colab.research.google.com/github/owner/book/blob/main/{CHAPTER}.ipynb" in published
    assert "mybinder.org/v2/gh/owner/book/main" in published
    assert "get_ipython" not in published
