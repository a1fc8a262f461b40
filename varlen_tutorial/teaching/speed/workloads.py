"""The batches that are timed, and the five ways of running an RNN over one."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from varlen_tutorial.recurrent.arguments import checked_rnn_lengths
from varlen_tutorial.recurrent.fast import fast_rnn
from varlen_tutorial.recurrent.run import run_rnn
from varlen_tutorial.recurrent.states import directions
from varlen_tutorial.sequences.padding import fill_padding


def log_normal_lengths(rows: int, median: int, sigma: float, cap: int | None = None) -> Tensor:
    """Lengths with a long tail, as real ones have. They are the same every time."""
    drawn = median * np.random.default_rng(0).lognormal(0, sigma, rows)
    return torch.tensor(drawn).round().clamp(1, cap).long()


class Workload(NamedTuple):
    """A batch with log-normal lengths, and the size of the RNN that reads it."""

    rows: int
    median_length: int
    sigma: float
    cap: int
    input_size: int
    hidden_size: int

    def lengths(self) -> Tensor:
        """The same lengths every time."""
        return log_normal_lengths(self.rows, self.median_length, self.sigma, self.cap)

    def batch(self, device: torch.device, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Random data, padded with zeros, that wants its gradient; and its lengths."""
        lengths = self.lengths() if lengths is None else lengths
        data = torch.randn(len(lengths), int(lengths.max()), self.input_size)
        return fill_padding(data, lengths).to(device).requires_grad_(), lengths

    def rnn(self, cell: str, device: torch.device, **options: Any) -> nn.RNNBase:
        """An "RNN", "GRU" or "LSTM": by default, one layer with two directions."""
        options = {"batch_first": True, "bidirectional": True, **options}
        return getattr(nn, cell)(self.input_size, self.hidden_size, **options).to(device)


WORKLOADS = {
    "words": Workload(128, 7, 0.35, 30, 32, 64),
    "sentences": Workload(64, 18, 0.6, 100, 64, 128),
    "documents": Workload(32, 150, 0.7, 800, 64, 128),
    "bucketed": Workload(32, 100, 0.03, 800, 64, 128),
}


def contenders(rnn: nn.RNNBase, data: Tensor, lengths: Tensor) -> dict[str, Callable[[], None]]:
    """One step by each way: forwards, and also backwards if gradients are enabled.

    ``data`` is batch-first, whatever the layout of ``rnn``. "padded" ignores the lengths, and so is
    wrong. "dense" is a yardstick, on another batch: as many rows and tokens, but all of one length.
    "torch packed" is left out if a row is empty, since it would raise.
    """
    lengths = checked_rnn_lengths(rnn, data, lengths, None)
    mean_length = max(1, round(lengths.sum().item() / len(lengths)))
    dense = torch.randn(len(data), mean_length, data.shape[2]).to(data)

    def in_its_layout(batch: Tensor) -> Tensor:
        return batch if rnn.batch_first else batch.transpose(0, 1).contiguous()

    ways: dict[str, tuple[Callable[[Tensor], Any], Tensor]] = {
        "padded": (rnn, in_its_layout(data)),
        "torch packed": (lambda x: _torch_packed(rnn, x, lengths), data),
        "run_rnn": (lambda x: run_rnn(rnn, x, lengths), data),
        "fast_rnn": (lambda x: fast_rnn(rnn, x, lengths), data),
        "dense": (rnn, in_its_layout(dense)),
    }
    if not lengths.all():
        del ways["torch packed"]
    features = directions(rnn) * (rnn.proj_size or rnn.hidden_size)
    weights = [weight for weight in rnn.parameters() if weight.requires_grad]
    return {
        name: partial(
            _step, run, [x.detach().requires_grad_(), *weights], x.new_ones(*x.shape[:2], features)
        )
        for name, (run, x) in ways.items()
    }


def _torch_packed(rnn: nn.RNNBase, data: Tensor, lengths: Tensor) -> tuple[Tensor, Any]:
    packed = pack_padded_sequence(data, lengths, batch_first=True, enforce_sorted=False)
    output, state = rnn(packed)
    return pad_packed_sequence(output, batch_first=True, total_length=data.shape[1])[0], state


def _step(run: Callable[[Tensor], Any], inputs: list[Tensor], grad_output: Tensor) -> None:
    output, _ = run(inputs[0])
    if output.requires_grad:
        torch.autograd.grad(output, inputs, grad_output)
