"""The figures of the chapter that trains two models, on data that is not the corpus."""

import pytest
import torch

from varlen_tutorial.teaching.figures import two_models
from varlen_tutorial.teaching.figures.display import figure_png

# A missing glyph and a collapsed layout are only warnings in matplotlib.
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def drawn(figure):
    figure_png(figure)
    (axes,) = figure.axes
    return axes, [tick.get_text() for tick in axes.get_xticklabels()]


@pytest.mark.parametrize(
    ("names", "ticks"),
    [
        ([2, 10], ["2", "10"]),
        (["$_$", r"$5 \to $9"], ["$_$", r"$5 \to $9"]),
        (["card payment was declined", "b"], ["card paym…declined", "b"]),
        ([f"{'a' * 50}{n}{'z' * 50}" for n in "xy"], [f"{'a' * 9}…{'z' * 8} [{n}]" for n in "01"]),
        (["a", "\U000e0fff"], ["a", "names[1]"]),  # unassigned, so in no font
    ],
)
def test_any_label_gets_a_short_tick_of_its_own(names, ticks):
    labels = torch.tensor([0, 1])
    assert drawn(two_models.confusion(labels, labels, names))[1] == ticks


def test_of_many_classes_the_commonest_are_drawn_and_all_are_scored():
    labels = torch.tensor([*range(100), *range(88, 100)])
    guesses = labels.masked_fill(labels == 99, 0)
    axes, ticks = drawn(two_models.confusion(labels, guesses, range(100)))
    assert ticks == [*map(str, range(88, 100)), "(any other)"]
    counts = {text.get_position(): text.get_text() for text in axes.texts}
    assert counts == {(n, n): "2" for n in range(11)} | {(12, 11): "2"}
    assert axes.get_title("left") + axes.get_title() == "98.2% of 112 right"


def test_a_letter_that_no_font_has_is_marked():
    figure = two_models.word_starts("$a\U000e0fff", [1, 0, 0], torch.rand(3), title="")
    axes, ticks = drawn(figure)
    assert ticks == ["$", "a", "□"]
    assert "no installed font" in axes.get_xlabel()
