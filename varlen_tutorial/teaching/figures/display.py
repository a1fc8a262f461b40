"""Showing a figure together with its description."""

import base64
import io

import matplotlib.pyplot as plt
from IPython.display import display
from matplotlib.figure import Figure

DOTS_PER_INCH = 150
SCREEN_PIXELS_PER_INCH = 96


def figure_png(figure: Figure) -> bytes:
    """Render ``figure`` on white, and close it so that Jupyter does not show it a second time."""
    buffer = io.BytesIO()
    figure.savefig(
        buffer,
        dpi=DOTS_PER_INCH,
        facecolor="white",
        bbox_inches="tight",
        metadata={"Software": None},
    )
    plt.close(figure)
    return buffer.getvalue()


def show_figure(figure: Figure, *, alt: str) -> None:
    """Display ``figure``, with ``alt`` as the text for readers who cannot see it."""
    png = figure_png(figure)
    width = plt.imread(io.BytesIO(png)).shape[1] * SCREEN_PIXELS_PER_INCH // DOTS_PER_INCH
    bundle = {"image/png": base64.b64encode(png).decode(), "text/plain": alt}
    display(bundle, metadata={"image/png": {"alt": alt, "width": width}}, raw=True)
