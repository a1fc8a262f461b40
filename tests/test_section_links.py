"""A dead or misnamed section fails the build."""

import re
import shutil

import pytest

from tests.building import ROOT, build_site

PLANTED = """
[a dead heading](../notebooks/07_masks.ipynb#No-such-heading)

[chapter 6](../notebooks/07_masks.ipynb#Pooling)

[*Convolutions*](../notebooks/07_masks.ipynb#Pooling)

As chapter 3 says.
"""


def test_each_kind_of_wrong_reference_fails_the_build(tmp_path):
    source = tmp_path / "source"
    for folder in ("book", "notebooks"):
        shutil.copytree(ROOT / folder, source / folder)
    for name in ("_config.yml", "_toc.yml"):
        shutil.copy(ROOT / name, source)

    def edit(name, change):
        (source / name).write_text(change((source / name).read_text("utf-8")), "utf-8")

    edit("book/beliefs.md", lambda text: text + PLANTED)
    edit("notebooks/08_loading.ipynb", lambda text: text.replace("## What the default", "## Why"))
    edit("_toc.yml", lambda text: re.sub(r"(.*01_ragged.*\n)(.*\n)", r"\2\1", text))
    with pytest.raises(AssertionError) as failure:
        build_site(source, tmp_path)
    for complaint in [
        "No-such-heading",
        "'chapter 6' leads to chapter 7",
        "'Convolutions' does not lead to the section of that name",
        "'chapter 3' is a bare number",
        "'default-collate' is dead",
        "must number the same chapters",
    ]:
        assert complaint in str(failure.value)
