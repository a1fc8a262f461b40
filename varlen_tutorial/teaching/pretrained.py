"""Aids for the chapters on pretrained models. They need the ``transformers`` extra."""

from typing import Any

from huggingface_hub.utils import logging as hub_logging
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.utils import logging


def quiet_loading() -> None:
    """Hide the progress bars and notices of loading a model, which differ from run to run."""
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    hub_logging.set_verbosity_error()


def tiny_model(family: str, **settings: Any) -> Any:
    """A small, untrained language model, such as ``"llama"``, on the CPU and in eval mode.

    It runs its family's real code. Its weights are large, so that a leak is not lost in rounding.
    """
    sizes = {"vocab_size": 50, "hidden_size": 32, "intermediate_size": 32, "decoder_ffn_dim": 32}
    layers = {"num_hidden_layers": 2, "decoder_layers": 2, "num_attention_heads": 4}
    weights = {"initializer_range": 0.3, "init_std": 0.3}
    config = AutoConfig.for_model(family, is_decoder=True, **sizes | layers | weights | settings)
    return AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
