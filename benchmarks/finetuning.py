"""A fine-tuning step of distilgpt2: ``unpadded_loss`` against padding and against flattening."""

from collections.abc import Callable
from copy import deepcopy
from functools import cache, partial
from typing import Any
from unittest.mock import patch

import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor
from transformers import AutoModelForCausalLM, DataCollatorWithFlattening, GPT2Config

from benchmarks.memory import peak_bytes
from benchmarks.settings import Settings
from varlen_tutorial import length_mask, pad
from varlen_tutorial.attention import sharing
from varlen_tutorial.attention.unpadded import unpadded_loss
from varlen_tutorial.teaching.pretrained import quiet_loading
from varlen_tutorial.teaching.speed.results import Cases
from varlen_tutorial.teaching.speed.workloads import log_normal_lengths

MODEL = "distilbert/distilgpt2"
FOUR = ("padded", "flattening", "ours", "dense")
Rows = list[list[int]]


def four_ways(settings: Settings) -> Cases:
    ways = contenders(settings, row_lengths(settings))
    return {"distilgpt2": settings.race(ways, rounds=9, warm_up=False)}


def with_lora(settings: Settings) -> Cases:
    config = LoraConfig(target_modules="all-linear", fan_in_fan_out=True, init_lora_weights=False)
    model = get_peft_model(deepcopy(_load(settings)), config).eval()
    steps = _checked_steps(model, _samples(row_lengths(settings), model), "padded", "ours")
    return {"distilgpt2": settings.race(steps, rounds=9, warm_up=False)}


def shared_prompt(settings: Settings) -> Cases:
    model = _load(settings)
    prompt = torch.randint(model.config.vocab_size, (8 if settings.tiny else 160,)).tolist()
    answers, _ = _samples(settings.shortened(log_normal_lengths(8, 30, 0.4)), model)
    samples = [prompt + x for x in answers], [[-100] * len(prompt) + x for x in answers]
    steps = _checked_steps(model, samples, "padded", "unshared", "ours")
    return {"distilgpt2": settings.race(steps, rounds=7, warm_up=False)}


def activations(settings: Settings) -> Cases:
    model = _load(settings)
    samples = _samples(row_lengths(settings), model)
    forward = {name: partial(WAYS[name], model, *samples) for name in FOUR[:3]}
    return {"distilgpt2": {name: [peak_bytes(forward[name], settings.device)] for name in forward}}


def row_lengths(settings: Settings, rows: int = 12, sigma: float = 0.7) -> Tensor:
    return settings.shortened(log_normal_lengths(rows, 45, sigma))


def contenders(settings: Settings, lengths: Tensor, *only: str) -> dict[str, Callable[[], object]]:
    model = _load(settings)
    return _checked_steps(model, _samples(lengths, model), *only or FOUR)


def _checked_steps(
    model: Any, samples: tuple[Rows, Rows], *names: str
) -> dict[str, Callable[[], object]]:
    """A step by each way, once its loss and its gradient agree with those of the rows alone."""
    rows = len(samples[0])
    dense = _samples(torch.full((rows,), round(sum(map(len, samples[0])) / rows)), model)
    loss, gradient = _step(_one_at_a_time, model, samples)
    steps = {}
    for name in names:
        steps[name] = partial(_step, WAYS[name], model, dense if name == "dense" else samples)
        found_loss, found_gradient = steps[name]()
        if name != "dense":
            torch.testing.assert_close(found_loss, loss, atol=1e-4, rtol=1e-4)
            torch.testing.assert_close(found_gradient, gradient, atol=1e-3, rtol=1e-3)
    return dict(steps)


def _step(way: Callable[..., Tensor], model: Any, samples: tuple[Rows, Rows]) -> tuple[Any, Any]:
    loss = way(model, *samples)
    return loss.detach(), torch.autograd.grad(
        loss, [x for x in model.parameters() if x.requires_grad]
    )


def _padded(model: Any, rows: Rows, labels: Rows) -> Tensor:
    data, lengths = pad(rows).to(model.device)
    targets = pad(labels, padding_value=-100).data.to(model.device)
    mask = length_mask(lengths, device=model.device)
    return model(data, attention_mask=mask, labels=targets, use_cache=False).loss


def _flattened(model: Any, rows: Rows, labels: Rows) -> Tensor:
    samples = [{"input_ids": x, "labels": y} for x, y in zip(rows, labels, strict=True)]
    batch = DataCollatorWithFlattening()(samples)
    return model(**{name: x.to(model.device) for name, x in batch.items()}, use_cache=False).loss


def _unshared(model: Any, rows: Rows, labels: Rows) -> Tensor:
    with patch.object(sharing, "FEWEST_TOKENS", torch.inf):
        return unpadded_loss(model, rows, labels)


def _one_at_a_time(model: Any, rows: Rows, labels: Rows) -> Tensor:
    body = model.transformer
    states = torch.cat([body(torch.tensor([row]).to(model.device))[0][0, :-1] for row in rows])
    targets = torch.tensor([label for row in labels for label in row[1:]]).to(model.device)
    return torch.nn.functional.cross_entropy(model.lm_head(states), targets)


WAYS: dict[str, Callable[..., Tensor]] = {
    "padded": _padded,
    "flattening": _flattened,
    "unshared": _unshared,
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
