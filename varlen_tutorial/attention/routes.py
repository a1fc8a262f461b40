"""Three ways to put rows through a transformers model, each with the result of the rows alone.

A route shares the rows among calls of the model. For the rows of one call, it gives their
``outputs``, or the ``logits`` that their targets need.
"""

import inspect
import warnings
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from varlen_tutorial.attention import models, sharing
from varlen_tutorial.attention.batch import NO_LABEL, Batch
from varlen_tutorial.attention.blocks import plan_blocks
from varlen_tutorial.attention.parts import dropout_is_active, foreign_hooks
from varlen_tutorial.attention.row_mask import RowMask
from varlen_tutorial.sequences.concatenating import steps
from varlen_tutorial.sequences.lengths import length_mask, longest, send

# Tokens in one call when there are no gradients. On a CPU, more would be no quicker.
CPU_TOKENS, OTHER_TOKENS = 2048, 16384
# The padding that costs about as much as one more call.
CPU_PADDING, OTHER_PADDING = 48, 2048


def choose_route(model: nn.Module, inner: Any, batch: Batch, per_token: Collection[Any]) -> "Route":
    reason = models.why_not_batched(model, inner, longest(batch.lengths), per_token)
    if reason is None:
        may_concatenate = models.may_concatenate(inner, longest(batch.lengths), per_token)
        return (EndToEnd if may_concatenate else InBuckets)(model, inner)
    if _is_distributed(model):
        raise ValueError(
            f"The rows cannot be batched, because {reason}. Nor can they run one at a time: "
            "DistributedDataParallel needs as many calls in every process. Call the model yourself."
        )
    models.check_rows_leave_it_unchanged(
        inner, min(filter(None, batch.lengths.tolist()), default=1)
    )
    warnings.warn(f"The rows run one at a time, because {reason}.", stacklevel=3)
    return OneAtATime(model, inner)


class Route:
    def __init__(self, model: nn.Module, inner: Any) -> None:
        self.model, self.inner, self.device = model, inner, inner.device
        self.budget: float = CPU_TOKENS if self.device.type == "cpu" else OTHER_TOKENS
        if torch.is_grad_enabled():  # all is kept for the backward pass, however it is cut
            self.budget = torch.inf

    def calls(self, batch: Batch) -> list[list[int]]:
        """The rows of each call. Those with no tokens are in none."""
        raise NotImplementedError

    def outputs(self, batch: Batch) -> list[Tensor]:
        """The model's first output for each row."""
        raise NotImplementedError

    def logits(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """``(K, vocabulary)`` logits, and for each token with a target, which of them are its."""
        raise NotImplementedError

    def _run(self, inputs: dict[str, Tensor], **options: Any) -> Tensor:
        inputs = {name: send(values, self.device) for name, values in inputs.items()}
        return _first(self.model(**inputs, **options))

    def _savings(self, **options: Any) -> dict[str, Any]:
        """Those of these options that the model takes. They only save work."""
        takes = inspect.signature(self.inner.forward).parameters
        return {name: x for name, x in {"use_cache": False, **options}.items() if name in takes}


class EndToEnd(Route):
    """One long row, whose mask keeps the rows apart. A beginning that rows share stands once."""

    def __init__(self, model: nn.Module, inner: Any) -> None:
        super().__init__(model, inner)
        (self.causal,) = models.causal_flags(inner)
        self.shares = self.causal and not dropout_is_active(model)

    def calls(self, batch: Batch) -> list[list[int]]:
        order = _shortest_first(batch)  # so that equal lengths form one block
        costs = batch.lengths[order]
        if self.shares:
            alike = sharing.in_dictionary_order(batch, order)
            [(_, _, part)] = batch.parts([alike])
            borrowed = sharing.borrowed_lengths(part)
            if borrowed.any():  # a borrowed token still takes some memory, for its key and value
                order, costs = alike, part.lengths - borrowed + borrowed // 16
        calls: list[list[int]] = [[]]
        tokens = 0
        for row, cost in zip(order, costs.tolist(), strict=True):
            if tokens >= self.budget:
                calls.append([])
                tokens = 0
            calls[-1].append(row)
            tokens += cost
        return calls

    def outputs(self, batch: Batch) -> list[Tensor]:
        inputs, options, places = self._prepare(batch)
        output = self._run(inputs, **options, **self._savings())[0]  # (own tokens, ...)
        if len(output) < len(places):
            output = output.index_select(0, send(places, output.device))
        return list(output.split_with_sizes(batch.lengths.tolist()))

    def logits(self, batch: Batch) -> tuple[Tensor, Tensor]:
        inputs, options, places = self._prepare(batch)
        keep, which = places[batch.targets != NO_LABEL].unique(return_inverse=True)
        options |= self._savings(logits_to_keep=send(keep, self.device))
        return self._run(inputs, **options)[0], which

    def _prepare(self, batch: Batch) -> tuple[dict[str, Tensor], dict[str, Any], Tensor]:
        """The inputs, the mask, and the place of each of the batch's tokens in the long row."""
        own, places, keys = batch, torch.arange(len(batch.positions), device="cpu"), None
        if self.shares and (borrowed := sharing.borrowed_lengths(batch)).any():
            is_own, places = sharing.places_of(batch.lengths, borrowed)
            own, keys = batch.select(is_own, batch.lengths - borrowed), send(places, self.device)
        inputs = {name: x[None] for name, x in own.inputs.items() if name != "attention_mask"}
        if len(batch.lengths) == 1:  # it needs no mask, and a lone token takes a path of its own
            return inputs, {}, places
        values = len(own.positions) * self.inner.config.hidden_size
        plan = plan_blocks(own.lengths, batch.lengths, self.causal, self.device, values)
        inputs["position_ids"] = own.positions[None]
        return inputs, {"attention_mask": RowMask.of(plan, keys)}, places


class InBuckets(Route):
    """Rows of similar length, padded on the right and masked."""

    def calls(self, batch: Batch) -> list[list[int]]:
        order, lengths = _shortest_first(batch), batch.lengths.tolist()
        if _is_distributed(self.model) and torch.is_grad_enabled():
            return [order]  # every process must make as many calls
        most_padding = CPU_PADDING if self.device.type == "cpu" else OTHER_PADDING
        calls: list[list[int]] = [[]]
        tokens = 0
        for row in order:
            places = len(calls[-1]) * lengths[row]
            if places - tokens > most_padding or places >= self.budget:
                calls.append([])
                tokens = 0
            calls[-1].append(row)
            tokens += lengths[row]
        return calls

    def outputs(self, batch: Batch) -> list[Tensor]:
        output = self._run(self._padded(batch), **self._savings())
        if output.ndim == 2:  # (rows, classes)
            return list(output)
        return [row[:length] for row, length in zip(output, batch.lengths.tolist(), strict=True)]

    def logits(self, batch: Batch) -> tuple[Tensor, Tensor]:
        wanted = batch.targets != NO_LABEL
        row, step = torch.repeat_interleave(batch.lengths)[wanted], steps(batch.lengths)[wanted]
        keep, column = step.unique(return_inverse=True)  # the steps at which any row has a target
        options = self._savings(logits_to_keep=send(keep, self.device))
        logits = self._run(self._padded(batch), **options)
        column = column if "logits_to_keep" in options else step
        return logits.flatten(0, 1), row * logits.shape[1] + column

    def _padded(self, batch: Batch) -> dict[str, Tensor]:
        is_real = length_mask(batch.lengths, device="cpu")
        fillers = {"input_ids": models.pad_id(self.inner) or 0}  # a decoder's head looks for it
        return {
            name: x.new_full(is_real.shape, fillers.get(name, 0)).masked_scatter_(is_real, x)
            for name, x in batch.inputs.items()
        } | {"attention_mask": is_real.long()}


class OneAtATime(Route):
    """Each row by itself, in the order given, which is what a hook expects."""

    def calls(self, batch: Batch) -> list[list[int]]:
        return batch.lengths.nonzero().tolist()

    def outputs(self, batch: Batch) -> list[Tensor]:
        return [self._alone(batch)]

    def logits(self, batch: Batch) -> tuple[Tensor, Tensor]:
        keep, length = (batch.targets != NO_LABEL).nonzero()[:, 0], len(batch.targets)
        options = {} if self._is_watched else {"logits_to_keep": send(keep, self.device)}
        logits = self._alone(batch, **options)
        if logits.ndim != 2 or len(logits) not in (length, len(keep)):
            raise ValueError(
                f"For a row of {length} tokens, the model's first output has shape "
                f"{tuple(logits.shape)}. The loss needs one row of logits for each token."
            )
        if len(logits) == length:  # keep never holds the last step, so the model ignored it
            logits = logits[send(keep, logits.device)]
        return logits, torch.arange(len(keep), device="cpu")

    @cached_property
    def _is_watched(self) -> bool:
        """A hook on the head expects every step."""
        return bool(foreign_hooks(self.model, ()))

    def _alone(self, batch: Batch, **options: Any) -> Tensor:
        inputs = {name: send(x[None], self.device) for name, x in batch.inputs.items()}
        ids = inputs.pop("input_ids")
        self._forget_long_rows(ids)
        if self.model is self.inner:
            output = self.model(input_ids=ids, **inputs, **self._savings(**options))
        else:  # a wrapper may have its own name for the ids
            output = self.model(ids, **inputs)
        self._forget_long_rows(ids)
        first = _first(output)
        if first is not output and first.ndim == 3 and first.shape[1] > ids.shape[1]:
            raise ValueError(
                f"The model gives {first.shape[1]} outputs for a row of {ids.shape[1]} tokens, as "
                "under prompt tuning, so they cannot be matched up. Call the model yourself."
            )
        return first.squeeze(0)

    @torch.no_grad()
    def _forget_long_rows(self, ids: Tensor) -> None:
        if models.would_remember(self.inner, ids.shape[1]):
            self.inner.base_model(input_ids=ids[:, :1])


def _first(output: Any) -> Tensor:
    if isinstance(output, Tensor):
        return output
    return next(iter(output.values() if isinstance(output, Mapping) else output))


def _shortest_first(batch: Batch) -> list[int]:
    lengths, order = batch.lengths.sort(stable=True)
    return order[lengths > 0].tolist()


def _is_distributed(model: nn.Module) -> bool:
    return any(isinstance(x, nn.parallel.DistributedDataParallel) for x in model.modules())
