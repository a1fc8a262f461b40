"""Settings for the docstring examples and for nbval."""

import pytest
import torch

import varlen_tutorial


@pytest.fixture(autouse=True)
def _names_for_docstring_examples(doctest_namespace):
    public = {name: getattr(varlen_tutorial, name) for name in varlen_tutorial.__all__}
    doctest_namespace.update(public, torch=torch, nn=torch.nn)


def pytest_runtest_setup(item):
    """Let a notebook cell tagged `progress` draw a progress bar. Elsewhere stderr is a failure."""
    if hasattr(item, "cell"):
        skipped = tuple(name for name in item.parent.skip_compare if name != "stderr")
        draws_progress = "progress" in item.cell.metadata.get("tags", [])
        item.parent.skip_compare = (*skipped, "stderr") if draws_progress else skipped
