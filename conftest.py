"""Settings for the docstring examples and for nbval."""

import pytest
import torch

import varlen_tutorial
from book._tools.models import loads_a_model


@pytest.fixture(autouse=True)
def _names_for_docstring_examples(doctest_namespace):
    public = {name: getattr(varlen_tutorial, name) for name in varlen_tutorial.__all__}
    doctest_namespace.update(public, torch=torch, nn=torch.nn)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    """Prepare for a notebook's cell. The first one's set-up starts the kernel."""
    with pytest.MonkeyPatch.context() as patch:
        if hasattr(item, "cell"):
            allow_progress_bars(item)
            if loads_a_model(item.parent.nb):
                from tests.hub import require_models

                if require_models(item.parent.nb):
                    patch.setenv("HF_HUB_OFFLINE", "1")
        return (yield)


def allow_progress_bars(item):
    """Let a cell tagged `progress` draw a progress bar. Elsewhere stderr is a failure."""
    skipped = tuple(name for name in item.parent.skip_compare if name != "stderr")
    draws_progress = "progress" in item.cell.metadata.get("tags", [])
    item.parent.skip_compare = (*skipped, "stderr") if draws_progress else skipped
