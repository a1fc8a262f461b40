import copy
from collections import Counter

import pytest
import torch
import transformers as hf
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close
from transformers.modeling_layers import GradientCheckpointingLayer

from tests.attention.zoo import (
    FILLED,
    LABELS,
    ROWS,
    alone,
    gradients,
    loss_alone,
    shapes_given_to,
    tiny,
    tiny_lm,
)
from varlen_tutorial import length_mask, pad, pad_left
from varlen_tutorial.attention import blocks, routes
from varlen_tutorial.attention.row_mask import RowMask
from varlen_tutorial.attention.unpadded import run_unpadded, unpadded_loss

pytestmark = pytest.mark.filterwarnings("error:The rows run one at a time")
CLOSE = {"atol": 1e-4, "rtol": 1e-4}


@pytest.fixture
def model(device):
    return tiny_lm("gpt2", device, attn_pdrop=0.0, resid_pdrop=0.0, embd_pdrop=0.0)


def padded_logits(model):
    data, lengths = pad(FILLED).to(model.device)
    return model(data, attention_mask=length_mask(lengths).to(model.device)).logits


def test_only_tokens_that_matter_are_run_and_only_labelled_ones_get_logits(model):
    tokens, logits = shapes_given_to(model.transformer.wte), shapes_given_to(model.lm_head)
    unpadded_loss(model, ROWS, LABELS)
    assert (tokens, logits) == ([(1, 4 + 1 + 7)], [(1, 7)])


@given(labelled=st.lists(st.lists(st.booleans(), max_size=6), min_size=1, max_size=5))
def test_labels_may_lie_anywhere(model, labelled):
    labelled = [[False, True], *labelled]
    rows = [torch.randint(17, (len(flags),)).tolist() for flags in labelled]
    labels = [[5 if flag else -100 for flag in flags] for flags in labelled]
    data, lengths = pad(rows).to(model.device)
    targets = pad(labels, padding_value=-100).data.to(model.device)
    mask = length_mask(lengths).to(model.device)
    expected = model(data, attention_mask=mask, labels=targets).loss
    loss = unpadded_loss(model, rows, labels)
    assert_close(loss, expected, **CLOSE)
    assert_close(gradients(loss, model), gradients(expected, model), **CLOSE)


def test_inference_takes_the_rows_a_share_at_a_time(model, monkeypatch):
    monkeypatch.setattr(routes, "CPU_TOKENS", 5)
    monkeypatch.setattr(routes, "OTHER_TOKENS", 5)
    expected, loss = alone(model), loss_alone(model)
    seen = shapes_given_to(model.transformer.wte)
    with torch.inference_mode():
        assert_close(run_unpadded(model, FILLED), expected, **CLOSE)
        assert seen == [(1, 5), (1, 5), (1, 9)]
        assert_close(unpadded_loss(model, ROWS, LABELS), loss)


def test_the_loss_is_transformers_own_on_a_padded_batch(model):
    data, lengths = pad(FILLED).to(model.device)
    mask = length_mask(lengths).to(model.device)
    expected = model(data, attention_mask=mask, labels=data.masked_fill(~mask, -100)).loss
    assert_close(unpadded_loss(model, ROWS), expected)
    assert_close(unpadded_loss(model, ROWS, reduction="sum"), expected * 14)


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("family", ["gpt2", "llama", "qwen2", "bert", "distilbert", "roberta"])
def test_checkpointing_replays_the_same_rows_whatever_ran_in_between(family, reentrant, device):
    model = tiny(family, device).train()  # with dropout, which the replay must repeat too
    data, mask = pad_left(ROWS[:2]).to(device)

    def step():
        torch.manual_seed(0)
        first, second = run_unpadded(model, ROWS), run_unpadded(model, ROWS[3:])
        between = model(data, attention_mask=mask)[0]
        return gradients(torch.cat([*first, *second, between[0]]).sin().sum(), model)

    expected = step()
    model.activation_checkpointing_enable({"use_reentrant": reentrant})
    first_layer = next(x for x in model.modules() if isinstance(x, GradientCheckpointingLayer))
    seen = shapes_given_to(next(x for x in first_layer.modules() if not any(x.children())))
    assert_close(step(), expected, **CLOSE)
    assert len(seen) == 6  # three calls, and each of them again


def test_checkpoints_may_be_offloaded(model):
    expected = gradients(loss_alone(model), model)
    model.train().activation_checkpointing_enable()
    with torch.autograd.graph.save_on_cpu():
        loss = unpadded_loss(model, ROWS, LABELS)
    assert_close(gradients(loss, model), expected, **CLOSE)


def test_attention_dropout_is_kept(device):
    model = tiny("llama", device, attention_dropout=0.5)
    expected = torch.cat(run_unpadded(model, ROWS))
    assert not torch.allclose(torch.cat(run_unpadded(model.train(), ROWS)), expected, atol=0.1)


def test_the_model_is_as_before_even_after_an_exception(model):
    before, config = padded_logits(model), copy.deepcopy(vars(model.config))
    unpadded_loss(model, ROWS).backward()
    hook = model.transformer.h[1].register_forward_hook(fail := lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run_unpadded(model, ROWS, per_token=[fail])
    hook.remove()
    assert vars(model.config) == config and not model.training
    assert_close(padded_logits(model), before, atol=0, rtol=0)


def test_the_mask_serves_attention_and_nothing_else():
    mask = RowMask.of(
        blocks.plan_blocks(lengths := torch.tensor([2, 1]), lengths, True, lengths.device, 1)
    )
    with pytest.raises(ValueError, match="gave its mask to add"):
        torch.zeros(1, 1, 1, 1) + mask


@pytest.mark.parametrize("autocast", [False, True])
def test_half_precision_gives_a_float32_loss(autocast):
    model = tiny_lm("llama")
    expected = loss_alone(model)
    with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
        loss = unpadded_loss(model if autocast else model.bfloat16(), ROWS, LABELS)
    assert_close(loss, expected, atol=0.1, rtol=0)


def test_the_default_device_changes_nothing():
    rows = [torch.tensor(row) for row in (*FILLED, [*ROWS[0], 3])]
    for model in (tiny_lm("roberta", is_decoder=True), tiny_lm("opt")):
        expected = unpadded_loss(model, rows)
        with torch.device("meta"):
            assert_close(unpadded_loss(model, rows), expected)


def test_off_the_cpu_the_calls_do_not_grow_with_the_lengths(monkeypatch):
    monkeypatch.setattr(blocks, "pads_blocks", lambda device: True)
    model = tiny("roberta", max_position_embeddings=70)
    rows = [torch.randint(3, 17, (length,)).tolist() for length in range(1, 65)]
    counts = []
    for chosen in (rows, rows[::8] + rows[1::8]):
        with torch.profiler.profile() as profile:
            outputs = run_unpadded(model, chosen)
        assert_close(outputs, alone(model, chosen), **CLOSE)
        counts.append(Counter(event.name for event in profile.events() if not event.cpu_parent))
    assert counts[0] == counts[1]
    assert counts[0]["aten::scaled_dot_product_attention"] == 2 * 3  # layers × buckets


@pytest.mark.parametrize("rows", [[[3]], [[3], []], [[3], [4]], [[3, 4, 5]]])
def test_the_smallest_batches_with_grouped_heads(rows, device):
    model = tiny("llama", device)
    assert_close(torch.cat(run_unpadded(model, rows)), torch.cat(alone(model, rows)), **CLOSE)


def test_nothing_to_run_and_nothing_to_learn(model):
    assert run_unpadded(model, []) == []
    assert [x.shape for x in run_unpadded(model, [[], []])] == [(0, 17)] * 2
    for rows, labels in [([], None), ([[]], None), ([[3], [4]], None), ([[3, 4]], [[3, -100]])]:
        loss = unpadded_loss(model, rows, labels)
        found = gradients(loss, model)
        assert loss == 0 and len(found) == len(list(model.parameters()))
        assert not any(gradient.any() for gradient in found.values())


@pytest.mark.parametrize(("family", "limit"), [("bert", 16), ("roberta", 14), ("llama", 16)])
def test_a_row_may_use_every_position_and_no_more(family, limit, device):
    model, rows = tiny(family, device), [[3] * limit, [4] * limit]
    assert_close(run_unpadded(model, rows), alone(model, rows), **CLOSE)
    with pytest.raises(ValueError, match=rf"rows\[1\] has {limit + 1} tokens.*for {limit}\."):
        run_unpadded(model, [[3], [3] * (limit + 1)])


def test_only_a_causal_language_model_has_this_loss(model):
    for wrong, message in [
        (model.base_model, "no head for the next token"),
        (tiny("bert", auto=hf.AutoModelForMaskedLM), "attends to later tokens"),
        (tiny_lm("bert"), "attends to later tokens"),
        (tiny_lm("llama", is_causal=False), "attends to later tokens"),
        (nn.Linear(2, 2), "must be a transformers model"),
    ]:
        with pytest.raises(TypeError, match=message):
            unpadded_loss(wrong, ROWS)
    with pytest.raises(ValueError, match="reduction"):
        unpadded_loss(model, ROWS, reduction="rows")
