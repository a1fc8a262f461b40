"""Telling torch about the second device, and giving it a kernel for every operation."""

from contextlib import nullcontext
from functools import partial

import torch
from torch.utils import backend_registration

from tests.second_device.memory import CPU_KERNEL, clone_storage, resize
from tests.second_device.operations import (
    generator,
    run_backward,
    run_like_cudnn,
    run_on_copies,
    run_on_cpu,
)

aten = torch.ops.aten
library = torch.library.Library("aten", "IMPL")  # its kernels last as long as it does
fallbacks = torch.library.Library("_", "IMPL")
# These have no CPU kernel of their own, and would look for one that the device lacks.
ALSO_ON_CPU = ("copy_", "convolution", "convolution_backward")


class Backend(backend_registration._DummyBackendModule):
    """What ``torch.sim`` offers, as ``torch.cuda`` does."""

    _initialized = True  # or checkpointing does not replay the device's random numbers

    def device(self, index):
        return nullcontext()

    def manual_seed_all(self, seed):
        generator.manual_seed(seed + 1)  # a GPU draws other numbers from the same seed

    def get_rng_state(self, device=None):
        return generator.get_state()

    def set_rng_state(self, state, device=None):
        generator.set_state(state)

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]

    def synchronize(self, device=None):
        pass


def operations_that_need_a_kernel():
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    for full_name in torch._C._dispatch_get_all_op_names():
        namespace, _, name = full_name.partition("::")
        packet, _, overload = name.partition(".")
        if namespace != "aten" or has_kernel(full_name, "CompositeImplicitAutograd"):
            continue
        if has_kernel(full_name, "CPU") or packet in ALSO_ON_CPU:
            yield getattr(getattr(aten, packet), overload or "default")


def kernel_for(op):
    if op is aten._nested_tensor_from_mask_left_aligned.default:
        return lambda *args: False  # keeps encoders off nested tensors
    if op is aten.resize_.default:
        return resize
    if op is aten.histc.default:  # CUDA's takes integers, and mixtures of experts rely on that
        return lambda values, *args: run_on_cpu(op, values.double(), *args).to(values.dtype)
    if op.is_view or op.overloadpacket is aten.set_:  # these touch no values
        return partial(op.redispatch, CPU_KERNEL)
    return partial(run_on_cpu, op)


def install():
    backend_registration._setup_privateuseone_for_python_backend("sim", Backend())
    torch.autograd.set_multithreading_enabled(False)
    torch.accelerator.synchronize = lambda device=None: None
    torch.accelerator.is_available = lambda: False  # or optimisers and loaders ask it for streams
    torch.autograd._engine_run_backward = partial(run_backward, torch.autograd._engine_run_backward)
    torch.UntypedStorage.clone = clone_storage
    fallbacks.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    for op in operations_that_need_a_kernel():
        library.impl(op, kernel_for(op), "PrivateUse1")
    for layer in (aten.lstm, aten.gru, aten.rnn_tanh, aten.rnn_relu):
        for op in (layer.input, layer.data):
            for key in ("AutogradPrivateUse1", "PrivateUse1"):
                library.impl(op, partial(run_like_cudnn, op), key)
    for op in (aten.lstm_cell.default, aten.gru_cell.default):
        library.impl(op, partial(run_on_copies, op), "AutogradPrivateUse1")
