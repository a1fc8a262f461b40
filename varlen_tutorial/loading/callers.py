"""Which training framework, if any, is calling.

accelerate, transformers' ``Trainer`` and Lightning take over a loader without a word to its
sampler or its ``collate_fn``. The call stack is the only place where those can learn of it.
Nothing here imports a framework or changes one, and the tests run the real ones.
"""

import sys
from types import FrameType
from typing import Any

from torch.utils.data import DataLoader

_FRAMEWORKS = (
    "accelerate.data_loader.",
    "transformers.trainer.",
    "lightning.",
    "lightning_fabric.",
    "pytorch_lightning.",
)


class Callers:
    """The calls that led to the function which makes this object."""

    def __init__(self) -> None:
        frame = sys._getframe(1).f_back
        self.nearest = _full_name(frame) if frame else ""
        self.directly_a_framework = self.nearest.startswith(_FRAMEWORKS)
        self._frames: dict[str, FrameType] = {}  # the frameworks' own, innermost first
        while frame is not None:
            if _full_name(frame).startswith(_FRAMEWORKS):
                self._frames.setdefault(frame.f_code.co_qualname, frame)
            frame = frame.f_back
        self.any_framework = bool(self._frames)

    def find(self, *methods: str) -> Any:
        """The framework's object that is running one of these methods, or None."""
        for name, frame in self._frames.items():
            if name.startswith(methods):
                return frame.f_locals.get("self")
        return None

    @property
    def dealing_to(self) -> int:
        """Among how many processes accelerate deals out the batches that it is asking for."""
        shard = self.find("BatchSamplerShard.")
        return 1 if shard is None else shard.num_processes

    @property
    def fetching_trainer(self) -> Any:
        """The transformers ``Trainer`` that is fetching a batch, or None."""
        return self.find("Trainer.get_batch_samples", "Trainer.evaluation_loop")

    def lightning_loop(self, method: str, sampler: object) -> Any:
        """Lightning's training loop, if it runs ``method`` for a plain loader of ``sampler``.

        Any other kind of loader may have its own way to resume.
        """
        loop = self.find(f"_FitLoop.{method}")
        loader: Any = loop and loop.trainer.train_dataloader
        return loop if type(loader) is DataLoader and loader.batch_sampler is sampler else None


def lightning_position(loop: Any) -> tuple[int, int]:
    """The epoch of Lightning's next batch, and how many of that epoch's batches are done."""
    epochs, batches = loop.epoch_progress.current, loop.epoch_loop.batch_progress
    if epochs.started <= epochs.processed:
        return epochs.processed, 0
    if batches.is_last_batch:
        return epochs.processed + 1, 0
    return epochs.processed, batches.current.processed


def _full_name(frame: FrameType) -> str:
    """Such as ``transformers.trainer.Trainer.train``."""
    return f"{frame.f_globals.get('__name__')}.{frame.f_code.co_qualname}"
