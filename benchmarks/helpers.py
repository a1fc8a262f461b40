"""The helpers that promise an answer in a set time: bucketing, the checker and ``explain``."""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from benchmarks.settings import Settings
from varlen_tutorial import (
    BucketBatchSampler,
    BucketLoader,
    bucket_stream,
    check_batch_invariance,
    explain,
    masked_mean,
    pad,
    run_rnn,
)
from varlen_tutorial.teaching.speed.results import Cases
from varlen_tutorial.teaching.speed.workloads import Workload

FRAME = '  File "train.py", line 12, in step\n    loss = model(batch)\n'
ERROR = "ValueError: expected sequence of length 3 at dim 1 (got 2)\n"


class Classifier(nn.Module):
    """An embedding, a bidirectional LSTM, pooling and a head. The leaky one does not pack."""

    def __init__(self, leaky: bool) -> None:
        super().__init__()
        self.leaky = leaky
        self.embedding = nn.Embedding(50, 16)
        self.lstm = nn.LSTM(16, 32, batch_first=True, bidirectional=True)
        self.head = nn.Linear(64, 4)

    def forward(self, data: Tensor, lengths: Tensor) -> Tensor:
        tokens = self.embedding(data)
        output, _ = self.lstm(tokens) if self.leaky else run_rnn(self.lstm, tokens, lengths)
        return self.head(masked_mean(output, lengths))


def loader_against_plain(settings: Settings) -> Cases:
    """An epoch of loading alone. With no model and short rows, any overhead shows at its worst."""
    lengths = Workload(40 if settings.tiny else 20_000, 20, 0.7, 200, 0, 0).lengths()
    rows: Any = [torch.ones(length, dtype=torch.int64) for length in lengths.tolist()]

    def epoch(kind: Any, batch_size: int) -> None:
        sampler = BucketBatchSampler(lengths, batch_size=batch_size)
        loader = kind(rows, batch_sampler=sampler, collate_fn=pad)
        (loader if kind is BucketLoader else sampler).set_epoch(1)
        assert sum(len(batch.lengths) for batch in loader) == len(rows)

    kinds = {"DataLoader": DataLoader, "BucketLoader": BucketLoader}
    return {
        f"batches of {size}": settings.race(
            {name: partial(epoch, kind, size) for name, kind in kinds.items()}, rounds=15
        )
        for size in (4, 32)
    }


def one_call_each(settings: Settings) -> Cases:
    million = 1000 if settings.tiny else 1_000_000
    lengths = Workload(million, 37, sigma=0.7, cap=4096, input_size=0, hidden_size=0).lengths()
    samples = [torch.randint(50, (n,)) for n in ([3, 1] if settings.tiny else [12, 5, 20, 1, 9, 7])]
    traceback = f"Traceback (most recent call last):\n{FRAME * (million // len(FRAME))}{ERROR}"

    shared = BucketBatchSampler(lengths, max_tokens=4096, rank=0, world_size=256)
    epochs = count(1)  # a new one each time, since the sampler keeps its last plan

    def stream() -> None:
        rows = map(range, torch.as_tensor(lengths).tolist())
        assert sum(map(len, bucket_stream(rows, max_tokens=4096))) == million

    def check(model: Classifier) -> None:
        assert check_batch_invariance(model, samples).ok != model.leaky

    def look_up() -> None:
        assert explain(traceback) is not None

    calls: dict[str, Callable[[], object]] = {
        "sampler, batch_size": lambda: list(BucketBatchSampler(lengths, batch_size=32)),
        "sampler, max_tokens": lambda: list(BucketBatchSampler(lengths, max_tokens=4096)),
        "set_epoch, 256 ranks": lambda: shared.set_epoch(next(epochs)),
        "bucket_stream": stream,
        "checker, sound model": partial(check, Classifier(leaky=False).to(settings.device)),
        "checker, leaky model": partial(check, Classifier(leaky=True).to(settings.device)),
        "explain": look_up,
    }
    return {name: settings.race({"time": call}, rounds=3) for name, call in calls.items()}
