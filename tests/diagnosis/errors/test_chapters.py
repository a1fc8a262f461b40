"""Every error that a chapter raises on purpose leads back to the section that raises it."""

import json
import re
from copy import deepcopy

import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

from tests.chapters import NOTEBOOKS, code_cells
from tests.hub import require_models
from varlen_tutorial import explain
from varlen_tutorial.contents import cite

pytestmark = pytest.mark.slow
RAISES = "expect_error("
KEEP_THE_TRACEBACKS = """
import contextlib, json, traceback

@contextlib.contextmanager
def expect_error(kind):
    try:
        yield
    except kind as error:
        in_jupyter = get_ipython().InteractiveTB.text(type(error), error, error.__traceback__)
        print("PASTES", json.dumps(["".join(traceback.format_exception(error)), in_jupyter]))
"""


@pytest.mark.parametrize(
    "stem",
    [stem for stem, x in NOTEBOOKS.items() if any(RAISES in c.source for c in code_cells(x))],
)
def test_its_errors_list_their_own_sections(stem, tmp_path, monkeypatch):
    if require_models(NOTEBOOKS[stem]):
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    cells, heading = [], ""
    for cell in NOTEBOOKS[stem].cells:
        if cell.cell_type == "code":
            cells.append(new_code_cell(cell.source, metadata={"heading": heading}))
        else:
            heading = [heading, *re.findall(r"(?m)^#+ (.*)", cell.source)][-1].replace("`", "")
    cells.insert(1, new_code_cell(KEEP_THE_TRACEBACKS))
    while RAISES not in cells[-1].source:
        cells.pop()
    notebook = new_notebook(cells=cells, metadata=deepcopy(NOTEBOOKS[stem].metadata))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()

    for cell in (cell for cell in notebook.cells[2:] if RAISES in cell.source):
        printed = "".join(output.get("text", "") for output in cell.outputs)
        pastes = [x for line in re.findall("PASTES (.*)", printed) for x in json.loads(line)]
        assert pastes
        for paste in pastes:
            answer = " ".join(str(explain(paste)).split())
            assert cite(int(stem[:2]), cell.metadata["heading"]) in answer, paste
