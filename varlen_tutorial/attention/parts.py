"""Whether the modules and hooks in a model are all known to treat each token by itself."""

from collections.abc import Collection, Iterator
from typing import Any

from torch import nn

# Modules that treat each token by itself, or only hold others.
PER_TOKEN = (
    *(nn.Embedding, nn.Linear, nn.LayerNorm, nn.Dropout, nn.Identity),
    *(nn.GELU, nn.ReLU, nn.SiLU, nn.Tanh),
    nn.CrossEntropyLoss,  # DistilBERT holds one, but with no labels never calls it
    *(nn.ModuleList, nn.ModuleDict, nn.ParameterDict, nn.parallel.DistributedDataParallel),
)
# More of them, as (package, class), so that nothing is imported for them.
PER_TOKEN_BY_NAME = {
    ("torch", "OptimizedModule"),  # what torch.compile returns
    *(("peft", f"PeftModel{task}") for task in ("", "ForCausalLM", "ForFeatureExtraction")),
    *(("peft", f"PeftModelFor{unit}Classification") for unit in ("Sequence", "Token")),
    *(("peft", name) for name in ("LoraModel", "ModulesToSaveWrapper")),
    *(
        ("peft", f"Dora{kind}{part}")
        for kind in ("Linear", "Embedding")
        for part in ("Layer", "Variant")
    ),
}
LORA_LAYERS = {"peft.tuners.lora.layer.Linear", "peft.tuners.lora.layer.Embedding"}
# Where the hooks come from that only watch, or only ask for a gradient.
HARMLESS_HOOKS = (
    *("transformers.modeling_utils", "transformers.utils.output_capturing"),
    *("peft.peft_model", "peft.utils.other"),
    *("torch.utils.module_tracker", "varlen_tutorial.diagnosis"),
)


def strangers(model: nn.Module, sources: Collection[str], per_token: Collection[Any]) -> list[str]:
    """The names of the parts that may mix tokens. The classes in the files ``sources`` do not."""
    kinds = {type(module) for module in model.modules()}
    # Activated LoRA has plain LoRA's layers, but looks back along the row for its trigger.
    kinds |= {type(x) for m in model.modules() for x in vars(m).get("lora_variant", {}).values()}
    return sorted(
        f"{kind.__module__}.{kind.__name__}"
        for kind in kinds - {*PER_TOKEN, *per_token}
        if kind.__module__ not in sources
        and (kind.__module__.partition(".")[0], kind.__name__) not in PER_TOKEN_BY_NAME
        and f"{kind.__module__}.{kind.__name__}" not in LORA_LAYERS
    )


def foreign_hooks(model: nn.Module, per_token: Collection[Any]) -> list[str]:
    """The names of the functions that would see a batch, where their author expects a row."""
    hooks = [getattr(hook, "func", hook) for hook in _hooks(model) if hook not in per_token]
    foreign = (x for x in hooks if not str(getattr(x, "__module__", "")).startswith(HARMLESS_HOOKS))
    return sorted({getattr(hook, "__name__", type(hook).__name__) for hook in foreign})


def _hooks(model: nn.Module) -> Iterator[Any]:
    for kind in ("forward", "forward_pre", "backward", "backward_pre"):  # torch has no public list
        yield from getattr(nn.modules.module, f"_global_{kind}_hooks").values()
        for module in model.modules():
            yield from getattr(module, f"_{kind}_hooks").values()
    for module in model.modules():
        # A replaced forward is a hook too, unless accelerate or torch.compile only wrapped it.
        own = vars(module)
        is_wrapped = own.keys() & {"_old_forward", "_original_forward", "dynamo_ctx"}
        is_restored = getattr(own.get("forward"), "__func__", None) is type(module).forward
        if "forward" in own and not is_wrapped and not is_restored:
            yield own["forward"]


def dropout_is_active(model: nn.Module) -> bool:
    """Whether two copies of a token would get different noise."""
    return any(
        (name == "p" or "dropout" in name or "jitter" in name) and type(rate) is float and rate > 0
        for module in model.modules()
        if module.training
        for name, rate in vars(module).items()
    )
