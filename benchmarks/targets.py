"""The speed and memory targets, each judged against a section of the results."""

from collections.abc import Callable
from statistics import geometric_mean, median
from typing import Literal, NamedTuple

from varlen_tutorial.teaching.speed.results import Cases, ratio, ratios


class Target(NamedTuple):
    """``measure(cases)`` must be at least, or at most, ``limit``."""

    section: str
    what: str
    bound: Literal["at least", "at most"]
    limit: float
    measure: Callable[[Cases], float]
    unit: str = "×"

    def judge(self, cases: Cases) -> list[str]:
        """A row of the table: what is measured, the target, the measurement and the verdict."""
        wanted = f"{self.bound} {self.limit:g}{self.unit}"
        try:
            value = self.measure(cases)
        except KeyError:  # torchrua was not installed
            return [self.what, wanted, "not measured", "unknown"]
        met = value >= self.limit if self.bound == "at least" else value <= self.limit
        return [self.what, wanted, f"{value:.2f}{self.unit}", "met" if met else "**missed**"]


def _overall(
    summary: Callable[[list[float]], float], first: str, second: str
) -> Callable[[Cases], float]:
    return lambda cases: summary(ratios(cases, first, second))


def _gain(case: str, rival: str) -> Callable[[Cases], float]:
    return lambda cases: ratio(cases[case], rival, "ours").median


def _time(case: str) -> Callable[[Cases], float]:
    return lambda cases: median(cases[case]["time"])


def _ragged_memory(cases: Cases) -> float:
    ragged = {name: samples for name, samples in cases.items() if "bucketed" not in name}
    return max(ratios(ragged, "fast_rnn", "padded"))


def _growth(cases: Cases) -> float:
    ours = {name: samples for name, samples in cases.items() if "fast_rnn" in name}
    return max(ratios(ours, "×10", "×1"))


# fmt: off
TARGETS = [
    Target("rnn", "`fast_rnn`'s gain on torch's packed route, geometric mean",
           "at least", 3, _overall(geometric_mean, "torch packed", "fast_rnn")),
    Target("rnn", "The same gain, in the worst case",
           "at least", 1.5, _overall(min, "torch packed", "fast_rnn")),
    Target("rnn", "`fast_rnn`'s time over the dense batch's, geometric mean",
           "at most", 1.3, _overall(geometric_mean, "fast_rnn", "dense")),
    Target("shapes", "`fast_rnn`'s time over `run_rnn`'s, on the worst other shape",
           "at most", 1.1, _overall(max, "fast_rnn", "run_rnn")),
    Target("memory", "`fast_rnn`'s peak memory over the padded run's, in the worst ragged case",
           "at most", 1, _ragged_memory),
    Target("scaling", "`fast_rnn`'s time for ten times the length, with the worst cell",
           "at most", 12, _growth),
    Target("packing", "`pad`'s gain on torch",
           "at least", 2, _gain("pad", "torch")),
    Target("packing", "`pack` and `unpack`'s gain on torch",
           "at least", 5, _gain("pack, unpack", "torch")),
    Target("packing", "`pad`'s gain on torchrua",
           "at least", 1, _gain("pad", "torchrua")),
    Target("packing", "`pack` and `unpack`'s gain on torchrua",
           "at least", 1, _gain("pack, unpack", "torchrua")),
    Target("helpers", "`BucketBatchSampler`, a million rows by `batch_size`",
           "at most", 3, _time("sampler, batch_size"), " s"),
    Target("helpers", "`BucketBatchSampler`, a million rows by `max_tokens`",
           "at most", 3, _time("sampler, max_tokens"), " s"),
    Target("helpers", "`check_batch_invariance`, a small sound model",
           "at most", 1, _time("checker, sound model"), " s"),
    Target("helpers", "`check_batch_invariance`, a small leaky model",
           "at most", 1, _time("checker, leaky model"), " s"),
    Target("helpers", "`explain`, a traceback of 1 MB",
           "at most", 0.5, _time("explain"), " s"),
]
# fmt: on
