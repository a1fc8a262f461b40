"""Every way of changing an explorer, and what it says when it cannot follow."""

import pytest

from tests.browser.explorer_page import EDITABLE, Shown, document, example
from varlen_tutorial.teaching.explorers import PackingExplorer, PaddingExplorer


@pytest.fixture
def shown(page):
    return Shown.open(page, PackingExplorer([3, 2, 1]))


def grip(shown, row):
    """The middle of a row's handle, and the distance from one step to the next."""
    first, second = (shown.root.locator(".vx-token").nth(i).bounding_box()["x"] for i in (0, 1))
    box = shown.handle(row).bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, second - first


def test_lengths_can_be_typed_as_people_write_them(shown):
    spellings = [
        "{},2,5",
        "{} 2 5",
        "[{}, 2, 5]",
        " ({}, 2, 5,) ",
        "tensor([{}, 2, 5])",
        "{}，２；5",
    ]
    for first, spelling in enumerate(spellings, start=1):
        seen = shown.type(spelling.format(first))
        assert (seen.lengths, seen.message) == ([first, 2, 5], "")


def test_nonsense_is_named_and_the_last_good_state_stays(shown):
    before = shown.type("4, 1")
    for text, cause in [
        ("", "at least one row"),
        ("3, two", "“two” is not a whole number"),
        ("2.5", "“2.5” is not a whole number"),
        ("[[3, 2], [1]]", "not a whole number"),
        ("3,,1", "missing"),
        ("3, -1", "Row 1 cannot have length -1"),
        ("3, 0", "torch cannot pack an empty row"),
        ("13", "the limit here is 12 steps"),
        ("1 " * 17, "17 rows, and the limit here is 16"),
    ]:
        seen = shown.type(text)
        assert cause in seen.message
        assert (seen.lengths, seen.steps, seen.code) == ([4, 1], before.steps, before.code)
    assert shown.type("2").message == ""


def test_a_batch_of_only_empty_rows_is_refused(page):
    seen = Shown.open(page, PaddingExplorer([2, 0])).type("0 0")
    assert (seen.lengths, "nothing to draw" in seen.message) == ([2, 0], True)


def test_dragging_with_a_mouse(page, shown):
    x, y, pitch = grip(shown, 1)
    page.mouse.move(x, y)
    page.mouse.down()
    for steps, length, cause in [(4, 6, ""), (20, 12, "12 steps"), (1, 3, ""), (-3, 1, "")]:
        page.mouse.move(x + steps * pitch, y + 40)
        seen = shown.read()
        assert seen.lengths == [3, length, 1]
        assert cause in seen.message and bool(cause) == bool(seen.message)
    page.mouse.up()
    page.mouse.move(*grip(shown, 1)[:2])
    page.mouse.move(x + 5 * pitch, y)
    assert shown.read().lengths == [3, 1, 1]


def test_dragging_with_a_finger(page, shown):
    page.set_viewport_size({"width": 390, "height": 800})
    x, y, pitch = grip(shown, 2)
    screen = page.context.new_cdp_session(page)
    for kind, steps in [
        ("touchStart", [0]),
        ("touchMove", [2]),
        ("touchMove", [5]),
        ("touchEnd", []),
    ]:
        points = [{"x": x + step * pitch, "y": y} for step in steps]
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    assert shown.read().lengths == [3, 2, 6]


def test_keys_change_a_length_and_keep_the_focus(page, shown):
    shown.handle(1).focus()
    for key, length in [
        ("ArrowRight", 3),
        ("ArrowUp", 4),
        ("ArrowLeft", 3),
        ("End", 12),
        ("Home", 1),
    ]:
        page.keyboard.press(key)
        assert shown.read().lengths == [3, length, 1]
    page.keyboard.press("ArrowDown")
    assert "cannot pack an empty row" in shown.read().message


def test_adding_and_removing_rows(shown):
    assert shown.press("Add row").lengths == [3, 2, 1, 2]
    assert shown.press("Remove row").lengths == [3, 2, 1]
    shown.type([1] * 16)
    assert "limit here is 16" in shown.press("Add row").message
    shown.type([1])
    assert "at least one row" in shown.press("Remove row").message


def test_every_preset_applies_and_reset_undoes_everything(page):
    for name in EDITABLE:
        shown = Shown.open(page, example(name))
        first = shown.read()
        presets = shown.root.get_by_role("group", name="Presets").get_by_role("button")
        seen = [shown.press(preset) for preset in presets.all_text_contents()]
        assert len({str(each.lengths) for each in [first, *seen]}) == 1 + len(seen) >= 3, name
        for option in shown.root.locator(".vx-option:last-child, .vx-controls > .vx-option").all():
            option.click()
        assert shown.press("Reset") == first, name


def test_the_player_steps_plays_and_stops_at_the_end(page):
    page.clock.install()
    page.clock.pause_at("2100-01-01")
    shown = Shown.open(page, PackingExplorer([3, 2, 1]))
    presses = ["Previous", "Next", "Next", "Previous"]
    assert [shown.press(button).lit[0] for button in presses] == ["a0", "b0", "c0", "b0"]
    shown.press("Play")
    page.clock.run_for(1000)
    assert shown.press("Pause").lit[0] == "c0"
    page.clock.run_for(5000)
    assert shown.press("Play").lit[0] == "c0"
    page.clock.run_for(60_000)
    assert shown.press("Next").lit[0] == "a2"
    assert shown.press("Play").lit[0] == "a0"


def test_the_player_leaves_typing_and_its_message_alone(page):
    page.clock.install()
    shown = Shown.open(page, PackingExplorer([12, 12]))
    shown.press("Play")
    box = shown.root.get_by_role("textbox")
    box.fill("5, x")
    page.clock.run_for(2000)
    box.press("Enter")
    page.clock.run_for(2000)
    assert box.input_value() == "5, x"
    assert "“x” is not a whole number" in shown.read().message


def test_copy_puts_the_code_on_the_clipboard(page, tmp_path):
    file = tmp_path / "explorer.html"
    file.write_text(document(PackingExplorer([1, 4])), "utf-8")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(file.as_uri())
    code = Shown(page.locator(".varlen-explorer")).press("Copy").code
    page.get_by_role("button", name="Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()").splitlines() == code.splitlines()


def test_labels_stay_text(page):
    labels = ["</script>", "<img src=x onerror=alert(1)>", "<!--", "&amp; 'é' \"🙂\""]
    seen = Shown.open(page, PaddingExplorer([5], tokens=[labels])).read()
    assert seen.grids["data"] == [[*labels, "a4"]]
    assert page.locator("img").count() == 0


def test_explorers_on_one_page_are_independent(page):
    page.set_content(document(PaddingExplorer([3, 1]), PaddingExplorer([3, 1])))
    first, second = map(Shown, page.locator(".varlen-explorer").all())
    before = second.read()
    first.root.get_by_role("radio", name="left").check()
    assert first.type("1 2").grids["data"] == [["0", "a0"], ["b0", "b1"]]
    assert second.read() == before
    assert second.root.get_by_role("radio", name="right").is_checked()
