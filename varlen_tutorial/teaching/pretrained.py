"""What the chapters on pretrained models do first. It needs the ``transformers`` extra."""

from huggingface_hub.utils import logging as hub_logging
from transformers.utils import logging


def quiet_loading() -> None:
    """Hide the progress bars and notices of loading a model, which differ from run to run."""
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    hub_logging.set_verbosity_error()
