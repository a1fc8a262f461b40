"""One training epoch of language identification on the corpus: random and bucketed batches."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.settings import Settings
from varlen_tutorial import BucketBatchSampler, fast_rnn, final_hidden, pad, run_rnn
from varlen_tutorial.teaching.corpus import LANGUAGES, load_corpus, split_by_message_id
from varlen_tutorial.teaching.speed.results import Cases
from varlen_tutorial.teaching.speed.timing import seconds

BATCH_SIZE = 32
SIZE = 32
ROUNDS = 3
WAYS: dict[str, Callable[..., Any]] = {
    "padded": lambda rnn, data, lengths: rnn(data),
    "run_rnn": run_rnn,
    "fast_rnn": fast_rnn,
}


def random_against_bucketed(settings: Settings) -> Cases:
    messages, _ = split_by_message_id(load_corpus())
    messages = [m for m in messages if len(m.text) < 6][:40] if settings.tiny else messages
    alphabet = {letter: i for i, letter in enumerate(sorted({*"".join(m.text for m in messages)}))}
    rows = [torch.tensor([alphabet[letter] for letter in m.text]) for m in messages]
    labels = torch.tensor([list(LANGUAGES.values()).index(m.language) for m in messages])
    plans = {
        "random": [batch.tolist() for batch in torch.randperm(len(rows)).split(BATCH_SIZE)],
        "bucketed": list(BucketBatchSampler([len(row) for row in rows], batch_size=BATCH_SIZE)),
    }
    train = partial(_train, rows, labels, len(alphabet), settings.device)

    cases: Cases = {name: {plan: [] for plan in plans} for name in WAYS}
    for way in WAYS.values():
        train(way, plans["random"][:2])  # an epoch is too long to repeat just for warming up
    for _ in range(1 if settings.tiny else ROUNDS):
        for name, way in WAYS.items():
            for plan, batches in plans.items():
                cases[name][plan].append(seconds(partial(train, way, batches), settings.device))
    return cases


def _train(
    rows: list[Tensor],
    labels: Tensor,
    letters: int,
    device: torch.device,
    way: Callable[..., Any],
    batches: list[list[int]],
) -> None:
    embedding, head = nn.Embedding(letters, SIZE), nn.Linear(SIZE, len(LANGUAGES))
    gru = nn.GRU(SIZE, SIZE, batch_first=True)
    optimiser = torch.optim.Adam(nn.ModuleList([embedding, gru, head]).to(device).parameters())
    for batch in batches:
        data, lengths = pad([rows[index] for index in batch]).to(device)
        _, h_n = way(gru, embedding(data), lengths)
        loss = nn.functional.cross_entropy(head(final_hidden(gru, h_n)), labels[batch].to(device))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
