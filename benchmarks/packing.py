"""``pad``, and ``pack`` then ``unpack``, against torch's own and torchrua's, with backward."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from importlib.util import find_spec
from multiprocessing import get_context
from statistics import median

import torch
from torch import Tensor
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from benchmarks.settings import Settings
from varlen_tutorial import pack, pad, unpack, unpad
from varlen_tutorial.teaching.speed.results import Cases
from varlen_tutorial.teaching.speed.timing import seconds, settle_allocator
from varlen_tutorial.teaching.speed.workloads import Workload

BATCH = Workload(rows=64, median_length=100, sigma=0.6, cap=800, input_size=64, hidden_size=0)
TASKS = ("pad", "pack, unpack")
ROUNDS = 15


def against_rivals(settings: Settings) -> Cases:
    # Importing torchrua patches torch's tensors, so it gets a process of its own.
    with ProcessPoolExecutor(1, get_context("spawn")) as elsewhere:
        timers: dict[str, Callable[[str], float]] = {
            library: partial(_warm_seconds, settings, library) for library in ("torch", "ours")
        }
        if find_spec("torchrua"):
            torchrua = partial(_warm_seconds, settings, "torchrua")
            timers["torchrua"] = lambda task: elsewhere.submit(torchrua, task).result()
        cases: Cases = {task: {library: [] for library in timers} for task in TASKS}
        for task in TASKS:
            for _ in range(1 if settings.tiny else ROUNDS):
                for library, timer in timers.items():
                    cases[task][library].append(timer(task))
    return cases


def _warm_seconds(settings: Settings, library: str, task: str) -> float:
    """The middle of three calls: the first pays for taking over from another process."""
    step = _checked_step(settings, library, task)
    return median(seconds(step, settings.device) for _ in range(3))


@cache
def _checked_step(settings: Settings, library: str, task: str) -> Callable[[], object]:
    settle_allocator()
    data, lengths = settings.sized(BATCH).batch(settings.device)
    rows = [row.clone().requires_grad_() for row in unpad(data.detach(), lengths)]
    pad_rows, round_trip = LIBRARIES[library]
    forward = partial(pad_rows, rows) if task == "pad" else partial(round_trip, data, lengths)
    torch.testing.assert_close(forward(), data, rtol=0, atol=0)
    inputs, grad_output = rows if task == "pad" else [data], torch.ones_like(data)
    return lambda: torch.autograd.grad(forward(), inputs, grad_output)


def _torch_round_trip(data: Tensor, lengths: Tensor) -> Tensor:
    packed = pack_padded_sequence(data, lengths, batch_first=True, enforce_sorted=False)
    return pad_packed_sequence(packed, batch_first=True)[0]


def _torchrua_pad(rows: list[Tensor]) -> Tensor:
    import torchrua

    return torchrua.L.new(rows).data


def _torchrua_round_trip(data: Tensor, lengths: Tensor) -> Tensor:
    import torchrua

    return torchrua.L(data, lengths.to(data.device)).pack().left().data


LIBRARIES: dict[str, tuple[Callable[..., Tensor], Callable[..., Tensor]]] = {
    "torch": (partial(pad_sequence, batch_first=True), _torch_round_trip),
    "ours": (lambda rows: pad(rows).data, lambda data, lengths: unpack(pack(data, lengths)).data),
    "torchrua": (_torchrua_pad, _torchrua_round_trip),
}
