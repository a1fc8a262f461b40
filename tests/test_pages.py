"""The pages that the build does not execute."""

import re
from statistics import geometric_mean

import pytest

import varlen_tutorial
from tests.building import ROOT
from tests.chapters import section_text
from varlen_tutorial.teaching.speed.results import load_results, ratios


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


def test_each_glossary_entry_leads_to_a_section_that_uses_its_word():
    page = (ROOT / "book" / "glossary.md").read_text("utf-8")
    entries = re.findall(r"(?m)^(\S.*)\n  (.*)", page)
    assert len(entries) > 30
    for term, definition in entries:
        links = re.findall(r"\]\((.*?)\)", definition)
        assert links, term
        word = term.split(",")[0].strip("`").lower().replace("batch-first", "batch_first")
        for link in links:
            assert word in section_text(link).lower(), (term, link)


@pytest.mark.parametrize("page", ["cheat_sheet", "beliefs"])
def test_a_reference_page_links_to_sections_and_not_to_whole_chapters(page):
    links = re.findall(r"\(\.\./notebooks/(.*?)\)", (ROOT / f"book/{page}.md").read_text("utf-8"))
    assert links
    assert all("#" in link and section_text(link) for link in links)


def test_the_readmes_figures_are_the_stored_benchmarks():
    results, readme = load_results(), " ".join((ROOT / "README.md").read_text("utf-8").split())
    gains = ratios(results["rnn"]["cases"], "torch packed", "fast_rnn")
    padding, packing = ratios(results["packing"]["cases"], "torch", "ours")
    assert f"`fast_rnn` is {geometric_mean(gains):.1f}× as fast" in readme
    assert f"{min(gains):.1f}× in the worst" in readme
    assert f"`pad` is {padding:.0f}× as fast" in readme
    assert f"`unpack` is {packing:.0f}× as fast" in readme
    [fine_tuning] = ratios(results["finetuning"]["cases"], "padded", "ours")
    assert f"`unpadded_loss` is {fine_tuning:.1f}× as fast" in readme
