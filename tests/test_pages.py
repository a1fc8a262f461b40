"""The pages that the build does not execute."""

import re

import pytest

import varlen_tutorial
from tests.building import ROOT


@pytest.mark.parametrize("page", ["README.md", "book/index.md", "book/cheat_sheet.md"])
def test_the_snippets_run_in_order(page):
    snippets = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert snippets
    names = {}
    for snippet in snippets:
        exec(snippet, names)


def test_the_api_page_documents_every_public_name():
    page = (ROOT / "book" / "api.md").read_text("utf-8")
    documented = re.findall(r"auto(?:function|class):: (\w+)", page)
    assert sorted(documented) == sorted(varlen_tutorial.__all__)
