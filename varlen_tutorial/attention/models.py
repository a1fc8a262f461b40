"""What we must know about a transformers model before its rows may be concatenated.

Concatenating is exact if tokens meet in plain attention and nowhere else, and take their places
from ``position_ids`` alone. No trial run can prove that: a window or a change of frequencies may
begin at the thousandth token. So we go by a list of what has been read and tested, and whatever is
not on it runs one row at a time.
"""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn

from varlen_tutorial.sequences.concatenating import Concatenated

# By their folders in transformers.models. The tests compare each with its rows run alone.
FAMILIES = (
    *("bert", "camembert", "distilbert", "electra", "roberta", "xlm_roberta"),
    *("gemma", "gemma3", "gpt2", "gpt_neox", "granite", "llama", "mistral", "mixtral"),
    *("olmo2", "phi3", "qwen2", "qwen3", "qwen3_moe", "smollm3"),
)
# How the names end of the models that give one output for each token.
HEADS = ("Model", "ForCausalLM", "ForMaskedLM", "ForTokenClassification")
# Modules that treat each token by itself, or only hold others.
PER_TOKEN = (
    *(nn.Embedding, nn.Linear, nn.LayerNorm, nn.Dropout, nn.Identity),
    *(nn.GELU, nn.ReLU, nn.SiLU, nn.Tanh),
    nn.CrossEntropyLoss,  # DistilBERT holds one, but with no labels never calls it
    *(nn.ModuleList, nn.ModuleDict, nn.ParameterDict, nn.parallel.DistributedDataParallel),
)
_SOURCES = {
    *(f"transformers.models.{family}.modeling_{family}" for family in FAMILIES),
    "transformers.activations",
    "transformers.pytorch_utils",  # GPT-2's Conv1D, which is a linear layer
}


def transformer_in(model: nn.Module) -> Any:
    """The transformers model itself, inside any wrappers."""
    from transformers import PreTrainedModel

    modules = model.modules() if isinstance(model, nn.Module) else ()
    inner = next((module for module in modules if isinstance(module, PreTrainedModel)), None)
    if inner is None:
        raise TypeError(
            f"model must be a transformers model, but it is a {type(model).__name__}. "
            "In a model of your own, call varlen_attention."
        )
    return inner


def obstacle(model: nn.Module, longest: int, per_token: Collection[type] = ()) -> str | None:
    """Why rows of up to ``longest`` tokens may not be concatenated, or None if they may."""
    inner = transformer_in(model)
    config, name = inner.config, type(inner).__name__
    known = {*PER_TOKEN, *per_token}
    kinds = {type(module) for module in model.modules()}
    strangers = {kind for kind in kinds - known if kind.__module__ not in _SOURCES}
    if type(inner) in strangers:
        return f"{name} is not among the models that are known to keep concatenated rows apart"
    if strangers:
        names = ", ".join(sorted(f"{kind.__module__}.{kind.__name__}" for kind in strangers))
        return f"{names} may mix tokens (if not, list the classes in per_token=)"
    if not name.endswith(HEADS) or "DoubleHeads" in name:
        return f"the head of {name} may pool its tokens (model.base_model has no head)"
    if config._attn_implementation != "sdpa":
        return (
            f"the model's attention is {config._attn_implementation!r} "
            "(change it with model.set_attn_implementation('sdpa'))"
        )
    if len(causal_flags(inner)) != 1:
        return "the model's layers and its configuration do not agree on whether it is causal"
    if longest > (getattr(config, "sliding_window", None) or longest):
        return f"a row of {longest} tokens exceeds the sliding window of {config.sliding_window}"
    rope = getattr(config, "rope_parameters", None) or {}
    for parameters in [rope, *(value for value in rope.values() if isinstance(value, dict))]:
        kind = parameters.get("rope_type", "default")
        fixed_up_to = parameters.get("original_max_position_embeddings", 0) * (kind == "longrope")
        if kind not in ("default", "linear", "llama3", "yarn") and longest > fixed_up_to:
            return f"the {kind!r} rotary positions of one row may depend on the longest row"
    return None


def causal_flags(inner: Any) -> set[bool]:
    """All that the model's attention layers and its configuration say about being causal."""
    places = [inner.config, *inner.modules()]
    return {vars(place)["is_causal"] for place in places if "is_causal" in vars(place)}


def position_limit(inner: Any) -> int | None:
    """The most tokens that a row may have, if the model says."""
    limit = getattr(inner.config.get_text_config(), "max_position_embeddings", None)
    if limit is None or limit <= 0:
        return None
    return limit - 1 - pad_id if (pad_id := _pad_position(inner)) is not None else limit


def positions_for(inner: Any, batch: Concatenated) -> Tensor:
    """The ``(N,)`` positions that the model would give each row alone."""
    pad_id = _pad_position(inner)
    if pad_id is None:
        return batch.positions
    counted = (batch.data != pad_id).long()
    return torch.cat([row.cumsum(0) for row in batch.split(counted)]) * counted + pad_id


def _pad_position(inner: Any) -> int | None:
    """RoBERTa's kin keep one position for the pad token, and count the others on from it."""
    table = getattr(getattr(inner.base_model, "embeddings", None), "position_embeddings", None)
    return getattr(table, "padding_idx", None)
