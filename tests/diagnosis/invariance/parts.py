"""What the test models are built from: plain torch, so that they share no code with the checker."""

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

D, H, VOCABULARY = 4, 6, 20
PAD, WIDTH, NEIGHBOURS, ORDER = "pad value", "padded width", "neighbouring rows", "row order"
NOT_CHECKED = "not checked"


class Net(nn.Module):
    """Some named layers, and a function ``run(net, data, lengths, ...)`` that uses them."""

    def __init__(self, run, **layers):
        super().__init__()
        self.run = run
        for name, layer in layers.items():
            setattr(self, name, layer)

    def forward(self, *arguments):
        return self.run(self, *arguments)


def floats(*lengths, features=D, dtype=torch.float32):
    return [torch.randn(n, features, dtype=dtype) for n in lengths or (3, 7, 1, 5)]


def ids(*lengths):
    return [torch.randint(1, VOCABULARY, (n,)) for n in lengths or (3, 7, 1, 5)]


def mask(x, lengths, dim=1):
    return torch.arange(x.shape[dim], device=x.device) < lengths.to(x.device)[:, None]


def zeroed(x, lengths):
    return x.masked_fill(~mask(x, lengths)[..., None], 0)


def mean(x, lengths):
    return zeroed(x, lengths).sum(1) / lengths.to(x.device).clamp(min=1)[:, None]


def packed(x, lengths, enforce_sorted=False):
    return pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=enforce_sorted)


def unpacked(sequence, total_length=None):
    return pad_packed_sequence(sequence, batch_first=True, total_length=total_length)[0]


def over_time(layer, x):
    """Apply a channels-first layer to (B, T, C)."""
    return layer(x.transpose(1, 2)).transpose(1, 2)


def gru(features=D, **options):
    return nn.GRU(features, H, batch_first=True, **options)


def transformer(features=D, **options):
    layer = nn.TransformerEncoderLayer(features, 2, 8, **{"batch_first": True, **options})
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=layer.self_attn.batch_first)


def causes(report):
    return {finding.cause for finding in report.findings}
