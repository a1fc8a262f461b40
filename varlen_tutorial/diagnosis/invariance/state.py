"""Saving and restoring what a forward pass can change."""

import random
import sys
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import Any

import numpy as np
import torch
from torch import nn


class RandomState:
    """The present state of torch's, Python's and NumPy's generators."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.python = random.getstate()
        self.numpy: Any = np.random.get_state()
        self.cpu = torch.get_rng_state()
        if device.type != "cpu":
            self.accelerator = torch.get_device_module(device).get_rng_state(device)

    def restore(self) -> None:
        random.setstate(self.python)
        np.random.set_state(self.numpy)
        torch.set_rng_state(self.cpu)
        if self.device.type != "cpu":
            torch.get_device_module(self.device).set_rng_state(self.accelerator, self.device)

    def has_moved(self) -> bool:
        """Whether anything has drawn a random number since."""
        now = RandomState(self.device)
        return not (
            self.python == now.python
            and all(map(np.array_equal, self.numpy, now.numpy))
            and self.cpu.equal(now.cpu)
            and (self.device.type == "cpu" or self.accelerator.equal(now.accelerator))
        )


class Snapshot:
    """The modules' modes, attributes and buffers, and the random state."""

    def __init__(self, modules: Collection[nn.Module], device: torch.device) -> None:
        self.random = RandomState(device)
        self.saved = [
            (module, module.training, dict(vars(module)), dict(module._buffers.items()))
            for module in modules
        ]

    def restore(self, *, copy_buffers: bool = False) -> None:
        """Put everything back. A model that runs on copies cannot touch the saved buffers."""
        self.random.restore()
        for module, training, attributes, buffers in self.saved:
            vars(module).clear()
            vars(module).update(attributes)
            if module.training != training:  # a scripted module keeps its mode elsewhere
                module.training = training
            for name, buffer in buffers.items():
                copy = copy_buffers and buffer is not None
                module._buffers[name] = buffer.clone() if copy else buffer  # type: ignore[union-attr]


@contextmanager
def preserved(modules: Collection[nn.Module], device: torch.device) -> Iterator[None]:
    """Leave the modules and the random state exactly as they were, whatever happens inside."""
    snapshot = Snapshot(modules, device)
    # Few forward passes write to their weights, but Embedding(max_norm=...) does.
    weights = {
        parameter: parameter.detach().to("cpu", copy=True)
        for module in modules
        for parameter in module.parameters(recurse=False)
    }
    try:
        snapshot.restore(copy_buffers=True)
        yield
    finally:
        snapshot.restore()
        for parameter, saved in weights.items():
            if not parameter.detach().cpu().equal(saved):
                parameter.data.copy_(saved)


def uncompiled() -> AbstractContextManager[Any]:
    """Run compiled code eagerly: it cannot be watched, and every new shape would recompile it."""
    may_be_compiled = "torch._dynamo" in sys.modules  # importing it takes seconds
    return torch.compiler.set_stance("force_eager") if may_be_compiled else nullcontext()


@contextmanager
def without_tf32() -> Iterator[None]:
    """Make CUDA use all of float32. Its default for convolutions and RNNs keeps three digits."""
    cudnn: Any = torch.backends.cudnn
    mkldnn: Any = torch.backends.mkldnn
    backends = (torch.backends.cuda.matmul, mkldnn.matmul, cudnn.conv, cudnn.rnn)
    with ExitStack() as undo:
        for backend in backends:
            undo.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
        # torch has older switches too, and cudnn.flags() raises unless the two kinds agree.
        # Reading one raises if they disagree already.
        with suppress(RuntimeError):
            undo.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
            cudnn.allow_tf32 = False
        with suppress(RuntimeError):
            undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        for backend in backends:
            backend.fp32_precision = "ieee"
        yield
