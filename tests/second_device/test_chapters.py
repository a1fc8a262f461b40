"""Every chapter prints the same on the second device, and one with a device mistake does not."""

from copy import deepcopy

import huggingface_hub
import pytest

from tests.chapters import NOTEBOOKS, code_cells
from tests.hub import require_models
from tests.second_device.running import faults_of


@pytest.mark.parametrize("notebook", NOTEBOOKS.values(), ids=NOTEBOOKS)
def test_it_prints_what_is_stored(notebook, device, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    if require_models(notebook):
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    if faults := list(faults_of(notebook)):
        pytest.fail("\n\n".join(faults), pytrace=False)


@pytest.mark.parametrize(
    ("mistake", "fault"),
    [
        ("torch.ones(2).to(device) + torch.ones(2)", "on the same device"),
        ("print(torch.ones(2).to(device))", "+ tensor([1., 1.], device='sim:0')"),
    ],
)
def test_a_planted_mistake_is_found(mistake, fault, device):
    notebook = deepcopy(NOTEBOOKS["02_pad_sequence"])
    first = code_cells(notebook)[0]
    first.source += f"\n{mistake}"
    notebook.cells = [first]
    [found] = faults_of(notebook)
    assert fault in found
