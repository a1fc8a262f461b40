"""Tiny transformers models with random weights, and what they give for each row alone."""

import torch
from torch.nn.functional import cross_entropy
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM

# Two rows of one length apart, an empty row, a single token, and the pad ids 0 and 1 inside rows.
ROWS = [[5, 0, 9, 3, 7], [8, 4], [], [6, 1, 2, 11, 4, 12, 3, 9, 10], [13], [2, 14]]
LABELS = [[-100, -100, 9, 3, 7], [8, 4], [], [-100] * 4 + [4, -100, 0, 9, -100], [13], [-100, -100]]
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
    return auto.from_config(config, experts_implementation="eager").to(device).eval()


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
