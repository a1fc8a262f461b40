"""Calling the model, from the same state every time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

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
            for module, hook in trial.hooks:
                stack.enter_context(module.register_forward_hook(hook))
            if trial.jitter:
                jitter = _Jitter(trial.jitter, self.epsilon)
                arguments = [jitter(argument) for argument in arguments]
                for module in self.modules:
                    if isinstance(module, nn.Embedding):
                        stack.enter_context(module.register_forward_hook(jitter.hook))
            if trial.twice:
                self.model(*arguments_of(trial, self.padding_values))
            try:
                return self.model(*arguments)
            except Exception as error:
                shown = ", ".join(f"<{x.dtype} {tuple(x.shape)} on {x.device}>" for x in arguments)
                error.add_note(
                    "check_batch_invariance passes padded, batch-first data and then its lengths, "
                    f"for each input. This call was model({shown}). To pass something else, give "
                    "it a function: lambda data, lengths: model(...)."
                )
                raise

    def measure_precision(self, trial: Trial) -> None:
        """Set ``epsilon``. A float32 result may have been bfloat16 on the way, under autocast."""
        with _Coarsest() as coarsest:
            self(trial)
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


class _Jitter:
    """Moves every fraction by a few rounding errors. Whole numbers may be flags, so they stay."""

    def __init__(self, seed: int, epsilon: float) -> None:
        self.generator = torch.Generator().manual_seed(seed)
        self.size = epsilon * (4 if epsilon < 1e-4 else 1)  # half precision has no digit to spare

    def __call__(self, values: Tensor) -> Tensor:
        if not values.is_floating_point():
            return values
        noise = torch.rand(values.shape, generator=self.generator, device="cpu") * 2 - 1
        moved = values + values * (noise * self.size).to(values)
        return torch.where(values == values.round(), values, moved)

    def hook(self, module: nn.Module, args: Any, output: Any) -> Any:
        return self(output) if isinstance(output, Tensor) else output


class _Coarsest(TorchFunctionMode):
    """Watches every torch call for the coarsest dtype that has to round."""

    epsilon = torch.finfo(torch.float64).eps

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        values = result[0] if isinstance(result, tuple) and result else result
        if isinstance(values, Tensor) and (values.is_floating_point() or values.is_complex()):
            epsilon = torch.finfo(values.dtype).eps
            if epsilon > self.epsilon and not _is_whole(values):  # mask.float() loses nothing
                self.epsilon = epsilon
        return result


def _is_whole(values: Tensor) -> bool:
    plain = values.layout == torch.strided and not (values.is_nested or values.is_complex())
    return plain and bool(((values == values.round()) & (values.abs() < 256)).all())
