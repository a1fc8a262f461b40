"""Whether a chapter that loads a pretrained model can run here."""

import os
from functools import cache

import httpx2
import pytest
from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
from huggingface_hub.errors import OfflineModeIsEnabled, RepositoryNotFoundError

from book._tools.models import code_of, model_names

FILES = ("config.json", "model.safetensors", "tokenizer.json")


@cache
def download_obstacle(name):
    """Why the hub will not give this model now, or None if it will."""
    try:
        get_hf_file_metadata(hf_hub_url(name, "config.json"), timeout=30)
    except RepositoryNotFoundError:
        return None  # the chapter's own fault, so let it run and fail
    except (httpx2.HTTPError, OfflineModeIsEnabled) as error:
        return f"{type(error).__name__}: {error}"
    return None


def is_cached(name, notebook):
    """Of a model that only lends its tokenizer, the weights are never downloaded."""
    code = code_of(notebook)
    only_tokenizer = code.count(name) == code.count(f'Tokenizer.from_pretrained("{name}"')
    files = [file for file in FILES if not (only_tokenizer and file == "model.safetensors")]
    return all(isinstance(try_to_load_from_cache(name, file), str) for file in files)


def require_models(notebook):
    """Skip, or in CI fail, unless the notebook's models can be had.

    Returns whether it should run offline, from the cache, and not wait for the hub at each file.
    """
    blocked = [name for name in model_names(notebook) if download_obstacle(name)]
    for name in blocked:
        if not is_cached(name, notebook):
            reason = (
                f"This chapter needs {name}. It is not in the cache, and the Hugging Face hub "
                f"cannot be reached ({download_obstacle(name)})."
            )
            if os.environ.get("CI"):
                pytest.fail(reason, pytrace=False)
            pytest.skip(reason)
    return bool(blocked)
