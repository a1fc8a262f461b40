"""Models as they are on the first day: untrained, and with the mask the wrong way round."""

import pytest
import torch
from torch import nn

from varlen_tutorial import check_batch_invariance, fill_padding, length_mask

SAMPLES = [[3, 5, 12, 7, 2], [4, 11, 14], [18, 7, 3, 8, 5, 4]]


class NormThenConvolution(nn.Module):
    def __init__(self, refill):
        super().__init__()
        self.embedding = nn.Embedding(20, 8, padding_idx=0)
        self.norm, self.conv, self.refill = nn.LayerNorm(8), nn.Conv1d(8, 6, 3, padding=1), refill

    def forward(self, ids, lengths):
        data = self.norm(self.embedding(ids))
        return self.conv((fill_padding(data, lengths) if self.refill else data).mT)


def test_a_leak_behind_a_zero_bias_is_found_and_the_bias_is_put_back():
    model = NormThenConvolution(refill=False)
    report = check_batch_invariance(model, SAMPLES)
    assert {finding.module for finding in report.findings} == {"conv"}
    assert "still all zero" in report.notes[0]
    assert torch.equal(model.norm.bias, torch.zeros(8))


def test_zeros_raise_no_alarm_if_they_are_harmless_or_will_stay():
    assert check_batch_invariance(NormThenConvolution(refill=True), SAMPLES).ok
    model = NormThenConvolution(refill=False)
    assert check_batch_invariance(model, SAMPLES, check_training=False).ok
    model.norm.bias.requires_grad_(False)
    assert check_batch_invariance(model, SAMPLES).ok


def test_a_leak_behind_a_closed_gate_is_found():
    embedding, gate = nn.Embedding(20, 8), nn.Linear(8, 8, bias=False)
    nn.init.zeros_(gate.weight)

    def model(ids, lengths):
        return embedding(ids) + gate(embedding(ids).mean(dim=1, keepdim=True))

    assert "padded width" in {f.cause for f in check_batch_invariance(model, SAMPLES).findings}


@pytest.mark.parametrize("stacked", [False, True])
def test_an_inverted_mask_is_named(stacked):
    embedding, layer = nn.Embedding(20, 8), nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 2) if stacked else layer

    def model(ids, lengths):
        return encoder(embedding(ids), src_key_padding_mask=length_mask(lengths, ids.shape[1]))

    assert "invert" in check_batch_invariance(model, SAMPLES).findings[0].fix.lower()
