"""The explorers for a keyboard, a screen reader, a dark theme and a phone."""

import pytest
from axe_playwright_python.sync_playwright import Axe

from tests.browser.explorer_page import EDITABLE, Shown, document, example
from varlen_tutorial.teaching import explorers

PHONE = {"width": 390, "height": 800}
WORDS = [["Nobody", "expects", "ragged", "tensors", "before", "breakfast", "today"]]


@pytest.fixture(scope="module")
def everything():
    return [example(name) for name in explorers.__all__]


@pytest.mark.parametrize(("theme", "paper"), [("light", "255, 255, 255"), ("dark", "27, 32, 40")])
def test_axe_finds_no_fault(page, everything, theme, paper):
    page.set_viewport_size(PHONE)
    scrolling = explorers.PaddingExplorer([7, 1], tokens=WORDS)
    page.set_content(document(*everything, scrolling, theme=theme))
    page.get_by_label("causal").check()
    for side in page.get_by_role("radiogroup", name="padding side").all():
        side.get_by_label("left").check()
    for step in page.get_by_role("button", name="Next").all():
        step.click()
    Shown(page.locator(".varlen-explorer").last).type("nonsense")
    card = page.locator(".vx-card").first
    assert card.evaluate("card => getComputedStyle(card).backgroundColor") == f"rgb({paper})"
    results = Axe().run(page, context=".varlen-explorer")
    assert results.violations_count == 0, results.generate_report()


def test_tab_reaches_every_control(page, everything):
    page.set_content(document(*everything))
    page.evaluate("addEventListener('focusin', (event) => (event.target.dataset.reached = true))")
    controls = "button, input:not([type=radio]), [type=radio]:checked, [role=slider]"
    for _ in range(page.locator(controls).count()):
        page.keyboard.press("Tab")
    assert page.locator(f":is({controls}):not([data-reached])").count() == 0


def test_the_largest_batch_fits_a_phone(page, everything):
    page.set_viewport_size(PHONE)
    largest = [getattr(explorers, name)([7] * 16) for name in EDITABLE]
    page.set_content(document(*everything, *largest, explorers.PaddingExplorer([12, 1])))
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    cut_off = "all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.textContent)"
    assert page.locator(".vx-card, .vx-cell, .vx-head, .vx-chip").evaluate_all(cut_off) == []
    # Only a line of 16 indices, or of all the rows end to end, has to scroll.
    assert len(page.locator(".vx-scroll").evaluate_all(cut_off)) == 3


CLIPPED = """root => {
  const found = [], texts = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const parent = texts.currentNode.parentElement, range = new Range();
    range.selectNode(texts.currentNode);
    const text = range.getBoundingClientRect();
    const inCell = parent.closest('.vx-cell, .vx-head, .vx-named .vx-index, .vx-chip');
    const inCard = !parent.closest('.vx-scroll[tabindex]') && parent.closest('.vx-card');
    for (const frame of [inCell, inCard].filter(Boolean)) {
      const { left, right } = frame.getBoundingClientRect();
      const over = Math.max(left - text.left, text.right - right);
      if (text.width && over > 0.5) found.push(range.toString());
    }
  }
  return found;
}"""


@pytest.mark.parametrize("width", [320, 390])
def test_no_text_is_clipped_on_a_phone(page, everything, width):
    page.set_viewport_size({"width": width, "height": 800})
    longest = [getattr(explorers, name)([1]) for name in EDITABLE]
    for explorer in longest:
        explorer.lengths = [*[3] * 15, explorer._longest]
    page.set_content(document(*everything))
    assert page.locator(".vx-scroll[tabindex]").count() == 0, "A small batch needs no scrolling."
    page.set_content(document(*everything, *longest))
    for _ in range(2):
        assert page.locator("main").evaluate(CLIPPED) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        for journey in page.locator(".vx-journey").all():
            first, second = (name.bounding_box() for name in journey.locator(".vx-mono").all())
            assert first["x"] + first["width"] < second["x"]
        page.locator(".vx-option").evaluate_all("all => all.forEach(option => option.click())")


def test_without_scripts_there_is_a_still_picture(browser):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.set_content(document(explorers.PackingExplorer([3, 2, 1])))
        text = page.locator(".varlen-explorer").inner_text()
    assert "data: a0 b0 c0 a1 b1 a2" in text
    assert "Run the cell" in text
