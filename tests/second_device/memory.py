"""Giving the same memory another device's label."""

import torch
from torch import Tensor

CPU = torch.device("cpu")
CPU_KERNEL = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
SIM = torch.device("privateuseone", 0)  # called "sim" once the backend is installed
clone_cpu_storage = torch.UntypedStorage.clone


def on_sim(value):
    return isinstance(value, Tensor) and value.device.type == "sim"


def alias(storage, device):
    other = torch._C._construct_storage_from_data_pointer(
        storage.data_ptr(), device, storage.nbytes()
    )
    other.owner = storage  # keeps the memory alive
    return other


def relabel(tensor, device, into=None):
    """The same memory, as a tensor on ``device``."""
    if into is None and device == CPU:
        into = torch.empty(0, dtype=tensor.dtype, device=CPU)
    elif into is None:
        into = torch._C._acc.create_empty_tensor((0,), tensor.dtype)
    storage = alias(tensor.untyped_storage(), device)
    layout = tensor.storage_offset(), tensor.shape, tensor.stride()
    torch.ops.aten.set_.source_Storage_storage_offset.redispatch(CPU_KERNEL, into, storage, *layout)
    return into


def unlabel(value):
    if isinstance(value, torch.device) and value.type == "sim":
        return CPU
    return relabel(value, CPU) if on_sim(value) else value


def resize(tensor, size, memory_format=None):
    return relabel(unlabel(tensor).clone().resize_(size), SIM, into=tensor)


def clone_storage(storage):
    """``deepcopy`` would ask the device for an allocator, and it has none."""
    if storage.device.type != "sim":
        return clone_cpu_storage(storage)
    return alias(clone_cpu_storage(alias(storage, CPU)), SIM)
