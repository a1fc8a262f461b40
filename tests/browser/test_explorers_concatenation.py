"""Compare the concatenation explorer with torch, and its ticks with a real decoder."""

from itertools import product

import pytest
import torch
from torch.nn.functional import pad, scaled_dot_product_attention

from tests.browser.explorer_page import Shown
from varlen_tutorial.teaching.explorers import ConcatenationExplorer

BATCHES = [[4, 2, 3], [1], [1, 1], [1, 12, 7, 1, 2], [2, 3] * 8]
SWITCHES = ("block mask", "restart positions", "drop first labels")

# Each square's kinds of score, counted from the widths that are really drawn.
SQUARES = """root => [...root.querySelectorAll('.vx-attention [role=img]')].map(square =>
  [...square.querySelectorAll('.vx-keys')].map(line => [...line.children].flatMap(run => {
    const { width, height } = run.getBoundingClientRect();
    return Array(Math.round(width / height)).fill(run.classList[1].slice(3));
  })))"""


def where(square, kind):
    return torch.tensor([[score == kind for score in line] for line in square])


def decode(tables, ids, mask, positions):
    """One layer of attention, with learned positions."""
    x = (tables[0][ids] + tables[1][positions])[None]
    return scaled_dot_product_attention(x, x, x, mask)[0]


def shifted(labels):
    return pad(labels[1:], (0, 1), value=-100)


def as_alone(tables, ids, output, targets):
    steps = torch.arange(len(ids))
    alone = decode(tables, ids, steps <= steps[:, None], steps)
    return torch.allclose(output, alone, atol=1e-9) and torch.equal(targets, shifted(ids))


@pytest.mark.parametrize("lengths", BATCHES, ids=str)
def test_it_agrees_with_a_decoder_run_on_each_row_alone(page, lengths):
    shown = Shown.open(page, ConcatenationExplorer(lengths))
    tables = torch.randn(2, sum(lengths), 6, dtype=torch.float64) / 3
    own = torch.block_diag(*(torch.ones(n, n) for n in lengths)).bool()
    for settings in product((False, True), repeat=3):
        for switch, on in zip(SWITCHES, settings, strict=True):
            seen = shown.choose(switch, on)
        code = {}
        exec(seen.code, code)
        ids, mask, positions = code["ids"], code["mask"], code["positions"]
        targets = shifted(code["labels"])
        names, drawn_positions, predicts = seen.grids["concatenated"]
        assert drawn_positions == [str(position) for position in positions.tolist()]
        assert predicts == ["–" if target == -100 else names[target] for target in targets]
        square = shown.root.evaluate(SQUARES)[-1]
        assert torch.equal(where(square, "own"), mask & own)
        assert torch.equal(where(square, "leak"), mask & ~own)
        assert shown.root.get_by_label(f"another row: {(mask & ~own).sum()}.").count() == 1

        parts = (x.split(lengths) for x in (ids, decode(tables, ids, mask, positions), targets))
        same = [as_alone(tables, *row) for row in zip(*parts, strict=True)]
        assert [line.startswith("✓") for line in seen.lists["concatenated rows"]] == same
        assert f"{sum(same)} of {len(lengths)} row" in seen.says
        assert all(same) == (all(settings) or "luck" in seen.says)
        right_targets = torch.cat([shifted(row) for row in ids.split(lengths)])
        wrong = (positions != code["steps"]).sum() + (targets != right_targets).sum()
        assert shown.root.locator(".vx-wrong").count() == wrong


def test_the_padded_squares_and_the_counts_are_torchs(page):
    lengths = [4, 1, 3]
    shown = Shown.open(page, ConcatenationExplorer(lengths))
    *padded, concatenated = shown.root.evaluate(SQUARES)
    for square, real in zip(padded, torch.arange(4) < torch.tensor(lengths)[:, None], strict=True):
        pairs = real & real[:, None]
        assert torch.equal(where(square, "own"), pairs.tril())
        assert torch.equal(where(square, "pad"), ~pairs)
    text = shown.root.inner_text()
    assert f"= {sum(where(square, 'own').numel() for square in padded)} scores" in text
    assert f"= {where(concatenated, 'own').numel()} scores, 26 within rows" in text


def test_it_names_the_cause_of_each_fault(page):
    shown = Shown.open(page, ConcatenationExplorer([4, 2, 3]))
    causes = ["sees 4 tokens of other rows", "starts at position 4", "wrongly predicts c0"]
    assert shown.read().lists["concatenated rows"][1] == f"✗row 1: {'; '.join(causes)}"
    for switch, cause in zip(SWITCHES, causes, strict=True):
        assert cause not in shown.choose(switch).lists["concatenated rows"][1]
    assert "Nothing crosses" in shown.read().says
