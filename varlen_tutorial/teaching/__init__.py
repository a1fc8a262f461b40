"""What the chapters use to teach: printing, figures, explorers, exercises and the corpus.

This needs the ``notebooks`` extra. The helpers never import it.
"""

from varlen_tutorial.teaching.chapter import start_chapter
from varlen_tutorial.teaching.comparing import gap, same
from varlen_tutorial.teaching.figures.display import show_figure
from varlen_tutorial.teaching.printing import expect_error, show

__all__ = ["expect_error", "gap", "same", "show", "show_figure", "start_chapter"]
