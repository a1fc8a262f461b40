"""Reading the stored notebooks."""

import re

import nbformat

from book._tools.colab import without_install_cell
from tests.building import ROOT

NOTEBOOKS = {path.stem: nbformat.read(path, 4) for path in sorted(ROOT.glob("notebooks/*.ipynb"))}
for notebook in NOTEBOOKS.values():
    notebook.cells = without_install_cell(notebook.cells)


def code_cells(notebook, tag=None):
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    return [cell for cell in cells if tag is None or tag in cell.metadata.get("tags", [])]


def section_text(link):
    """The prose, code and output under a heading and its subheadings, without their markup."""
    stem, anchor = re.search(r"(\w+)\.ipynb#(.+)", link).groups()
    lines, level = [], None
    for cell in NOTEBOOKS[stem].cells:
        printed = [output.get("text", "") for output in cell.get("outputs", [])]
        for line in "\n".join([cell.source, *printed]).replace("`", "").splitlines():
            heading = re.match(r"(#+) (.*)", line) if cell.cell_type == "markdown" else None
            if heading and level and len(heading[1]) <= level:
                return " ".join(lines).replace("*", "")
            if heading and heading[2].replace(" ", "-") == anchor:
                level = len(heading[1])
            if level:
                lines.append(line)
    assert level, f"{link} leads nowhere"
    return " ".join(lines).replace("*", "")
