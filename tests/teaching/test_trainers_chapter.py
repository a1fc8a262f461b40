"""The figure of the chapter on trainers, and its checkers against likely mistakes."""

import matplotlib.pyplot as plt
import pytest

from varlen_tutorial.teaching.exercises.trainers import audit, my_share, resume_point
from varlen_tutorial.teaching.figures.trainers import times_seen


def audit_with(repeated):
    def answer(batches, rows):
        seen = [row for batch in batches for row in batch]
        return sorted(set(range(rows)) - set(seen)), sorted(repeated(seen, batches))

    return answer


@pytest.mark.parametrize(
    ("exercise", "answer"),
    [
        (audit, audit_with(lambda seen, _: {row for row in seen if seen.count(row) == 2})),
        (audit, audit_with(lambda seen, _: [row for row in seen if seen.count(row) > 1])),
        (audit, audit_with(lambda seen, bs: {r for r in seen if sum(r in b for b in bs) > 1})),
        (my_share, lambda s, rank, size, worker, workers: list(s[worker::workers])),
        (my_share, lambda s, rank, size, worker, workers: list(s[rank + worker :: size * workers])),
        (resume_point, lambda counts, step: divmod(step, counts[0])),
        (resume_point, lambda counts, step: (0, step)),
    ],
)
def test_a_typical_mistake_gets_a_counterexample(exercise, answer):
    verdict = exercise.verdict(answer)
    assert verdict.startswith("Not yet")
    assert "raised" not in verdict


def test_the_figure_counts_each_row():
    figure = times_seen(4, {"run": [[3, 1], [1]]})
    [axes] = figure.axes
    plt.close(figure)
    assert [text.get_text() for text in axes.texts] == ["0", "2", "0", "1"]
    assert axes.get_title() + axes.get_title("left") == "run: 2 of 4 rows"
