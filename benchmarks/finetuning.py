"""A fine-tuning step of distilgpt2: ``unpadded_loss`` against padding and against flattening."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, DataCollatorWithFlattening, GPT2Config

from benchmarks.memory import peak_bytes
from benchmarks.settings import Settings
from varlen_tutorial import length_mask, pad
from varlen_tutorial.attention.unpadded import unpadded_loss
from varlen_tutorial.teaching.pretrained import quiet_loading
from varlen_tutorial.teaching.speed.results import Cases
from varlen_tutorial.teaching.speed.workloads import log_normal_lengths

MODEL = "distilbert/distilgpt2"
Rows = list[list[int]]


def four_ways(settings: Settings) -> Cases:
    ways = contenders(settings, row_lengths(settings))
    return {"distilgpt2": settings.race(ways, rounds=9, warm_up=False)}


def activations(settings: Settings) -> Cases:
    model = _load(settings)
    samples = _samples(row_lengths(settings), model)
    forward = {name: partial(WAYS[name], model, *samples) for name in WAYS if name != "dense"}
    return {"distilgpt2": {name: [peak_bytes(forward[name], settings.device)] for name in forward}}


def row_lengths(settings: Settings, rows: int = 12, sigma: float = 0.7) -> Tensor:
    return settings.shortened(log_normal_lengths(rows, 45, sigma))


def contenders(settings: Settings, lengths: Tensor, *only: str) -> dict[str, Callable[[], object]]:
    """A step by each way, once its loss and its gradient agree with those of the rows alone."""
    model = _load(settings)
    samples = _samples(lengths, model)
    dense = _samples(torch.full_like(lengths, round(lengths.float().mean().item())), model)
    loss, gradient = _step(_one_at_a_time, model, samples)
    steps = {}
    for name in only or WAYS:
        steps[name] = partial(_step, WAYS[name], model, dense if name == "dense" else samples)
        found_loss, found_gradient = steps[name]()
        if name != "dense":
            torch.testing.assert_close(found_loss, loss, atol=1e-4, rtol=1e-4)
            torch.testing.assert_close(found_gradient, gradient, atol=1e-3, rtol=1e-3)
    return dict(steps)


def _step(way: Callable[..., Tensor], model: Any, samples: tuple[Rows, Rows]) -> tuple[Any, Any]:
    loss = way(model, *samples)
    return loss.detach(), torch.autograd.grad(loss, list(model.parameters()))


def _padded(model: Any, rows: Rows, labels: Rows) -> Tensor:
    data, lengths = pad(rows).to(model.device)
    targets = pad(labels, padding_value=-100).data.to(model.device)
    mask = length_mask(lengths, device=model.device)
    return model(data, attention_mask=mask, labels=targets, use_cache=False).loss


def _flattened(model: Any, rows: Rows, labels: Rows) -> Tensor:
    samples = [{"input_ids": x, "labels": y} for x, y in zip(rows, labels, strict=True)]
    batch = DataCollatorWithFlattening()(samples)
    return model(**{name: x.to(model.device) for name, x in batch.items()}, use_cache=False).loss


def _one_at_a_time(model: Any, rows: Rows, labels: Rows) -> Tensor:
    body = model.base_model
    states = torch.cat([body(torch.tensor([row]).to(model.device))[0][0, :-1] for row in rows])
    targets = torch.tensor([label for row in labels for label in row[1:]]).to(model.device)
    return torch.nn.functional.cross_entropy(model.lm_head(states), targets)


WAYS: dict[str, Callable[..., Tensor]] = {
    "padded": _padded,
    "flattening": _flattened,
    "ours": unpadded_loss,
    "dense": _padded,
}


def _samples(lengths: Tensor, model: Any) -> tuple[Rows, Rows]:
    """Random rows, and labels for the second half of each."""
    rows = [torch.randint(model.config.vocab_size, (n,)).tolist() for n in lengths.tolist()]
    return rows, [[-100] * (len(row) // 2) + row[len(row) // 2 :] for row in rows]


@cache
def _load(settings: Settings) -> Any:
    quiet_loading()
    if settings.tiny:
        model = AutoModelForCausalLM.from_config(GPT2Config(vocab_size=9, n_embd=12, n_layer=1))
    else:
        model = AutoModelForCausalLM.from_pretrained(MODEL)
    return model.to(settings.device).eval()  # no dropout, so that what is timed can be checked
