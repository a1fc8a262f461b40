"""Calling the model, from the same state every time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn

from varlen_tutorial.diagnosis.invariance.lookups import Lookups
from varlen_tutorial.diagnosis.invariance.outputs import flatten
from varlen_tutorial.diagnosis.invariance.rounding import CoarsestDtype, Jitter
from varlen_tutorial.diagnosis.invariance.state import Snapshot
from varlen_tutorial.diagnosis.invariance.trials import Trial, arguments_of


class Runner:
    """Runs trials. Only use it inside ``preserved``, since it changes the modules' modes."""

    def __init__(
        self,
        model: Callable[..., Any],
        modules: dict[nn.Module, str],
        padding_values: Sequence[float],
        device: torch.device,
    ) -> None:
        self.model, self.modules, self.padding_values = model, modules, padding_values
        self.device = device
        self.epsilon = 0.0
        """The rounding error of the coarsest dtype that the model computes in."""
        self.start = Snapshot(modules, device)
        self.mode: tuple[bool, frozenset[nn.Module]] | None = None

    def _set_mode(self, training: bool, silenced: frozenset[nn.Module]) -> None:
        self.mode = training, silenced
        self.start.restore()
        children = {child for module in self.modules for child in module.children()}
        for module in self.modules:
            if module not in children:
                module.train(training)  # the model's own train() may keep a part frozen
        for module in silenced:
            module.training = False
        self.start = Snapshot(self.modules, self.device)

    def __call__(self, trial: Trial, *, with_grad: bool = False) -> Any:
        if self.mode != (trial.training, trial.silenced):
            self._set_mode(trial.training, trial.silenced)
        self.start.restore(copy_buffers=True)
        arguments = arguments_of(trial, self.padding_values)
        with torch.set_grad_enabled(with_grad), ExitStack() as stack:
            if self.device.type != "cpu":
                stack.enter_context(Lookups())
            for module, hook in trial.hooks:
                stack.enter_context(module.register_forward_hook(hook))
            if trial.jitter:
                jitter = Jitter(trial.jitter, self.epsilon, self.padding_values)
                arguments = [jitter(argument) for argument in arguments]
                for module in self.modules:
                    if isinstance(module, nn.Embedding):
                        stack.enter_context(module.register_forward_hook(jitter.hook))
            if with_grad:  # clones, because a leaf of the graph may not be overwritten
                arguments = [x.requires_grad_(x.is_floating_point()).clone() for x in arguments]
            if trial.twice:
                self.model(*arguments_of(trial, self.padding_values))
            try:
                return self.model(*arguments)
            except Exception as error:
                shown = ", ".join(f"<{x.dtype} {tuple(x.shape)} on {x.device}>" for x in arguments)
                error.add_note(
                    "check_batch_invariance passes padded, batch-first data and then its lengths, "
                    f"for each input. This call was model({shown}). To pass something else, give "
                    "it a function: lambda data, lengths: model(...). It also adds and removes "
                    "rows, so the model must take its batch size from the data."
                )
                raise

    def measure_precision(self, trial: Trial) -> None:
        """Set ``epsilon``. A float32 result may have been bfloat16 on the way, under autocast."""
        with CoarsestDtype() as coarsest:
            output = self(trial)
        for values in flatten(output).values():  # scripted code and NumPy cannot be watched
            coarsest.see(values)
        self.epsilon = coarsest.epsilon

    @contextmanager
    def watching(self, before: Callable[..., None], after: Callable[..., None]) -> Iterator[None]:
        """Call ``before(module, args, kwargs)`` and ``after(module, args, output)`` on each."""
        with ExitStack() as stack:
            for module in self.modules:
                if not isinstance(module, torch.jit.ScriptModule):  # these refuse hooks
                    stack.enter_context(module.register_forward_pre_hook(before, with_kwargs=True))
                    stack.enter_context(module.register_forward_hook(after))
            yield
