"""Drop the theme's Thebe scripts. The book does not use them, and they throw on every page."""

from typing import Any

from sphinx.application import Sphinx


def drop_thebe(app: Sphinx, page: str, template: str, context: dict[str, Any], tree: Any) -> None:
    for kind in ("script_files", "css_files"):
        context[kind][:] = [
            asset
            for asset in context[kind]
            if "thebe" not in f"{asset.filename}{asset.attributes.get('body', '')}".lower()
        ]


def setup(app: Sphinx) -> None:
    app.connect("html-page-context", drop_thebe, priority=900)
