"""What the build and the tests do with a chapter that loads a model, with no hub to ask."""

import os
import shutil
import socket
import subprocess
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from book._tools.models import loads_a_model, model_names
from book._tools.refresh import NOTEBOOK_METADATA
from tests.building import ROOT, build_site
from tests.chapters import NOTEBOOKS
from tests.hub import FILES

# Stands in for transformers, and tells the stored output from a fresh one.
LOADING = """import os
def from_pretrained(name):
    print(name, "offline:", os.environ.get("HF_HUB_OFFLINE"), os.environ.get("HF_HUB_DISABLE_XET"))
from_pretrained("owner/model")"""


def write_chapter(path, code, stored):
    output = new_output("stream", name="stdout", text=f"{stored}\n")
    cell = new_code_cell(code, execution_count=1, outputs=[output])
    cells = [new_markdown_cell("# Title"), cell]
    nbformat.write(new_notebook(cells=cells, metadata=NOTEBOOK_METADATA), path)


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ('A.from_pretrained("a/b")\nB.from_pretrained(\n    "a/b", x="c/d"\n)', ["a/b"]),
        ("name = 'a/b'\nsurname = 'c/d'\nA.from_pretrained(name, x=1)", ["a/b"]),
        ('NAME = "c/d"\nA.from_pretrained(NAME)\nB.from_pretrained("a/b")', ["a/b", "c/d"]),
        ("BertModel(BertConfig())", []),
    ],
)
def test_the_models_are_read_from_the_code_and_not_the_prose(code, names):
    prose = new_markdown_cell('Call `from_pretrained("prose/only")`.')
    notebook = new_notebook(cells=[prose, new_code_cell(code)])
    assert (loads_a_model(notebook), model_names(notebook)) == (bool(names), names)


def test_every_chapter_that_loads_a_model_names_it():
    loading = {stem for stem, notebook in NOTEBOOKS.items() if loads_a_model(notebook)}
    assert loading == {stem for stem, notebook in NOTEBOOKS.items() if model_names(notebook)}


@pytest.fixture
def validate(tmp_path):
    """Run nbval on such a chapter, with the hub at a port that refuses every connection."""
    shutil.copy(ROOT / "conftest.py", tmp_path)
    write_chapter(tmp_path / "chapter.ipynb", LOADING, "owner/model offline: 1 1")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # held, so that nothing else can listen there
        settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_XET": "1",
            "NO_PROXY": "127.0.0.1",
        }
        yield lambda ci: subprocess.run(
            [sys.executable, "-m", "pytest", "-ra", "--nbval", "--nbval-current-env"],
            cwd=tmp_path,
            env=os.environ | settings | {"CI": ci},
            capture_output=True,
            encoding="utf-8",
        )


def fill_cache(folder, files):
    model, revision = folder / "hub" / "models--owner--model", "0" * 40
    (model / "refs").mkdir(parents=True)
    (model / "refs" / "main").write_text(revision)
    (model / "snapshots" / revision).mkdir(parents=True)
    for name in files:
        (model / "snapshots" / revision / name).touch()


def test_with_an_empty_cache_it_is_skipped_with_the_reason(validate):
    done = validate(ci="")
    assert done.returncode == 0
    assert "1 skipped" in done.stdout
    assert "needs owner/model" in done.stdout
    assert "cannot be reached (Connect" in done.stdout


def test_in_ci_a_missing_file_is_a_failure(validate, tmp_path):
    fill_cache(tmp_path, ["config.json", "tokenizer.json"])
    done = validate(ci="true")
    assert done.returncode == pytest.ExitCode.TESTS_FAILED
    assert "needs owner/model" in done.stdout


def test_a_cached_model_runs_offline_and_the_kernel_gets_the_hubs_settings(validate, tmp_path):
    fill_cache(tmp_path, FILES)
    assert "1 passed" in validate(ci="true").stdout


@pytest.mark.parametrize("asked", ["", "1"])
def test_the_build_runs_it_only_when_asked(asked, tmp_path):
    (tmp_path / "notebooks").mkdir()
    write_chapter(tmp_path / "notebooks" / "loading.ipynb", LOADING, "from the store")
    write_chapter(tmp_path / "notebooks" / "plain.ipynb", "print('ran')", "from the store")
    (tmp_path / "_toc.yml").write_text(
        "format: jb-book\nroot: notebooks/plain\nchapters:\n- file: notebooks/loading\n"
    )
    (tmp_path / "_config.yml").write_text(
        "execute: {execute_notebooks: force}\n"
        f"sphinx: {{local_extensions: {{notebook_outputs: '{ROOT / 'book' / '_ext'}'}}}}\n"
    )
    pages = build_site(tmp_path, tmp_path, VARLEN_STORED_OUTPUTS="", VARLEN_RUN_MODELS=asked)
    stored = {
        page.stem for page in pages.glob("notebooks/*.html") if b"the store" in page.read_bytes()
    }
    assert stored == (set() if asked else {"loading"})
