"""Colab and Binder buttons, and Colab's install step, once ``repository.url`` is set."""

from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.config import Config

# What Jupyter Book fills in when _config.yml gives no address.
UNSET = "https://github.com/executablebooks/jupyter-book"
SERVICES = {
    "binderhub_url": "https://mybinder.org",
    "colab_url": "https://colab.research.google.com",
    "notebook_interface": "jupyterlab",
}


def repository_url(options: dict[str, Any]) -> str | None:
    url = options["repository_url"].strip().rstrip("/").removesuffix(".git")
    return None if url == UNSET else url


def add_buttons(app: Sphinx, config: Config) -> None:
    options = config.html_theme_options
    if url := repository_url(options):
        options.update(repository_url=url, launch_buttons=SERVICES, use_repository_button=True)


def add_install_step(app: Sphinx, doctree: nodes.document) -> None:
    options = app.config.html_theme_options
    url = repository_url(options)
    if not url or not app.env.docname.startswith("notebooks/"):
        return
    source = f"git+{url}@{options['repository_branch']}"
    command = f'%pip install "varlen_tutorial[notebooks] @ {source}"'
    advice = (
        "The rocket button opens this chapter on Binder, which installs everything itself, "
        "or on Colab. On Colab, run this in a new cell first:"
    )
    step = nodes.tip(
        "", nodes.paragraph(text=advice), nodes.literal_block(command, command, language="text")
    )
    next(doctree.findall(nodes.section)).insert(1, step)


def setup(app: Sphinx) -> None:
    app.connect("config-inited", add_buttons)
    app.connect("doctree-read", add_install_step)
