"""A callback that makes Lightning's resume exact. An entry point adds it to every ``Trainer``.

Lightning restores a loader's state itself, but not if ``estimated_stepping_batches`` has opened the
loader early. And where it restores none, it repeats some rows and loses others without a word.
The callback does nothing in a run that uses none of this package's loading.
"""

import sys
from collections.abc import Mapping
from typing import Any

from torch.utils.data import DataLoader, IterableDataset

from varlen_tutorial.loading.collate import Collate
from varlen_tutorial.loading.loader import BucketLoader
from varlen_tutorial.sequences.padding import pad, pad_left

KEY = "varlen_tutorial.BucketLoader"


class _ExactResume:
    """Lightning's hooks. ``callback`` gives them their base class."""

    def __init__(self) -> None:
        self._states: list[dict[str, Any]] = []

    def __reduce__(self) -> tuple[Any, ...]:  # spawned processes receive the Trainer by pickle
        return callback, ()

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        if loaders := _ours(trainer):
            checkpoint[KEY] = [loader.state_dict() for loader in loaders]

    def on_load_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        self._states = checkpoint.get(KEY, [])

    def on_train_start(self, trainer: Any, module: Any) -> None:
        for loader, state in zip(_ours(trainer), self._states, strict=False):
            if state["done"]:  # between epochs, the data and the processes are free to change
                loader.load_state_dict(state)
        self._states = []
        self._stateless = [loader for loader in _ours(trainer) if not loader._resuming]
        self._has_stream = any(map(_is_our_stream, _leaves(trainer.train_dataloader)))
        self._is_first_batch = True

    def on_train_batch_start(self, trainer: Any, module: Any, batch: Any, batch_idx: int) -> None:
        is_resuming, self._is_first_batch = self._is_first_batch and batch_idx > 0, False
        epoch = trainer.current_epoch
        if is_resuming and self._stateless:
            raise RuntimeError(
                "The checkpoint is from the middle of an epoch, and holds no BucketLoader's state, "
                f"so rows would be repeated and lost. Call loader.set_epoch({epoch}, "
                f"skip={batch_idx}) where you build the loader, and resume again."
            )
        if is_resuming and self._has_stream:
            raise RuntimeError(
                "The checkpoint is from the middle of an epoch, and Lightning cannot find that "
                "place in a stream. Pass reload_dataloaders_every_n_epochs=1, and make "
                f"train_dataloader return islice(loader, {batch_idx}, None) if self.current_epoch "
                f"== {epoch} else loader. Or resume from a checkpoint made between epochs."
            )

    def on_train_batch_end(
        self, trainer: Any, module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        # Under limit_train_batches, or beside a longer loader, the epoch ends before the pass does.
        if batch_idx + 1 >= trainer.num_training_batches:
            for loader in _ours(trainer):
                loader.set_epoch(trainer.current_epoch + 1)


def callback() -> Any:
    """What the entry point gives to whichever of Lightning's two packages is asking."""
    names = [name for name in ("lightning.pytorch", "pytorch_lightning") if name in sys.modules]
    bases = [sys.modules[name].Callback for name in names]
    return type("BucketLoaderResume", (_ExactResume, *bases), {})()


def _ours(trainer: Any) -> list[BucketLoader]:
    return [x for x in _leaves(trainer.train_dataloader) if isinstance(x, BucketLoader)]


def _leaves(loaders: Any) -> list[Any]:
    """The loaders in a dict or a list of them."""
    if isinstance(loaders, Mapping):
        loaders = list(loaders.values())
    if isinstance(loaders, list | tuple):
        return [leaf for loader in loaders for leaf in _leaves(loader)]
    return [loaders]


def _is_our_stream(loader: Any) -> bool:
    """Whether it takes a stream's batches, and pads them with our helpers.

    A state of its own is no help: Lightning reads a stream one batch ahead, and that one is lost.
    """
    return (
        isinstance(loader, DataLoader)
        and isinstance(loader.dataset, IterableDataset)
        and loader.batch_size is None
        and (isinstance(loader.collate_fn, Collate) or loader.collate_fn in (pad, pad_left))
    )
