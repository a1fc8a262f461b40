"""Wrappers, adapters and hooks: batched if they are known to be harmless, else row by row."""

from functools import partial

import peft
import pytest
import torch
import transformers as hf
from accelerate import Accelerator
from accelerate.hooks import ModelHook, add_hook_to_module, remove_hook_from_module
from torch import nn
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from tests.attention.zoo import (
    CLOSE,
    END_TO_END,
    FILLED,
    IN_A_BUCKET,
    LABELS,
    ROWS,
    alone,
    assert_as_alone,
    gradients,
    loss_alone,
    perturbed,
    tiny,
    tiny_lm,
)
from varlen_tutorial import run_unpadded, unpadded_loss

pytestmark = pytest.mark.filterwarnings("error:The rows run one at a time")


def with_lora(model, task=None, **settings):
    config = peft.LoraConfig(task_type=task, **{"r": 2, "target_modules": "all-linear"} | settings)
    return perturbed(peft.get_peft_model(model, config)).eval()


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize(
    ("family", "auto", "task", "settings", "calls"),
    [
        ("llama", hf.AutoModelForCausalLM, "CAUSAL_LM", {}, END_TO_END),
        ("gpt2", hf.AutoModelForCausalLM, None, {}, END_TO_END),
        ("qwen2", hf.AutoModelForCausalLM, "CAUSAL_LM", {"use_dora": True}, END_TO_END),
        ("llama", hf.AutoModel, None, {"target_modules": ["embed_tokens"]}, END_TO_END),
        ("bert", hf.AutoModel, "FEATURE_EXTRACTION", {}, END_TO_END),
        (
            "roberta",
            hf.AutoModelForTokenClassification,
            "TOKEN_CLS",
            {"target_modules": None},
            END_TO_END,
        ),
        ("bert", hf.AutoModelForSequenceClassification, "SEQ_CLS", {}, IN_A_BUCKET),
        ("opt", hf.AutoModelForCausalLM, "CAUSAL_LM", {}, IN_A_BUCKET),
    ],
)
def test_lora_is_batched(family, auto, task, settings, calls, device):
    model = with_lora(tiny(family, "cpu", auto), task, **settings).to(device)
    assert assert_as_alone(model, FILLED, list(filter(None, LABELS))) == calls


def test_activated_lora_is_not_taken_for_plain_lora():
    model = with_lora(tiny_lm("llama"), "CAUSAL_LM", alora_invocation_tokens=[3])
    expected = [model(input_ids=torch.tensor([row])).logits[0] for row in FILLED]
    with pytest.warns(UserWarning, match="ALoraLinearVariant may mix"):
        assert_close(run_unpadded(model, FILLED), expected, **CLOSE)


def test_virtual_tokens_are_right_or_refused():
    settings = {"task_type": "CAUSAL_LM", "num_virtual_tokens": 2}
    model = peft.get_peft_model(tiny_lm("gpt2"), peft.PromptTuningConfig(**settings))
    for run in (run_unpadded, unpadded_loss):
        with pytest.warns(UserWarning), pytest.raises(ValueError, match="7 outputs for a row of 5"):
            run(model, ROWS)
    model = peft.get_peft_model(tiny_lm("gpt2"), peft.PrefixTuningConfig(**settings))
    with pytest.warns(UserWarning, match="PrefixEncoder may mix"):
        assert_as_alone(model.eval())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("family", ["llama", "opt"])
def test_a_compiled_model_is_batched_whatever_the_lengths(family):
    model = tiny_lm(family, num_hidden_layers=1)
    compiled = torch.compile(model, backend="aot_eager")
    for rows in (FILLED, FILLED[::-2], [[*ROWS[0], 3], [*ROWS[0], 4, 5]]):
        expected = loss_alone(model, rows, rows)
        found = gradients(unpadded_loss(compiled, rows), model)
        assert_close(found, gradients(expected, model), **CLOSE)


@pytest.fixture
def distributed(tmp_path):
    store = torch.distributed.FileStore(str(tmp_path / "store"), 1)
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    yield nn.parallel.DistributedDataParallel
    torch.distributed.destroy_process_group()


def test_distributed_data_parallel_gets_one_call_or_a_refusal(distributed, monkeypatch):
    monkeypatch.setattr("varlen_tutorial.attention.routes.CPU_PADDING", 0)
    labels = list(filter(None, LABELS))
    for model, calls in [
        (with_lora(tiny_lm("llama"), "CAUSAL_LM"), END_TO_END),
        (tiny_lm("mistral", sliding_window=3), IN_A_BUCKET),
        (tiny("bert", auto=hf.AutoModelForSequenceClassification), IN_A_BUCKET),
    ]:
        with (wrapped := distributed(model)).no_sync():  # the comparison uses autograd.grad
            assert assert_as_alone(model, FILLED, labels, wrapped) == calls
    for wrap in (distributed, lambda model: torch.compile(distributed(model))):
        with pytest.raises(ValueError, match=r"not among.*as many calls"):
            unpadded_loss(wrap(tiny_lm("mamba", state_size=2)), ROWS)


def test_a_hook_sees_each_row_alone_and_in_the_order_given(device):
    model, seen = tiny_lm("gpt2", device), []
    model.lm_head.register_forward_hook(lambda module, _, output: seen.append(output[:, -1]))
    alone(model)
    for run in (run_unpadded, unpadded_loss):
        with pytest.warns(UserWarning, match="the hook <lambda> may mix"):
            run(model, ROWS)
    assert_close(seen, seen[:5] * 3)


def steer(module, arguments, output):
    return output - output.mean(dim=1, keepdim=True)


@pytest.mark.parametrize(
    "attach",
    [
        lambda mlp: mlp.register_forward_hook(steer),
        lambda mlp: mlp.register_forward_hook(partial(steer)),
        lambda mlp: mlp.register_forward_pre_hook(lambda _, xs: xs[0].flip(1)),
        lambda mlp: mlp.register_full_backward_hook(lambda _, dx, dy: (dx[0].flip(1),)),
        lambda mlp: setattr(mlp, "forward", lambda x: x.cumsum(1)),
        lambda mlp: nn.modules.module.register_module_forward_hook(
            lambda module, *rest: steer(module, *rest) if module is mlp else None
        ),
    ],
)
def test_every_kind_of_hook_gets_the_rows_alone(attach):
    model = tiny("llama")
    handle = attach(model.layers[0].mlp)
    try:
        with pytest.warns(UserWarning, match="the hook .* may mix"):
            assert_as_alone(model)
    finally:
        handle and handle.remove()


def test_a_hook_that_is_vouched_for_is_batched():
    model = tiny("llama")
    model.layers[0].mlp.register_forward_hook(hook := lambda module, _, output: output + 1)
    assert assert_as_alone(model, per_token=[hook]) == END_TO_END


def test_the_libraries_own_hooks_are_harmless():
    model = tiny_lm("llama")
    model(torch.tensor([[3]]), output_hidden_states=True)  # which leaves hooks behind
    model.enable_input_require_grads()
    add_hook_to_module(model.lm_head, ModelHook())  # as device_map does
    remove_hook_from_module(add_hook_to_module(model.model.norm, ModelHook()))
    assert assert_as_alone(model) == END_TO_END


def test_accelerates_mixed_precision_is_batched():
    model = tiny_lm("llama")
    expected = loss_alone(model)
    model = Accelerator(cpu=True, mixed_precision="bf16").prepare(model)
    assert_close(unpadded_loss(model, ROWS, LABELS), expected, atol=0.1, rtol=0)


def test_it_runs_under_a_dispatch_mode_and_computes_no_padding():
    model, counts = tiny_lm("llama"), []
    for run in (partial(run_unpadded, model, ROWS), partial(alone, model)):
        with FlopCounterMode(display=False) as counter:
            run()
        counts.append(counter.get_total_flops())
    assert counts[0] == counts[1] > 0


class Adapter(nn.Module):
    def __init__(self, layer, change):
        super().__init__()
        self.layer, self.change = layer, change

    def forward(self, x):
        return self.layer(x) + self.change(x)


def test_a_module_of_ones_own_is_trusted_only_when_listed(device):
    model = tiny_lm("llama", device)
    layer = model.model.layers[0]
    layer.mlp = Adapter(layer.mlp, lambda x: x.cumsum(dim=1))
    with pytest.warns(UserWarning, match="Adapter may mix tokens"):
        assert_as_alone(model)
    layer.mlp.change = torch.tanh
    assert assert_as_alone(model, per_token=[Adapter]) == END_TO_END


def test_a_subclass_is_not_taken_for_its_parent(device):
    class CentredModel(hf.BertModel):
        def forward(self, *args, **kwargs):
            states = super().forward(*args, **kwargs)[0]
            return (states - states.mean(dim=1, keepdim=True),)

    with pytest.warns(UserWarning, match="CentredModel is not among"):
        assert_as_alone(CentredModel(tiny("bert").config).to(device).eval())


def test_a_wrapper_of_ones_own_is_called_on_each_row(device):
    model = tiny_lm("gpt2", device)

    class Centred(nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, ids):
            logits = self.model(ids).logits
            return logits - logits.mean(dim=1, keepdim=True)

    with pytest.warns(UserWarning, match="Centred may mix"):
        assert_close(run_unpadded(Centred(), FILLED), [x - x.mean(dim=0) for x in alone(model)])
