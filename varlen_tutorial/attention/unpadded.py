"""Running a transformers model on rows with no padding, each as if it were alone."""

import inspect
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, Literal

import torch
from torch import Tensor, nn

from varlen_tutorial.attention.models import causal_flags, obstacle, positions_for, transformer_in
from varlen_tutorial.attention.row_mask import RowMask
from varlen_tutorial.attention.token_ids import (
    NO_LABEL,
    checked_rows,
    next_tokens,
    without_idle_ends,
)
from varlen_tutorial.sequences.concatenating import Concatenated, concatenate
from varlen_tutorial.sequences.lengths import longest

# Tokens in one call when there are no gradients. On a CPU, more would be no quicker.
CPU_TOKENS, OTHER_TOKENS = 2048, 16384


def run_unpadded(
    model: nn.Module, rows: Iterable[Any], *, per_token: Collection[type] = ()
) -> list[Tensor]:
    """Run a transformers model on rows of token ids, each as if alone, and compute no padding.

    These families take the rows concatenated: BERT, CamemBERT, DistilBERT, ELECTRA, RoBERTa,
    XLM-RoBERTa, Gemma, Gemma 3, GPT-2, GPT-NeoX, Granite, Llama, Mistral, Mixtral, OLMo 2, Phi-3,
    Qwen2, Qwen3, Qwen3-MoE and SmolLM3. Any other model, or one whose settings would make that
    inexact, runs one row at a time, with a warning that says why. The model is never changed.

    Args:
        model: A transformers model, which may be wrapped. A hook that you put on it sees
            concatenated rows, so it must treat each token by itself.
        rows: Lists, arrays or tensors of token ids, with no padding. They are moved to the model's
            device. BERT's token types are all 0, as for single texts.
        per_token: Classes of further modules in the model, such as LoRA layers, for which you vouch
            that they treat each token by itself.

    Returns:
        A list with the model's first output for each row. That is hidden states or logits,
        ``(length, ...)``. A head that pools gives ``(classes,)``.

    Example:
        >>> from transformers import BertConfig, BertModel
        >>> model = BertModel(BertConfig(vocab_size=9, hidden_size=12, num_hidden_layers=1)).eval()
        >>> [tuple(output.shape) for output in run_unpadded(model, [[4, 0, 6], [7]])]
        [(3, 12), (1, 12)]
    """
    inner = _checked_model(model)
    batch = checked_rows(rows, inner).to(inner.device)
    rows, lengths = batch.split(batch.data), batch.lengths.tolist()
    if not rows:
        return []
    if not any(lengths):  # one token shows what shape the outputs have
        return [_no_tokens(_alone(model, inner, batch.data.new_zeros(1)), 0)] * len(rows)

    outputs: dict[int, Tensor] = {}
    order = _filled_by_length(batch)
    if _may_concatenate(model, batch, per_token):
        for indices in _calls(order, lengths, inner.device):
            part = concatenate([rows[index] for index in indices])
            outputs.update(zip(indices, part.split(_together(model, inner, part)), strict=True))
    else:
        outputs = {index: _alone(model, inner, rows[index]) for index in order}
    return [outputs[i] if n else _no_tokens(outputs[order[0]], i) for i, n in enumerate(lengths)]


def unpadded_loss(
    model: nn.Module,
    rows: Iterable[Any],
    labels: Iterable[Any] | None = None,
    *,
    reduction: Literal["mean", "sum"] = "mean",
    per_token: Collection[type] = (),
) -> Tensor:
    """A causal language model's next-token loss, with no padding, and logits at the labels only.

    It concatenates the rows where :func:`run_unpadded` would, and then skips the tokens after a
    row's last label. Nothing predicts a row's first label, so that is never counted.

    Args:
        model: A causal language model from transformers.
        rows: Rows of token ids, with no padding.
        labels: Rows like ``rows``, unshifted, with -100 where there is no label. By default, the
            rows themselves.
        reduction: The "mean" over all labelled tokens, or their "sum". With no labels, both are 0.
            To accumulate gradients, divide each sum by the labels of the whole step.
        per_token: As in :func:`run_unpadded`.

    Example:
        >>> from transformers import GPT2Config, GPT2LMHeadModel
        >>> model = GPT2LMHeadModel(GPT2Config(n_embd=12, n_layer=1))
        >>> unpadded_loss(model, [[4, 0, 6], [7, 5]], [[-100, -100, 6], [-100, 5]]).backward()
    """
    if reduction not in ("mean", "sum"):
        raise ValueError(f"reduction must be 'mean' or 'sum', not {reduction!r}.")
    inner = _checked_model(model)
    # In a model of several parts, the layers that look ahead may be those for images.
    looks_ahead = causal_flags(inner) == {False} and not inner.config.sub_configs
    looks_ahead |= not getattr(inner.config, "is_causal", True)
    if not inner.can_generate() or looks_ahead:
        raise TypeError(
            f"model must be a causal language model, but this {type(inner).__name__} "
            + ("attends to later tokens." if looks_ahead else "has no head for the next token.")
            + " Load one with AutoModelForCausalLM, or put your own loss on run_unpadded."
        )
    batch = checked_rows(rows, inner)
    targets = next_tokens(batch, labels, inner)
    together = _may_concatenate(model, batch, per_token)
    if together:
        batch, targets = without_idle_ends(batch, targets)
    if not len(batch.data):  # a token with no label gives a loss of 0 that has its gradients
        batch, targets = concatenate([[0]]), concatenate([[NO_LABEL]])
    rows, target_rows = batch.split(batch.data), targets.split(targets.data)

    order = _filled_by_length(batch)
    calls = _calls(order, batch.lengths.tolist(), inner.device) if together else zip(order)
    losses = []
    for indices in calls:
        part = concatenate([rows[index] for index in indices]).to(inner.device)
        target = torch.cat([target_rows[index] for index in indices])
        keep = (target != NO_LABEL).nonzero().squeeze(1)
        target, keep = target[keep].to(inner.device), keep.to(inner.device)
        if together:
            logits = _together(model, inner, part, logits_to_keep=keep)
        else:
            logits = _alone_at(model, inner, part.data, keep)
        logits = logits.to(torch.promote_types(logits.dtype, torch.float32))  # (labels, vocabulary)
        losses.append(
            nn.functional.cross_entropy(logits, target.to(logits.device), reduction="sum")
        )
    total = torch.stack(losses).sum()
    return total if reduction == "sum" else total / max(int((targets.data != NO_LABEL).sum()), 1)


def _checked_model(model: nn.Module) -> Any:
    inner = transformer_in(model)
    if torch.jit.is_tracing():
        raise RuntimeError("A trace would freeze the lengths. Trace the model on padded rows.")
    takes = inspect.signature(inner.forward).parameters
    if "decoder_input_ids" in takes:
        raise TypeError(
            f"{type(inner).__name__} is an encoder-decoder, which needs two sequences a row. "
            "To run its encoder, pass model.get_encoder()."
        )
    if inner.main_input_name != "input_ids":
        raise TypeError(f"{type(inner).__name__} reads {inner.main_input_name}, not token ids.")
    if getattr(inner.config, "output_router_logits", False):
        raise ValueError(
            "config.output_router_logits asks for a balancing loss over the whole batch, which is "
            "not computed here. Set it to False, or pad the rows."
        )
    return inner


def _may_concatenate(model: nn.Module, batch: Concatenated, per_token: Collection[type]) -> bool:
    reason = obstacle(model, longest(batch.lengths), per_token)
    if reason and isinstance(model, nn.parallel.DistributedDataParallel):
        raise ValueError(
            f"The rows cannot be concatenated, because {reason}. Nor can they run one at a time: "
            "DistributedDataParallel needs as many calls in every process. Pad them."
        )
    if reason:
        warnings.warn(f"The rows run one at a time, because {reason}.", stacklevel=3)
    return not reason


def _filled_by_length(batch: Concatenated) -> list[int]:
    """The rows that have tokens, shortest first, so that equal lengths form one block."""
    lengths, order = batch.lengths.sort(stable=True)
    return order[lengths > 0].tolist()


def _calls(order: list[int], lengths: list[int], device: torch.device) -> Iterator[list[int]]:
    """Share the rows among calls of the model. For a backward pass all is kept, so one will do."""
    budget = CPU_TOKENS if device.type == "cpu" else OTHER_TOKENS
    start = tokens = 0
    for end, index in enumerate(order, start=1):
        tokens += lengths[index]
        if end == len(order) or (tokens >= budget and not torch.is_grad_enabled()):
            yield order[start:end]
            start, tokens = end, 0


def _together(model: nn.Module, inner: Any, batch: Concatenated, **options: Any) -> Tensor:
    """The first output, ``(N, ...)``, of one call on concatenated rows."""
    if len(batch.lengths) > 1:
        (causal,) = causal_flags(inner)
        options["attention_mask"] = RowMask.of(batch.lengths, causal)
        options["position_ids"] = positions_for(inner, batch)[None]
    return model(input_ids=batch.data[None], use_cache=False, **options)[0].squeeze(0)


def _alone(model: nn.Module, inner: Any, row: Tensor, **options: Any) -> Tensor:
    """The first output for one row. ``options`` only save work, so a model may go without."""
    takes = inspect.signature(inner.forward).parameters if model is inner else {}
    options = {name: x for name, x in {"use_cache": False, **options}.items() if name in takes}
    output = model(input_ids=row[None], **options) if "input_ids" in takes else model(row[None])
    if not isinstance(output, Tensor):
        output = next(iter(output.values() if isinstance(output, Mapping) else output))
    return output.squeeze(0)


def _alone_at(model: nn.Module, inner: Any, row: Tensor, keep: Tensor) -> Tensor:
    """One row's logits at ``keep``, which never holds its last step."""
    logits = _alone(model, inner, row, logits_to_keep=keep)
    if logits.ndim != 2 or len(logits) not in (len(row), len(keep)):
        raise ValueError(
            f"For a row of {len(row)} tokens, the model's first output has shape "
            f"{tuple(logits.shape)}. The loss needs one row of logits for each token."
        )
    return logits[keep] if len(logits) == len(row) else logits


def _no_tokens(like: Tensor, index: int) -> Tensor:
    """The output for an empty row, shaped after another row's."""
    if like.ndim < 2:
        raise ValueError(f"rows[{index}] is empty, and this model's head needs a token. Drop it.")
    return like[:0]
