"""Every way of changing an explorer, and what it says when it cannot follow."""

import pytest

from tests.browser.explorer_page import EDITABLE, Shown, document, example
from varlen_tutorial.teaching import explorers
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
        "{}、2、5",
        "tensor([{}, 2, 5], device='cuda:0')",
        "tensor([{}, 2, 5], device='cuda:0', dtype=torch.int32)",
        'torch.tensor([{}, 2, 5], device=torch.device("cuda", 0))',
        "lengths = torch.LongTensor([{}, 2, 5]).to(device)  # of 3 rows",
        "lengths = [{}, 2, 5]",
        "lengths: {}, 2 and 5.",
        "Out[7]: array([{}, 2, 5], dtype=int32)",
        ">>> batch.lengths=({},2,5);",
        "[np.int64({}), np.int64(2), np.int64(5)]",
        "[tensor({}, device='cuda:0'), tensor(2, device='cuda:0'), tensor(5, device='cuda:0')]",
        "tensor([{}., 2., 5.])",
        "torch.Size([{}, 2, 5])",
        "PackingExplorer([{}, 2, 5])",
        "\ufeff`{},\u00a02,\t5\u200b`",
    ]
    for index, spelling in enumerate(spellings):
        first = 1 + index % 12
        seen = shown.type(spelling.format(first))
        assert (seen.lengths, seen.message) == ([first, 2, 5], ""), spelling


def test_nonsense_is_named_and_the_last_good_state_stays(shown):
    before = shown.type("4, 1")
    for text, cause in [
        ("", "at least one row"),
        ("3, two", "“two” is not a whole number"),
        ("2.5", "“2.5” is not a whole number"),
        ("[[3, 2], [1]]", "a list of lists"),
        ("tensor([[3, 2]], device='cuda:0')", "a list of lists"),
        ("tensor([3, 2.5], device='cuda:0')", "“2.5” is not a whole number"),
        ("3, 2, ...", "“...” is not a whole number"),
        ("[3] * 4", "cannot run code"),
        ("range(5)", "cannot run code"),
        ("torch.ones(3)", "cannot run code"),
        ("lengths = []", "at least one row"),
        ("3, −1", "never negative"),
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
        # In a square batch, rows are easily mistaken for steps, and lengths for batch_sizes.
        assert all(len(each.lengths) != max(each.lengths) for each in seen), name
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


@pytest.mark.parametrize("name", EDITABLE)
def test_refused_text_and_its_message_outlast_every_control(page, name):
    shown = Shown.open(page, example(name))
    box = shown.root.get_by_role("textbox")
    for control in shown.root.locator(".vx-toolbar button, .vx-controls :is(button, input)").all():
        box.fill("4 -1 3")
        control.click()
        seen = shown.read()
        assert (box.input_value(), box.get_attribute("aria-invalid")) == ("4 -1 3", "true")
        assert (seen.lengths, "Row 1 cannot" in seen.message) == ([4, 2, 3], True)
        assert shown.root.get_by_role("button", name="Pause").count() == 0
        assert (shown.press("Reset").message, box.input_value()) == ("", "4, 2, 3")
    shown.type("x")
    assert (shown.drag(0, to=5).message, box.input_value()) == ("", "5, 2, 3")


@pytest.mark.parametrize("gesture", ["click", "tap"])
def test_a_press_straight_after_typing_is_not_lost(browser, gesture):
    with browser.new_context(has_touch=True, viewport={"width": 390, "height": 1400}) as context:
        page = context.new_page()
        page.clock.install()
        page.clock.pause_at("2100-01-01")
        for name in EDITABLE:
            shown = Shown.open(page, example(name))
            controls = ".vx-toolbar button, .vx-controls button, .vx-option:not(:has(:checked))"
            for control in shown.root.locator(controls).element_handles():
                results = []
                for ending in ("Enter", "End"):
                    shown.root.get_by_role("button", name="Reset").dispatch_event("click")
                    shown.root.get_by_role("textbox").fill("5 1")
                    page.keyboard.press(ending)
                    getattr(control, gesture)(force=True)
                    page.clock.run_for(1000)
                    results.append(shown.read())
                assert results[0] == results[1], (name, control.text_content())


def test_after_back_the_controls_agree_with_the_picture(page, tmp_path):
    first, second = tmp_path / "first.html", tmp_path / "second.html"
    first.write_text(document(*map(example, explorers.__all__)), "utf-8")
    second.write_text("<title>The next chapter</title>", "utf-8")
    page.goto(first.as_uri())
    everything = [Shown(root) for root in page.locator(".varlen-explorer").all()]

    def state():
        values = "all => all.map(input => [input.value, input.checked])"
        return page.locator("input").evaluate_all(values), [each.read() for each in everything]

    before = state()
    for box in page.get_by_role("textbox").all():
        box.fill("5 1 2")
    for slider in page.locator("[type=range]").all():
        slider.press("End")
    for option in page.locator(".vx-option:last-child, .vx-controls > .vx-option").all():
        option.click()
    changed = state()
    page.goto(second.as_uri())
    page.go_back()
    page.evaluate("new Promise(requestIdleCallback)")  # Forms are restored after the page loads.
    assert state() in (before, changed)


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
