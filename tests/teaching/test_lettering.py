"""The reader's text stays text, in figures, panels and reports."""

import pytest
import torch
from matplotlib.text import Text

from varlen_tutorial import check_batch_invariance
from varlen_tutorial.teaching.figures import (
    concatenating,
    fine_tuning,
    generation,
    loading,
    packing,
    padding,
    speech,
    tokenizing,
)
from varlen_tutorial.teaching.figures.display import figure_png
from varlen_tutorial.teaching.sentence_panel import SentencePanel

pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # a missing glyph is only a warning

WORDS = ["$$", "$5-$6", "$\\x$", "好\t\U000e0fff"]
MASK = torch.ones(1, 4).long()
FIGURES = {
    "layouts": lambda: concatenating.layouts_figure([WORDS]),
    "labels": lambda: fine_tuning.labels_figure([WORDS], MASK, MASK),
    "shift": lambda: fine_tuning.shift_figure(WORDS, [1] * 4),
    "next token": lambda: generation.next_token_figure({"$$": ([WORDS], MASK[:, 1:])}),
    "steps": lambda: generation.steps_figure([WORDS], MASK, MASK),
    "pairs": lambda: generation.pairs_figure(WORDS, MASK[0]),
    "two levels": lambda: loading.two_levels([WORDS]),
    "packing": lambda: packing.packing_figure([WORDS]),
    "directions": lambda: packing.directions_figure(WORDS, 5),
    "drift": lambda: padding.drift_figure(torch.ones(5, 2), WORDS),
    "alignments": lambda: speech.alignments_figure({"$$": [WORDS]}),
    "fields": lambda: tokenizing.fields_figure({"$$": [WORDS]}, MASK),
    "ends": lambda: tokenizing.ends_figure([WORDS]),
    "alignment": lambda: tokenizing.alignment_figure(WORDS, range(4), {"$$": [1] * 4}),
}


@pytest.mark.parametrize("draw", FIGURES.values(), ids=FIGURES)
def test_a_figure_draws_dollars_and_rare_letters_as_text(draw):
    figure = draw()
    figure_png(figure)
    texts = [text for text in figure.findobj(Text) if "$" in text.get_text()]
    assert "$5-$6" in [text.get_text() for text in texts]
    assert not any(text.get_parse_math() for text in texts)


def test_a_long_token_stays_inside_its_box():
    figure = tokenizing.ends_figure([["internationally", *"abcdefg"]])
    figure.draw_without_rendering()
    axes = figure.axes[0]
    assert axes.texts[0].get_window_extent().width < axes.patches[0].get_window_extent().width


def test_jupyterlab_is_told_not_to_typeset_a_panel_or_a_report():
    panel = SentencePanel(lambda text: {"Words": text}, "$5-$6 <b>")
    report = check_batch_invariance(lambda data, lengths: {"$5-$6 <b>": data}, [[1.0], [2.0, 3.0]])
    for html in (panel.answers.value, report._repr_html_()):
        assert "mathjax_ignore" in html.partition("$5-$6 &lt;b&gt;")[0]
        assert "$5-$6 &lt;b&gt;" in html
