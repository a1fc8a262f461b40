"""Every kind of model gets the result of its rows alone, by the route that is meant for it."""

import re

import pytest
import torch
import transformers as hf
from torch import nn
from torch.testing import assert_close

from tests.attention.zoo import LABELS, ROWS, alone, loss_alone, tiny, tiny_lm
from tests.batches import assert_same_values_and_gradients
from varlen_tutorial.attention.models import FAMILIES
from varlen_tutorial.attention.unpadded import run_unpadded, unpadded_loss

pytestmark = pytest.mark.filterwarnings("error:The rows run one at a time")
CLOSE = {"atol": 2e-3, "rtol": 1e-3}  # float32 gradients of large weights; a leak is about 1
ENCODERS = ["bert", "camembert", "distilbert", "electra", "roberta", "xlm-roberta"]
MODEL_TYPES = [{"xlm_roberta": "xlm-roberta", "gemma3": "gemma3_text"}.get(f, f) for f in FAMILIES]


def longrope(up_to):
    factors = {"short_factor": [1.0] * 3, "long_factor": [4.0] * 3}
    return {
        "original_max_position_embeddings": up_to,
        "rope_parameters": {"rope_type": "longrope", "rope_theta": 1e4, **factors},
    }


def assert_as_alone(model, **options):
    expected = alone(model)
    outputs = run_unpadded(model, ROWS, **options)
    assert outputs.pop(2).shape == (0, *expected[0].shape[1:])
    assert [x.shape for x in outputs] == [x.shape for x in expected]
    weights = list(model.parameters())
    assert_same_values_and_gradients(torch.cat(outputs), torch.cat(expected), weights, **CLOSE)
    if model.can_generate():
        loss = unpadded_loss(model, ROWS, LABELS, **options)
        assert_same_values_and_gradients(loss, loss_alone(model), weights, **CLOSE)


def test_the_documented_families_are_the_listed_ones():
    names = re.search(r"concatenated: (.*?)\.", run_unpadded.__doc__, re.DOTALL)[1]
    documented = [re.sub(r"\W", "", name).lower() for name in re.split(",| and ", names)]
    assert documented == [family.replace("_", "") for family in FAMILIES]


@pytest.mark.parametrize("family", MODEL_TYPES)
def test_every_listed_family_is_concatenated_exactly(family, device):
    head = hf.AutoModelForMaskedLM if family in ENCODERS else hf.AutoModelForCausalLM
    model = tiny(family, device, head)
    assert_as_alone(model)
    assert_as_alone(model.base_model)


@pytest.mark.parametrize(
    ("family", "auto", "settings"),
    [
        ("bert", hf.AutoModel, {"is_decoder": True}),
        ("bert", hf.AutoModelForTokenClassification, {}),
        ("roberta", hf.AutoModelForCausalLM, {"is_decoder": True}),
        ("gpt2", hf.AutoModelForCausalLM, {"scale_attn_by_inverse_layer_idx": True}),
        ("gpt2", hf.AutoModelForTokenClassification, {}),
        ("granite", hf.AutoModelForCausalLM, {"logits_scaling": 3.0, "attention_multiplier": 0.9}),
        ("gemma3_text", hf.AutoModelForCausalLM, {"final_logit_softcapping": 1.5}),
        ("gemma3_text", hf.AutoModel, {"use_bidirectional_attention": True, "sliding_window": 18}),
        ("gemma", hf.AutoModel, {"use_bidirectional_attention": True}),
        ("mistral", hf.AutoModelForCausalLM, {"sliding_window": 9}),
        ("phi3", hf.AutoModelForCausalLM, longrope(9)),
        ("llama", hf.AutoModel, {"rope_parameters": {"rope_type": "yarn", "factor": 2.0}}),
    ],
)
def test_settings_that_do_not_stand_in_the_way(family, auto, settings, device):
    assert_as_alone(tiny(family, device, auto, **settings))


@pytest.mark.parametrize(
    ("make", "family", "settings", "reason"),
    [
        (tiny_lm, "mistral", {"sliding_window": 8}, "sliding window of 8"),
        (tiny_lm, "gemma3_text", {"sliding_window": 3}, "sliding window of 3"),
        (tiny_lm, "phi3", longrope(8), "'longrope' rotary"),
        (tiny, "llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}, "'dynamic'"),
        (tiny, "llama", {"is_causal": False}, "whether it is causal"),
        (tiny_lm, "gpt2", {"attn_implementation": "eager"}, "'eager'"),
        (tiny_lm, "gemma2", {"attn_logit_softcapping": 1.0}, "Gemma2ForCausalLM is not among"),
        (tiny_lm, "gpt_oss", {"sliding_window": 3}, "not among"),  # sinks
        (tiny_lm, "bloom", {}, "not among"),  # ALiBi
        (tiny_lm, "mamba", {"state_size": 2}, "not among"),
        (tiny_lm, "lfm2", {"layer_types": ["conv", "full_attention"]}, "not among"),
        (tiny, "deberta-v2", {"relative_attention": True}, "not among"),
        (tiny, "mpnet", {}, "not among"),
        (tiny, "modernbert", {"local_attention": 4}, "not among"),
    ],
)
def test_the_others_run_one_row_at_a_time_and_say_why(make, family, settings, reason, device):
    with pytest.warns(UserWarning, match=reason):
        assert_as_alone(make(family, device, **settings))


def test_an_encoder_decoder_is_refused_and_its_encoder_is_served(device):
    model = tiny("t5", device, d_ff=20)
    for run in (run_unpadded, unpadded_loss):
        with pytest.raises(TypeError, match=r"model\.get_encoder"):
            run(model, ROWS)
    with pytest.warns(UserWarning, match="T5Stack is not among"):
        assert_as_alone(model.get_encoder())


def test_a_balancing_loss_is_not_dropped_in_silence():
    with pytest.raises(ValueError, match="output_router_logits"):
        unpadded_loss(tiny_lm("mixtral", output_router_logits=True), ROWS)


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_a_head_that_pools_gives_one_result_a_row(family, device):
    model = tiny(family, device, hf.AutoModelForSequenceClassification)
    with pytest.warns(UserWarning, match="may pool"):
        assert_close(run_unpadded(model, ROWS[:2]), alone(model, ROWS[:2]))
        with pytest.raises(ValueError, match=r"rows\[2\] is empty"):
            run_unpadded(model, ROWS)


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
    assert_as_alone(model, per_token=[Adapter])


def test_a_subclass_is_not_taken_for_its_parent(device):
    class CentredModel(hf.BertModel):
        def forward(self, *args, **kwargs):
            states = super().forward(*args, **kwargs)[0]
            return (states - states.mean(dim=1, keepdim=True),)

    with pytest.warns(UserWarning, match="CentredModel is not among"):
        assert_as_alone(CentredModel(tiny("bert").config).to(device).eval())
