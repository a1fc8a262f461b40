"""The ``explorer`` directive, which puts an explorer on a page that runs no code."""

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective


class ExplorerDirective(SphinxDirective):
    """Takes the explorer's class name, then its lengths: ``PackingExplorer 4 2 3``."""

    required_arguments = 2
    final_argument_whitespace = True

    def run(self) -> list[nodes.Node]:
        from varlen_tutorial.teaching import explorers

        name, lengths = self.arguments
        explorer = getattr(explorers, name)([int(length) for length in lengths.split()])
        return [nodes.raw("", explorer.to_html(), format="html")]


def setup(app: Sphinx) -> None:
    app.add_directive("explorer", ExplorerDirective)
