import pytest

from varlen_tutorial.attention import parts


@pytest.fixture(autouse=True)
def _the_zoo_only_watches(monkeypatch):
    """Any other hook would send the rows through one at a time."""
    monkeypatch.setattr(parts, "HARMLESS_HOOKS", (*parts.HARMLESS_HOOKS, "tests.attention.zoo"))
