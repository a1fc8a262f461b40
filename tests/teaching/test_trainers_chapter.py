"""The figure of the chapter on trainers."""

import matplotlib.pyplot as plt

from varlen_tutorial.teaching.figures.trainers import times_seen


def test_the_figure_counts_each_row():
    figure = times_seen(4, {"run": [[3, 1], [1]]})
    [axes] = figure.axes
    plt.close(figure)
    assert [text.get_text() for text in axes.texts] == ["0", "2", "0", "1"]
    assert axes.get_title() + axes.get_title("left") == "run: 2 of 4 rows"
