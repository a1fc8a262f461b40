"""A widget that also works as plain HTML, with no kernel and no network."""

import inspect
import json
from html import escape
from typing import Any, ClassVar

import traitlets
from anywidget import AnyWidget

from varlen_tutorial.teaching.explorers.bundle import bundle
from varlen_tutorial.teaching.explorers.stand_in import leave_stand_in


class Explorer(AnyWidget):
    """What all explorers share. One script serves the live widget and the page."""

    _title: ClassVar[str]
    _view: ClassVar[str]  # its module in web/views
    _page_state: ClassVar[tuple[str, ...]]  # the traits that the view reads

    _setup = traitlets.Dict().tag(sync=True)

    def __init__(self, setup: dict[str, Any], **traits: Any) -> None:
        script, self._css = bundle(f"views/{self._view}.js")
        self._esm = f"{script}\nexport default {{ render }};"
        super().__init__(_setup={"title": self._title, **setup}, **traits)

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "lengths" and name in inspect.signature(type(self).__init__).parameters:
            raise AttributeError(
                f"Only lengths can be set on an explorer. Make a new one with {name}=... instead."
            )
        super().__setattr__(name, value)

    def to_html(self) -> str:
        """Return the explorer as self-contained HTML, to put in any page."""
        script, style = bundle(f"views/{self._view}.js", "standalone.js")
        state = {name: getattr(self, name) for name in ("_setup", *self._page_state)}
        # With no "<" in it, a reader's label cannot close the script element.
        data = json.dumps(state, separators=(",", ":")).replace("<", r"\u003c")
        return (
            f"<style>{style}</style>\n"
            # JupyterLab would otherwise typeset a label such as $x$.
            '<div class="varlen-explorer mathjax_ignore">\n'
            f"{self._titled_still()}\n"
            "<p><i>This is a still picture. Run the cell, or allow scripts on the "
            "website, to play with it.</i></p>\n"
            f'<script type="application/json">{data}</script>\n'
            f'<script>\n(() => {{\n"use strict";\n{script}\n'
            "runStandalone(render);\n})();\n</script>\n</div>"
        )

    def _still(self) -> str:
        """The HTML for readers who get no scripts, as in an untrusted notebook."""
        raise NotImplementedError

    def _titled_still(self) -> str:
        return f"<p><b>{escape(self._title)}</b></p>\n{self._still()}"

    def _repr_mimebundle_(self, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        leave_stand_in(self._titled_still())
        data, metadata = super()._repr_mimebundle_(**kwargs) or ({}, {})
        return {**data, "text/html": self.to_html()}, metadata
