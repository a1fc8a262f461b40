"""When a faster route would not be the same as calling the module.

The fastest routes read the module's weights and never call it. So they must stand aside for
anything that changes what a call does, or that wants to watch or transform the operations.
"""

from operator import attrgetter

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.modules import module as every_module

HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
# What the routes use of torch beyond its documented API. Any release may rename one of these.
PRIVATE_NAMES = (
    "_C._are_functorch_transforms_active",
    "_C._functorch.is_batchedtensor",
    "_C._functorch.is_legacy_batchedtensor",
    "ops.aten.sigmoid_backward",
    "ops.aten.tanh_backward",
    "ops.aten.threshold_backward",
    "rnn_tanh",
    "rnn_relu",
    "gru",
    "lstm",
    *(f"nn.modules.module._global{kind}" for kind in HOOKS),
)
_look_up_private_names = attrgetter(*PRIVATE_NAMES)


def obstacle(rnn: nn.RNNBase, inputs: list[Tensor]) -> str | None:
    """Say why only ``run_rnn`` will do for this module and these tensors, or return None."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return "the call is being compiled or traced"
    try:
        _look_up_private_names(torch)
        return _module_obstacle(rnn) or _tensor_obstacle([*inputs, *_weights(rnn)])
    except AttributeError as error:
        return f"this version of torch lacks a name that the routes need ({error})"


def _weights(rnn: nn.RNNBase) -> list[Tensor]:
    return [weight for group in rnn.all_weights for weight in group]


def _module_obstacle(rnn: nn.RNNBase) -> str | None:
    # A parametrization turns the module into a subclass. Pruning adds a hook.
    if type(rnn) not in (nn.RNN, nn.GRU, nn.LSTM) or any(map(callable, vars(rnn).values())):
        return "the module is a subclass, is parametrized, or has had a method replaced"
    if any(getattr(rnn, kind) or getattr(every_module, f"_global{kind}") for kind in HOOKS):
        return "the module has hooks, or is pruned"
    if rnn.proj_size:
        return "the module has a projection"
    return None


def _tensor_obstacle(tensors: list[Tensor]) -> str | None:
    if not all(tensor.is_cpu for tensor in tensors):
        return "the routes have only been measured on a CPU"
    if {tensor.dtype for tensor in tensors} not in ({torch.float32}, {torch.float64}):
        return "the dtype is neither float32 nor float64"
    if torch.is_autocast_enabled("cpu"):
        return "autocast is on"
    plain = all(type(tensor) in (Tensor, nn.Parameter) for tensor in tensors)
    if not plain or torch.overrides.has_torch_function(tensors):
        return "a tensor subclass or a torch function mode is in use"
    if torch._C._are_functorch_transforms_active():
        return "a torch.func transform is running"
    if any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors):
        return "forward-mode gradients are wanted"
    return None
