"""What we must know about a transformers model before its rows may share a call.

Padding on the right is exact if the mask reaches every place where tokens meet. Concatenating also
needs them to meet in plain attention, and to take their places from ``position_ids`` alone. No
trial run can prove either: a window or a change of frequencies may begin at the thousandth token.
So we go by lists of what has been tested, and whatever is on neither runs one row at a time.
"""

import inspect
import re
from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn

from varlen_tutorial.attention.parts import foreign_hooks, strangers
from varlen_tutorial.sequences.concatenating import steps

# By their folders in transformers.models. The tests compare each with its rows run alone.
CONCATENATED = (
    *("bert", "camembert", "distilbert", "electra", "roberta", "xlm_roberta"),
    *("gemma", "gemma3", "gpt2", "gpt_neox", "granite", "llama", "mistral", "mixtral"),
    *("olmo2", "phi3", "qwen2", "qwen3", "qwen3_moe", "smollm3"),
)
PADDED_ONLY = ("albert", "bloom", "deberta_v2", "gemma2", "modernbert", "mpnet", "opt")
# How the names end of the models that give one output for each token, and for each row.
TOKEN_HEADS = ("Model", "ForCausalLM", "ForMaskedLM", "ForTokenClassification")
ROW_HEAD = "ForSequenceClassification"
OLDEST_VERSION, NEXT_MAJOR_VERSION = (5, 27), 6  # as in pyproject.toml


def transformer_in(model: nn.Module) -> Any:
    """The transformers model itself, inside any wrappers, if it is one that reads rows of ids."""
    import transformers

    version = tuple(map(int, re.findall(r"\d+", transformers.__version__)[:2]))
    if not OLDEST_VERSION <= version < (NEXT_MAJOR_VERSION,):
        wanted = f"transformers>={'.'.join(map(str, OLDEST_VERSION))},<{NEXT_MAJOR_VERSION}"
        raise ImportError(
            f"transformers {transformers.__version__} is installed, and its masks and positions "
            f'may work in another way. Install a version that is tested: pip install "{wanted}".'
        )
    modules = model.modules() if isinstance(model, nn.Module) else ()
    inner = next((x for x in modules if isinstance(x, transformers.PreTrainedModel)), None)
    if inner is None:
        raise TypeError(
            f"model must be a transformers model, but it is a {type(model).__name__}. "
            "In a model of your own, call varlen_attention."
        )
    if type(model).__module__.startswith("sentence_transformers"):
        raise TypeError(
            f"A {type(model).__name__} takes texts. Pass the {type(inner).__name__} inside it, "
            "which you can load by the same name from transformers."
        )
    if torch.jit.is_tracing():
        raise RuntimeError("A trace would freeze the lengths. Trace the model on padded rows.")
    if "decoder_input_ids" in inspect.signature(inner.forward).parameters:
        raise TypeError(
            f"{type(inner).__name__} is an encoder-decoder, which needs two sequences a row. "
            "To run its encoder, pass model.get_encoder()."
        )
    if inner.main_input_name != "input_ids":
        raise TypeError(f"{type(inner).__name__} reads {inner.main_input_name}, not token ids.")
    if getattr(inner.config, "output_router_logits", False):
        raise ValueError(
            "config.output_router_logits asks for a balancing loss over the whole batch, which is "
            "not computed here. Set it to False, or pad the rows."
        )
    return inner


def why_not_batched(model: Any, inner: Any, longest: int, per_token: Collection[Any]) -> str | None:
    """Why rows of up to ``longest`` tokens must run one at a time, or None if they need not."""
    name, sources = type(inner).__name__, _sources(*CONCATENATED, *PADDED_ONLY)
    if type(inner).__module__ not in sources and type(inner) not in per_token:
        return f"{name} is not among the models that are known to keep their rows apart"
    if names := strangers(model, sources, per_token):
        return f"{', '.join(names)} may mix tokens (if not, list the classes in per_token=)"
    if names := foreign_hooks(model, per_token):
        return f"the hook {', '.join(names)} may mix tokens (if not, list it in per_token=)"
    if not name.endswith((*TOKEN_HEADS, ROW_HEAD)) or "DoubleHeads" in name:
        return f"the head of {name} may pool its tokens, and only its first output is returned"
    if name.endswith(ROW_HEAD) and pad_id(inner) is None:
        return "the head needs a pad id (set model.config.pad_token_id to the tokenizer's)"
    if len(causal_flags(inner)) > 1:
        return "the model's layers and its configuration do not agree on whether it is causal"
    for rope in _ropes(inner):
        fixed_up_to = {
            **dict.fromkeys(["default", "linear", "llama3", "yarn"], longest),
            "longrope": rope.get("original_max_position_embeddings", 0),
            "dynamic": getattr(inner.config, "max_position_embeddings", 0) - 1,
        }
        if longest > fixed_up_to.get(kind := rope.get("rope_type", "default"), 0):
            return f"the {kind!r} rotary positions of one row would depend on the longest row"
    return None


def may_concatenate(inner: Any, longest: int, per_token: Collection[Any]) -> bool:
    """For a model whose rows can be batched: whether they can also do without padding."""
    return (
        not strangers(inner, _sources(*CONCATENATED), per_token)
        and type(inner).__name__.endswith(TOKEN_HEADS)
        and inner.config._attn_implementation == "sdpa"
        and len(causal_flags(inner)) == 1
        and longest <= (getattr(inner.config, "sliding_window", None) or longest)
    )


def check_rows_leave_it_unchanged(inner: Any, shortest: int) -> None:
    """Refuse the models that adapt themselves, for good, to the first row that they see."""
    config = inner.config
    is_sparse = any(vars(x).get("attention_type") == "block_sparse" for x in inner.modules())
    if is_sparse and shortest <= (most := (5 + 2 * config.num_random_blocks) * config.block_size):
        raise ValueError(
            f"A row of up to {most} tokens would switch this model to full attention for good, "
            "and change later rows. Load it with attention_type='original_full'."
        )
    if "lsh" in getattr(config, "attn_layers", ()) and config.num_buckets is None:
        raise ValueError("The first long row would set config.num_buckets for good. Set it first.")


def causal_flags(inner: Any) -> set[bool]:
    """All that the model's attention layers and its configuration say about being causal."""
    places = [inner.config, *inner.modules()]
    return {vars(place)["is_causal"] for place in places if "is_causal" in vars(place)}


def would_remember(inner: Any, length: int) -> bool:
    """Dynamic rotary positions keep the frequencies of a long row until a short one comes."""
    is_dynamic = any("dynamic" in rope.get("rope_type", "") for rope in _ropes(inner))
    return is_dynamic and length >= inner.config.get_text_config().max_position_embeddings


def pad_id(inner: Any) -> int | None:
    config = inner.config.get_text_config()
    given = getattr(config, "pad_token_id", None)
    return given if given in range(getattr(config, "vocab_size", 0)) else None


def position_limit(inner: Any) -> int | None:
    """The most tokens that a row may have, if the model says, and is not built to go beyond."""
    config = inner.config.get_text_config()
    limit = getattr(config, "max_position_embeddings", None)
    is_scaled = any(rope.get("rope_type", "default") != "default" for rope in _ropes(inner))
    if limit is None or limit <= 0 or is_scaled or not getattr(config, "position_biased_input", 1):
        return None
    return limit - 1 - pad if (pad := _pad_position(inner)) is not None else limit


def positions_for(inner: Any, ids: Tensor, lengths: Tensor) -> Tensor:
    """The ``(N,)`` positions that the model would give each row alone."""
    pad = _pad_position(inner)
    if pad is None:
        return steps(lengths)
    counts = (is_counted := (ids != pad).long()).cumsum(0)
    before_row = (counts - is_counted)[torch.arange(len(ids), device="cpu") - steps(lengths)]
    return (counts - before_row) * is_counted + pad


def _pad_position(inner: Any) -> int | None:
    """RoBERTa's kin keep one position for the pad token, and count the others on from it."""
    table = getattr(getattr(inner.base_model, "embeddings", None), "position_embeddings", None)
    return getattr(table, "padding_idx", None)


def _ropes(inner: Any) -> list[dict[str, Any]]:
    """The settings of the rotary positions. Each kind of layer may have its own."""
    rope = getattr(inner.config.get_text_config(), "rope_parameters", None) or {}
    return [rope, *(value for value in rope.values() if isinstance(value, dict))]


def _sources(*families: str) -> set[str]:
    common = {"transformers.activations", "transformers.pytorch_utils"}  # GPT-2's Conv1D is linear
    return common | {f"transformers.models.{name}.modeling_{name}" for name in families}
