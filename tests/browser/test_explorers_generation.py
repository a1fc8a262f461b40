"""Compare the generation explorer with torch, and its ticks with a real decoder."""

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from tests.browser.explorer_page import Shown
from varlen_tutorial import position_ids
from varlen_tutorial.teaching.explorers import GenerationExplorer

BATCHES = [[4, 2, 3], [1], [3, 3], [1, 8, 7, 8, 2], [2, 8] * 8]
VOCABULARY, HIDDEN = 20, 6


class Decoder(nn.Module):
    """One layer of causal attention, with learned positions."""

    def __init__(self):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(VOCABULARY, HIDDEN), nn.Embedding(12, HIDDEN)
        self.head = nn.Linear(HIDDEN, VOCABULARY)

    def forward(self, ids, mask, positions):
        x = self.tokens(ids) + self.positions(positions)
        keep = mask.bool()[:, None].expand(-1, ids.shape[1], -1).tril()
        return self.head(x + nn.functional.scaled_dot_product_attention(x, x, x, keep))


@torch.no_grad()
def generate(model, rows, side, counted, steps):
    """The logits of each greedy step, ``(B, steps, V)``, and the last step's mask and positions."""
    ids = pad_sequence(rows, batch_first=True, padding_side=side)
    ones = [torch.ones_like(row) for row in rows]
    mask, logits = pad_sequence(ones, batch_first=True, padding_side=side), []
    for step in range(steps):
        if step:
            ids = torch.cat([ids, logits[-1].argmax(dim=-1, keepdim=True)], dim=1)
            mask = nn.functional.pad(mask, (0, 1), value=1)
        positions = position_ids(mask) if counted else torch.arange(ids.shape[1]).expand_as(ids)
        logits.append(model(ids, mask, positions)[:, -1])
    return torch.stack(logits, dim=1), mask, positions


def as_numbers(grid):
    return [[int(cell) for cell in line] for line in grid]


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("counted", [False, True])
def test_it_agrees_with_a_decoder_run_on_each_row_alone(page, side, counted):
    model = Decoder()
    shown = Shown.open(page, GenerationExplorer([1]))
    shown.choose(side)
    shown.choose("counted" if counted else "arange")
    for lengths, generated in zip(BATCHES * 2, [0, 1, 2, 3, 4, 1, 0, 4, 0, 2], strict=True):
        shown.slide("new tokens", generated)
        seen = shown.type(lengths)
        rows = [torch.randint(1, VOCABULARY, (length,)) for length in lengths]
        logits, mask, positions = generate(model, rows, side, counted, generated + 1)
        code = {}
        exec(seen.code, code)
        assert as_numbers(seen.grids["mask"]) == code["mask"].tolist() == mask.tolist()
        assert as_numbers(seen.grids["positions"]) == positions.tolist()
        assert code["positions"].tolist() == positions.tolist()

        alone = [generate(model, [row], side, False, generated + 1)[0][0] for row in rows]
        same = [torch.allclose(*pair, atol=1e-5) for pair in zip(logits, alone, strict=True)]
        assert [line.startswith("✓") for line in seen.lists["predicted from"]] == same
        assert f"{sum(same)} of {len(rows)} row" in seen.says
        assert ("luck" in seen.says) == bool(mask.all())
        assert [[cell != "pad" for cell in line] for line in seen.grids["ids"]] == mask.tolist()
        ringed = [line[-1] for name in ("ids", "mask", "positions") for line in seen.grids[name]]
        assert seen.lit == ringed

        shifted = int((mask.bool() & (positions != position_ids(mask))).sum())
        for name, wrong in [("positions", shifted), ("ids", generated * same.count(False))]:
            assert shown.root.locator(f"[aria-label={name}] .vx-wrong").count() == wrong


def test_it_names_the_cause_of_each_fault(page):
    shown = Shown.open(page, GenerationExplorer([4, 2, 3]))

    def row_1(seen):
        return seen.lists["predicted from"][1]

    assert row_1(shown.press("Previous")) == "✗row 1: padding, not b1"
    assert "last place of a short row is padding" in shown.read().says
    assert row_1(shown.press("Next")) == "✗row 1: +1 at position 4, not 2; +1 came from padding"
    assert shown.read().grids["ids"][1] == ["b0", "b1", "pad", "pad", "+1"]
    assert row_1(shown.choose("counted")) == "✗row 1: +1 at position 2; +1 came from padding"
    assert row_1(shown.choose("left")) == "✓row 1: +1 at position 2"
    assert row_1(shown.choose("arange")) == "✗row 1: +1 at position 4, not 2"
    assert "arange counts the padding too" in shown.read().says
    assert [shown.press("Next").grids["ids"][1][-1] for _ in range(4)] == ["+2", "+3", "+4", "+4"]
    assert "empty prompt" in shown.type("3, 0").message
