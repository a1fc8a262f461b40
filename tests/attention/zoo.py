"""Tiny transformers models with random weights, and what they give for each row alone."""

import torch
from torch.nn.functional import cross_entropy
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM

from tests.batches import assert_same_values_and_gradients
from varlen_tutorial import run_unpadded, unpadded_loss
from varlen_tutorial.attention.models import CONCATENATED, PADDED_ONLY

TYPES = {"xlm_roberta": "xlm-roberta", "gemma3": "gemma3_text", "deberta_v2": "deberta-v2"}
CONCATENATED, PADDED_ONLY = ([TYPES.get(x, x) for x in xs] for xs in (CONCATENATED, PADDED_ONLY))
ENCODERS = ["bert", "camembert", "distilbert", "electra", "roberta", "xlm-roberta"]
ENCODERS += ["albert", "deberta-v2", "modernbert", "mpnet"]
DECODERS = [family for family in CONCATENATED if family not in ENCODERS]
# Two rows of one length apart, an empty row, a single token, and the pad ids 0 and 1 inside rows.
ROWS = [[5, 0, 9, 3, 7], [8, 4], [], [6, 1, 2, 11, 4, 12, 3, 9, 10], [13], [2, 14]]
LABELS = [[-100, -100, 9, 3, 7], [8, 4], [], [-100] * 4 + [4, -100, 0, 9, -100], [13], [-100, -100]]
FILLED = [row for row in ROWS if row]
END_TO_END, IN_A_BUCKET = [(1, 19)], [(5, 9)]  # the shapes in which a model gets ROWS
CLOSE = {"atol": 2e-3, "rtol": 1e-3}  # float32 gradients of large weights; a leak is about 1
SIZES = {
    "vocab_size": 17,
    "hidden_size": 24,
    "intermediate_size": 20,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 6,
    "max_position_embeddings": 16,
    "initializer_range": 0.3,  # with the usual 0.02, attention is too even to show a mistake
    "pad_token_id": 1,
    "bos_token_id": 2,
    "eos_token_id": 2,
    "hidden_dim": 20,
    "ffn_dim": 20,
    "word_embed_proj_dim": 24,
    "pooler_hidden_size": 24,
    "moe_intermediate_size": 8,
    "num_local_experts": 3,
    "num_experts": 3,
    "num_experts_per_tok": 2,
}


def tiny(family, device="cpu", auto=AutoModel, **settings):
    usual = AutoConfig.for_model(family)
    has = usual.to_dict().keys() | usual.attribute_map.keys()
    config = AutoConfig.for_model(family, **{k: v for k, v in SIZES.items() if k in has} | settings)
    # The grouped kernel for experts exists on some devices only.
    return perturbed(auto.from_config(config, experts_implementation="eager")).to(device).eval()


@torch.no_grad()
def perturbed(model):
    """Fresh biases and adapters are zero, which hides what padding does to them."""
    for weight in model.parameters():
        weight += 0.05 * torch.randn_like(weight)
    return model


def tiny_lm(family, device="cpu", **settings):
    return tiny(family, device, AutoModelForCausalLM, **settings)


def alone(model, rows=ROWS):
    return [model(torch.tensor([row]).to(model.device))[0][0] for row in rows if row]


def loss_alone(model, rows=ROWS, labels=LABELS):
    logits = torch.cat([output[:-1] for output in alone(model, rows)])
    return cross_entropy(
        logits, torch.tensor([x for row in labels for x in row[1:]]).to(model.device)
    )


def gradients(loss, model):
    model.zero_grad()
    loss.backward()
    return {n: p.grad.clone() for n, p in model.named_parameters() if p.grad is not None}


def shapes_given_to(module):
    seen = []
    module.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0].shape[:2]))
    return seen


def assert_as_alone(model, rows=ROWS, labels=LABELS, wrapper=None, **options):
    """Compare outputs, the loss and their gradients. Return the shapes that the model was given."""
    expected = alone(model, rows)
    seen = shapes_given_to(model.get_input_embeddings())
    outputs = run_unpadded(wrapper or model, rows, **options)
    calls = list(seen)
    empty = (0, *expected[0].shape[1:])
    assert all(x.shape == empty for x, row in zip(outputs, rows, strict=True) if not row)
    outputs = [x for x, row in zip(outputs, rows, strict=True) if row]
    assert [x.shape for x in outputs] == [x.shape for x in expected]
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    assert_same_values_and_gradients(torch.cat(outputs), torch.cat(expected), weights, **CLOSE)
    if model.can_generate():
        loss = unpadded_loss(wrapper or model, rows, labels, **options)
        assert_same_values_and_gradients(loss, loss_alone(model, rows, labels), weights, **CLOSE)
    return calls
