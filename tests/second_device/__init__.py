"""A simulated second device, "sim": real values, and CUDA's rules about mixing devices.

Its tensors lie in the CPU's memory, labelled with the device type that torch keeps for
extensions. Each operation checks its arguments' devices, takes the label off, runs on the CPU,
and puts the label back. `pytest --second-device` runs on it every chapter, and every test that
takes the `device` fixture. It changes torch for good, so it needs a process of its own.

It is not CUDA: it has no GPU rounding, TF32, autocast, streams, pinned memory or nested tensors,
and its messages are its own. It leans on torch's private names, so it is for the pinned version.
"""
