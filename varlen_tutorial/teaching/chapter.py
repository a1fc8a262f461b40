"""What every chapter does first, so that it prints the same on every machine."""

import os

import matplotlib as mpl
import torch
from matplotlib.rcsetup import cycler

from varlen_tutorial.teaching.palette import INK, LINE_COLOURS


def choose_device() -> torch.device:
    """The device that ``VARLEN_DEVICE`` names, or else CUDA if there is one, or else the CPU."""
    name = os.environ.get("VARLEN_DEVICE", "").strip().lower()
    if not name:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        raise ValueError(f"VARLEN_DEVICE is {name!r}. Use cpu, cuda or cuda:1.") from None
    if device.type == "cuda" and not torch.cuda.is_available():
        raise ValueError(f"VARLEN_DEVICE is {name!r}, but this torch finds no CUDA device.")
    return device


def start_chapter() -> torch.device:
    """Seed torch, set its threads and the style of the figures, and return the device to run on."""
    torch.manual_seed(0)
    if not os.environ.get("OMP_NUM_THREADS"):
        # Threads wait for each other after every operation. The chapters' operations are small,
        # so one thread that loses its core to another program stalls thousands of them.
        torch.set_num_threads(1)
    # TF32 rounds to about three digits, which would look like a leak in the comparisons.
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    mpl.rcParams.update(
        {
            "figure.figsize": (6.0, 3.0),
            "figure.constrained_layout.use": True,
            "font.size": 11,
            "text.color": INK,
            "axes.titlesize": 11,
            "axes.titlelocation": "left",
            "axes.titleweight": "bold",
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.prop_cycle": cycler(color=LINE_COLOURS),
            "legend.frameon": False,
            "hatch.linewidth": 0.7,
        }
    )
    return choose_device()
