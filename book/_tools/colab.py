"""The cell that installs the book on Colab. A notebook has it once ``repository.url`` is set."""

from pathlib import Path

import yaml
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell

from book._tools.models import code_of, loads_a_model

TAG = "colab"
SOURCE = """\
# On Colab, this installs the book's helpers. Anywhere else it does nothing.
if "google.colab" in str(get_ipython()):
    %pip install --quiet "varlen_tutorial[{extras}] @ git+{url}@{branch}\""""


def repository(root: Path) -> tuple[str, str]:
    """The address and the branch in ``_config.yml``. The address is empty until it is set."""
    settings = yaml.safe_load((root / "_config.yml").read_text("utf-8"))["repository"]
    url = (settings.get("url") or "").strip().rstrip("/").removesuffix(".git")
    return url, settings["branch"]


def without_install_cell(cells: list[NotebookNode]) -> list[NotebookNode]:
    return [cell for cell in cells if TAG not in cell.metadata.get("tags", [])]


def with_install_cell(notebook: NotebookNode, root: Path) -> list[NotebookNode]:
    """The notebook's cells as they should be, with the install cell before any other code."""
    cells = without_install_cell(notebook.cells)
    url, branch = repository(root)
    if url:
        pretrained = loads_a_model(notebook) or "from transformers" in code_of(notebook)
        extras = "notebooks,transformers" if pretrained else "notebooks"
        extras += ",lightning" if "import lightning" in code_of(notebook) else ""
        source = SOURCE.format(extras=extras, url=url, branch=branch)
        # The site leaves it out, and nbval has nothing to compare.
        tags = [TAG, "nbval-skip", "remove-cell"]
        cells.insert(0, new_code_cell(source, id=TAG, metadata={"tags": tags}))
    return cells
