import pytest

from varlen_tutorial.teaching.sentence_panel import SentencePanel


def shout(text):
    return {"Loud": text.upper(), "First": text.split()[0]}


def test_typing_updates_the_answers_and_the_still():
    panel = SentencePanel(shout, "old words")
    panel.sentence.value = "new words"
    bundle = panel._repr_mimebundle_()
    for shown in (panel.answers.value, bundle["text/html"], bundle["text/plain"]):
        assert "NEW WORDS" in shown
        assert "OLD" not in shown
    assert "application/vnd.jupyter.widget-view+json" in bundle


@pytest.mark.parametrize("blank", ["", "   ", "\t\u00a0"])
def test_blank_text_never_reaches_the_model(blank):
    panel = SentencePanel(shout, "old words")
    panel.sentence.value = blank
    assert "type a sentence" in panel.answers.value
    assert "OLD" not in panel.answers.value


def test_markup_stays_text():
    panel = SentencePanel(lambda text: {text: text}, "<img src=x> &lt;")
    for html in (panel.answers.value, panel._repr_mimebundle_()["text/html"]):
        assert "<img" not in html
        assert "&lt;img src=x&gt; &amp;lt;" in html


def test_old_answers_do_not_stay_beside_a_sentence_that_raised():
    panel = SentencePanel(lambda text: {"Second": text.split()[1]}, "old words")
    with pytest.raises(IndexError):
        panel.sentence.value = "new"
    for shown in (panel.answers.value, repr(panel)):
        assert "raised an error" in shown
        assert "words" not in shown
