"""Colab and Binder buttons, once ``repository.url`` is set."""

from pathlib import Path

import nbformat
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.util import logging

from book._tools.colab import repository, with_install_cell

SERVICES = {
    "binderhub_url": "https://mybinder.org",
    "colab_url": "https://colab.research.google.com",
    "notebook_interface": "jupyterlab",
}


def add_buttons(app: Sphinx, config: Config) -> None:
    url, _ = repository(Path(app.srcdir))
    if url:
        config.html_theme_options.update(
            repository_url=url, launch_buttons=SERVICES, use_repository_button=True
        )


def check_install_cells(app: Sphinx) -> None:
    """Colab opens the notebook that is in the repository, so that one must install the book."""
    for path in sorted(Path(app.srcdir).glob("notebooks/*.ipynb")):
        notebook = nbformat.read(path, as_version=4)
        wanted = with_install_cell(notebook, Path(app.srcdir))
        if [cell.source for cell in wanted] != [cell.source for cell in notebook.cells]:
            logging.getLogger(__name__).warning(
                f"{path.name}: Colab's install cell does not agree with repository.url in "
                "_config.yml. Run `python run.py refresh --colab`."
            )


def setup(app: Sphinx) -> None:
    app.connect("config-inited", add_buttons)
    app.connect("builder-inited", check_install_cells)
