"""Where the benchmarks run, and at what size."""

import os
import platform
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import torch

from varlen_tutorial.teaching.speed.timing import Samples, race
from varlen_tutorial.teaching.speed.workloads import Workload


class Settings(NamedTuple):
    device: torch.device
    tiny: bool

    def sized(self, workload: Workload) -> Workload:
        if not self.tiny:
            return workload
        return workload._replace(rows=min(workload.rows, 3), cap=6, input_size=2, hidden_size=4)

    def shortened(self, lengths: torch.Tensor) -> torch.Tensor:
        return lengths[:3] % 4 + 3 if self.tiny else lengths

    def race(
        self,
        contenders: Mapping[str, Callable[[], object]],
        rounds: int = 9,
        *,
        seconds: float = 0.5,
        warm_up: bool = True,
    ) -> Samples:
        """At least so many rounds and seconds. A check of the results may have been the warm-up."""
        if self.tiny:
            return race(contenders, self.device, rounds=1)
        return race(
            contenders, self.device, rounds=rounds, at_least_seconds=seconds, warm_up=warm_up
        )

    def machine(self) -> str:
        gpu = f"{torch.cuda.get_device_name(self.device)}, " if self.device.type == "cuda" else ""
        return (
            f"device {self.device}: {gpu}{_processor()} ({torch.backends.cpu.get_cpu_capability()})"
            f", {torch.get_num_threads()} threads on {os.cpu_count()} cores, {platform.system()}, "
            f"Python {platform.python_version()}, torch {torch.__version__}"
        )


def _processor() -> str:
    # On Linux, platform.processor() gives only the architecture.
    text = Path("/proc/cpuinfo").read_text() if platform.system() == "Linux" else ""
    name = re.search(r"model name\s*: (.+)", text)
    return name[1] if name else platform.processor()
