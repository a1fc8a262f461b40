"""Which pretrained models a chapter loads, read from its code."""

import re

from nbformat import NotebookNode


def code_of(notebook: NotebookNode) -> str:
    return "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")


def loads_a_model(notebook: NotebookNode) -> bool:
    return "from_pretrained(" in code_of(notebook)


def model_names(notebook: NotebookNode) -> list[str]:
    """The names given to ``from_pretrained``, in the call or through ``name = "owner/model"``."""
    code = code_of(notebook)
    names = re.findall(r"""from_pretrained\(\s*["'](.+?)["']""", code)
    for variable in re.findall(r"from_pretrained\(\s*(\w+)\s*[,)]", code):
        names += re.findall(rf"""(?m)^\s*{variable} = ["'](.+?)["']""", code)
    return sorted(set(names))
