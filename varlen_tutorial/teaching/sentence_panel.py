"""A box of plain ipywidgets in which the reader types a sentence for a model."""

from collections.abc import Callable, Mapping
from html import escape
from typing import Any

import ipywidgets

from varlen_tutorial.teaching.explorers.stand_in import leave_stand_in


class SentencePanel(ipywidgets.VBox):
    """Show what ``describe`` says about a sentence, as the reader types it.

    Where no kernel runs, as on the website, it shows the answers for its current sentence.

    Args:
        describe: Takes a text that is not blank, and returns answers by name.
        text: The sentence to start with.

    Attributes:
        sentence: The text box.
        answers: The answers, as HTML.

    Example:
        >>> panel = SentencePanel(lambda text: {"Words": len(text.split())}, "one two")
        >>> panel.sentence.value = "one two three"
        >>> panel
        Sentence: one two three
        Words: 3
    """

    def __init__(self, describe: Callable[[str], Mapping[str, object]], text: str) -> None:
        self._describe = describe
        self.sentence = ipywidgets.Text(text, description="Sentence", layout={"width": "95%"})
        self.answers = ipywidgets.HTML()
        super().__init__([self.sentence, self.answers])
        self.sentence.observe(self._update, "value")
        self._update()

    def __repr__(self) -> str:
        return "\n".join(f"{name}: {value}" for name, value in self._everything().items())

    def _update(self, _change: Any = None) -> None:
        text = self.sentence.value
        # If describe raises, the answers for an earlier sentence must not stay beside this one.
        self._found: dict[str, object] = {"No answer": "this sentence raised an error"}
        try:
            found = self._describe(text) if text.strip() else {"Waiting": "type a sentence"}
            self._found = dict(found)
        finally:
            self.answers.value = f'<div aria-live="polite">{_as_html(self._found)}</div>'

    def _everything(self) -> dict[str, object]:
        return {"Sentence": self.sentence.value, **self._found}

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, Any]:
        leave_stand_in(_as_html(self._everything()))
        note = "<p><em>Run this notebook to type a sentence of your own.</em></p>"
        still = f"<div>{_as_html(self._everything())}{note}</div>"
        return {**super()._repr_mimebundle_(**kwargs), "text/html": still}


def _as_html(answers: Mapping[str, object]) -> str:
    return "".join(
        '<div class="mathjax_ignore" style="overflow-wrap: anywhere">'  # or $5-$6 is typeset
        f"<b>{escape(name)}:</b> {escape(str(value))}</div>"
        for name, value in answers.items()
    )
