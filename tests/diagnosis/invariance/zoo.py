"""Sound and leaky models. Each function returns a fresh model; ``takes_ids`` ones embed first."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import nn

from tests.diagnosis.invariance.parts import (
    NEIGHBOURS,
    ORDER,
    PAD,
    VOCABULARY,
    WIDTH,
    D,
    H,
    Net,
    floats,
    gru,
    ids,
    mask,
    mean,
    over_time,
    packed,
    transformer,
    unpacked,
    zeroed,
)


class Specimen(NamedTuple):
    build: object
    samples: object = floats
    causes: frozenset = frozenset()
    module: str | None = None
    chapter: int | None = None
    training: bool = False


def leaky(causes, module, chapter, build, samples=floats, training=False):
    return Specimen(build, samples, frozenset(causes), module, chapter, training)


def last_real(x, lengths):
    return x[torch.arange(len(x)), lengths - 1]


def conv(features=D, **options):
    return nn.Conv1d(features, H, 3, **{"padding": 1, **options})


def attend(m, x, lengths, fill=-torch.inf):
    scores = m.score(x).squeeze(-1).masked_fill(~mask(x, lengths), fill)
    return (scores.softmax(1)[..., None] * x).sum(1)


def self_attend(m, x, padding=None):
    return m.attention(x, x, x, key_padding_mask=padding)


def sorted_by_hand(m, x, lengths, undo):
    lengths, order = lengths.sort(descending=True)
    h_n = m.rnn(packed(x[order], lengths, enforce_sorted=True))[1][-1]
    return h_n[undo(order)]


def cell_loop(m, x, lengths, freeze):
    h = x.new_zeros(len(x), H)
    for step, real in zip(x.unbind(1), mask(x, lengths).unbind(1), strict=True):
        h = torch.where(real[:, None], m.cell(step, h), h) if freeze else m.cell(step, h)
    return h


def norm_of_real_steps(m, x, lengths):
    real = mask(x, lengths)
    return torch.zeros_like(x).index_put((real,), m.norm(x[real]))


def two_convs(m, x, lengths, between):
    x = over_time(m.first, zeroed(x, lengths)).relu()
    return over_time(m.second, between(x, lengths))


def attention():
    return nn.MultiheadAttention(D, 2, dropout=0.3, batch_first=True)


def embedding(**options):
    return nn.Embedding(VOCABULARY, D, **options)


SOUND = {
    "packed GRU, output and h_n": Specimen(
        lambda: Net(lambda m, x, n: m.rnn(packed(x, n)), rnn=gru())
    ),
    "packed stacked BiLSTM with dropout": Specimen(
        lambda: Net(
            lambda m, x, n: m.rnn(packed(m.embed(x), n)),
            embed=embedding(),
            rnn=nn.LSTM(D, H, 2, bidirectional=True, dropout=0.5),
        ),
        ids,
    ),
    "one-way GRU on padding, per token": Specimen(
        lambda: Net(lambda m, x, n: m.rnn(x)[0], rnn=gru())
    ),
    "one-way GRU read at length - 1": Specimen(
        lambda: Net(lambda m, x, n: last_real(m.rnn(x)[0], n), rnn=gru())
    ),
    "time-first output": Specimen(
        lambda: Net(lambda m, x, n: m.rnn(x.transpose(0, 1))[0], rnn=nn.RNN(D, H))
    ),
    "sorted by hand and restored": Specimen(
        lambda: Net(lambda m, x, n: sorted_by_hand(m, x, n, torch.argsort), rnn=gru())
    ),
    "cell that holds its state": Specimen(
        lambda: Net(lambda m, x, n: cell_loop(m, x, n, freeze=True), cell=nn.GRUCell(D, H))
    ),
    "convolutions refilled in between": Specimen(
        lambda: Net(lambda m, x, n: two_convs(m, x, n, zeroed), first=conv(), second=conv(H))
    ),
    "strided convolution, channels first": Specimen(
        lambda: Net(lambda m, x, n: m.conv(zeroed(x, n).mT), conv=conv(stride=2))
    ),
    "causal convolution": Specimen(
        lambda: Net(lambda m, x, n: m.conv(F.pad(x.mT, (2, 0))), conv=conv(padding=0))
    ),
    "upsampling": Specimen(
        lambda: Net(lambda m, x, n: m.up(x.mT), up=nn.ConvTranspose1d(D, H, 2, stride=2))
    ),
    "masked attention with its map": Specimen(
        lambda: Net(lambda m, x, n: self_attend(m, x, ~mask(x, n)), attention=attention())
    ),
    "causal attention with no padding mask": Specimen(
        lambda: Net(lambda m, x, n: F.scaled_dot_product_attention(x, x, x, is_causal=True))
    ),
    "masked TransformerEncoder": Specimen(
        lambda: Net(
            lambda m, x, n: mean(m.encoder(m.embed(x), src_key_padding_mask=~mask(x, n)), n),
            embed=embedding(),
            encoder=transformer(),
        ),
        ids,
    ),
    "attention pooling": Specimen(lambda: Net(attend, score=nn.Linear(D, 1))),
    "masked mean by multiplying": Specimen(
        lambda: Net(lambda m, x, n: (x * mask(x, n)[..., None]).sum(1) / n.to(x)[:, None])
    ),
    "masked max": Specimen(
        lambda: Net(lambda m, x, n: x.masked_fill(~mask(x, n)[..., None], -torch.inf).amax(1))
    ),
    "BatchNorm after pooling": Specimen(
        lambda: Net(
            lambda m, x, n: m.norm(m.drop(mean(x, n))), norm=nn.BatchNorm1d(D), drop=nn.Dropout()
        )
    ),
    "BatchNorm of real steps": Specimen(lambda: Net(norm_of_real_steps, norm=nn.BatchNorm1d(D))),
    "LayerNorm and functional dropout": Specimen(
        lambda: Net(
            lambda m, x, n: mean(F.dropout(m.norm(x), 0.5, m.training), n), norm=nn.LayerNorm(D)
        )
    ),
}

LEAKY = {
    "h_n of a padded GRU": leaky(
        {PAD, WIDTH}, "rnn", 4, lambda: Net(lambda m, x, n: m.rnn(x)[1], rnn=gru())
    ),
    "padded BiGRU, per token": leaky(
        {PAD, WIDTH},
        "rnn",
        4,
        lambda: Net(
            lambda m, x, n: m.rnn(m.embed(x))[0],
            embed=embedding(padding_idx=0),
            rnn=gru(bidirectional=True),
        ),
        ids,
    ),
    "output[:, -1], beside an unused h_n": leaky(
        {PAD, WIDTH},
        "Net",
        7,
        lambda: Net(lambda m, x, n: m.head(m.rnn(x)[0][:, -1]), rnn=gru(), head=nn.Linear(H, 2)),
    ),
    "mean of an unpacked output": leaky(
        {NEIGHBOURS},
        "Net",
        7,
        lambda: Net(lambda m, x, n: unpacked(m.rnn(packed(x, n))[0]).mean(1), rnn=gru()),
    ),
    "order never restored": leaky(
        {ORDER},
        "Net",
        6,
        lambda: Net(lambda m, x, n: sorted_by_hand(m, x, n, lambda order: ...), rnn=gru()),
    ),
    "order restored with the order": leaky(
        {ORDER},
        "Net",
        6,
        lambda: Net(lambda m, x, n: sorted_by_hand(m, x, n, lambda order: order), rnn=gru()),
    ),
    "h_n.view": leaky(
        {NEIGHBOURS, ORDER},
        "Net",
        4,
        lambda: Net(
            lambda m, x, n: m.rnn(packed(x, n))[1].view(len(x), -1), rnn=gru(bidirectional=True)
        ),
    ),
    "RNN without batch_first": leaky(
        {NEIGHBOURS, ORDER},
        "rnn",
        4,
        lambda: Net(lambda m, x, n: m.rnn(x)[0], rnn=nn.GRU(D, H)),
    ),
    "cell that runs on": leaky(
        {PAD, WIDTH},
        "Net",
        7,
        lambda: Net(lambda m, x, n: cell_loop(m, x, n, freeze=False), cell=nn.GRUCell(D, H)),
    ),
    "stacked convolutions": leaky(
        {WIDTH},
        "second",
        7,
        lambda: Net(
            lambda m, x, n: two_convs(m, x, n, lambda x, n: x), first=conv(), second=conv(H)
        ),
    ),
    "strided convolution of padding": leaky(
        {PAD}, "conv", 7, lambda: Net(lambda m, x, n: m.conv(x.mT), conv=conv(stride=2))
    ),
    "GroupNorm": leaky(
        {WIDTH},
        "norm",
        7,
        lambda: Net(lambda m, x, n: m.norm(zeroed(x, n).mT), norm=nn.GroupNorm(2, D)),
    ),
    "unmasked attention": leaky(
        {PAD, WIDTH},
        "attention",
        10,
        lambda: Net(lambda m, x, n: self_attend(m, x)[0], attention=attention()),
    ),
    "unmasked TransformerEncoder": leaky(
        {PAD, WIDTH},
        "encoder.layers.0.self_attn",
        10,
        lambda: Net(
            lambda m, x, n: mean(m.encoder(m.embed(x)), n), embed=embedding(), encoder=transformer()
        ),
        ids,
    ),
    "scores masked with 0": leaky(
        {PAD, WIDTH},
        "Net",
        7,
        lambda: Net(lambda m, x, n: attend(m, x, n, fill=0), score=nn.Linear(D, 1)),
    ),
    "plain mean": leaky({PAD, WIDTH}, "Net", 7, lambda: Net(lambda m, x, n: x.mean(1))),
    "plain sum": leaky({PAD}, "Net", 7, lambda: Net(lambda m, x, n: x.sum(1))),
    "max after masking with 0": leaky(
        {WIDTH}, "Net", 7, lambda: Net(lambda m, x, n: zeroed(x - 1, n).amax(1))
    ),
    "flip": leaky({PAD, WIDTH}, "Net", 7, lambda: Net(lambda m, x, n: x.flip(1))),
    "centred over the batch": leaky(
        {NEIGHBOURS}, "Net", 11, lambda: Net(lambda m, x, n: mean(x, n) - mean(x, n).mean(0))
    ),
    "positions added along the batch": leaky(
        {ORDER},
        "Net",
        11,
        lambda: Net(lambda m, x, n: x + torch.arange(len(x)).to(x)[:, None, None]),
    ),
    "BatchNorm of padding, with dropout": leaky(
        {PAD, WIDTH},
        "norm",
        7,
        lambda: Net(
            lambda m, x, n: mean(over_time(m.norm, m.drop(x)), n),
            drop=nn.Dropout(),
            norm=nn.BatchNorm1d(D),
        ),
        training=True,
    ),
    "BatchNorm of refilled padding": leaky(
        {WIDTH},
        "norm",
        7,
        lambda: Net(
            lambda m, x, n: m.norm(F.dropout(zeroed(x, n), 0.5, m.training).mT),
            norm=nn.BatchNorm1d(D),
        ),
        training=True,
    ),
    "BatchNorm after unpacking": leaky(
        {WIDTH},
        "norm",
        7,
        lambda: Net(
            lambda m, x, n: over_time(m.norm, unpacked(m.rnn(packed(x, n))[0])),
            rnn=gru(),
            norm=nn.BatchNorm1d(H),
        ),
        training=True,
    ),
}
