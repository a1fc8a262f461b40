"""What `pytest --second-device` does."""

import os

import pytest

from tests.building import ON_PINNED_TORCH


def pytest_configure():
    if not ON_PINNED_TORCH:
        raise pytest.UsageError("The second device needs the torch that requirements.txt pins.")
    from tests.second_device.backend import install

    install()
    os.environ["VARLEN_DEVICE"] = "sim"


def pytest_collection_modifyitems(items):
    """A test that takes no device would only repeat what it did on the CPU."""
    items[:] = [item for item in items if "device" in getattr(item, "fixturenames", ())]
