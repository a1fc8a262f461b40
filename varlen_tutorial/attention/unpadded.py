"""Running a transformers model on rows of different lengths, each as if it were alone."""

from collections.abc import Collection, Iterable
from typing import Any, Literal

import torch
from torch import Tensor, nn

from varlen_tutorial.attention.batch import NO_LABEL
from varlen_tutorial.attention.models import causal_flags, transformer_in
from varlen_tutorial.attention.reading import read_batch
from varlen_tutorial.attention.routes import OneAtATime, choose_route
from varlen_tutorial.sequences.concatenating import steps
from varlen_tutorial.sequences.lengths import send


def run_unpadded(
    model: nn.Module, rows: Iterable[Any], *, per_token: Collection[Any] = ()
) -> list[Tensor]:
    """Run a transformers model on rows of token ids, each as if alone, with little or no padding.

    These families take the rows concatenated: BERT, CamemBERT, DistilBERT, ELECTRA, RoBERTa,
    XLM-RoBERTa, Gemma, Gemma 3, GPT-2, GPT-NeoX, Granite, Llama, Mistral, Mixtral, OLMo 2, Phi-3,
    Qwen2, Qwen3, Qwen3-MoE and SmolLM3. If the model is causal and no dropout is active, a prompt
    that several rows begin with is then computed once.

    These take them padded, in buckets of similar length: ALBERT, BLOOM, DeBERTa-v2, Gemma 2,
    ModernBERT, MPNet and OPT. So do the families above if they have a classification head, if
    their attention is not ``"sdpa"``, or if a row exceeds their sliding window.

    Any other model runs one row at a time, with a warning that says why. So does one that holds a
    module or a hook of your own, and the hook then sees each row in turn. The model is never
    changed.

    Args:
        model: A transformers model. It may have LoRA from peft, be compiled, or be wrapped in
            ``DistributedDataParallel``.
        rows: A tokenizer's whole output, with or without padding on either side. Or a list of
            its outputs for single texts. Or a list of rows of token ids with no padding, which
            will not do for pairs that have token types. They are moved to the model's device.
        per_token: Further classes of modules in the model, and hook functions, for which you
            vouch that they treat each token by itself.

    Returns:
        A list with the model's first output for each row. That is hidden states or logits,
        ``(length, ...)``. A head that pools gives ``(classes,)``.

    Raises:
        ValueError: If the rows seem to be padded and have no ``attention_mask``, or have a field
            that is neither ids, token types, the mask nor a tokenizer's bookkeeping. In bare
            lists of ids, padding that is a single EOS cannot be told from a real one.

    Example:
        >>> from transformers import BertConfig, BertModel
        >>> config = BertConfig(vocab_size=9, hidden_size=12, num_hidden_layers=1)
        >>> model = BertModel(config).eval()
        >>> [tuple(output.shape) for output in run_unpadded(model, [[4, 0, 6], [7]])]
        [(3, 12), (1, 12)]
    """
    inner = transformer_in(model)
    batch = read_batch(inner, rows)
    lengths = batch.lengths.tolist()
    if not lengths:
        return []
    if not any(lengths):  # one token shows what shape the outputs have
        batch = read_batch(inner, [[0]])
    route = choose_route(model, inner, batch, per_token)
    outputs: dict[int, Tensor] = {}
    for call, _, part in batch.parts(route.calls(batch)):
        outputs.update(zip(call, route.outputs(part), strict=True))
    like = next(iter(outputs.values()))
    if like.ndim < 2 and not all(lengths):
        row = lengths.index(0)
        raise ValueError(f"rows[{row}] is empty, and this model's head needs a token. Drop it.")
    return [outputs[row] if length else like[:0] for row, length in enumerate(lengths)]


def unpadded_loss(
    model: nn.Module,
    rows: Iterable[Any],
    labels: Iterable[Any] | None = None,
    *,
    reduction: Literal["mean", "sum", "none"] = "mean",
    per_token: Collection[Any] = (),
) -> Any:
    """A causal language model's next-token loss, with each row as if alone.

    It batches the rows as :func:`run_unpadded` does, and so computes a shared prompt once. It also
    skips the tokens after a row's last label, and the logits that no label needs. Nothing predicts
    a row's first token, so a label at position 0 is never counted.

    Args:
        model: A causal language model from transformers.
        rows: As in :func:`run_unpadded`. A tokenizer's output may also have ``labels``.
        labels: Rows like ``rows``, unshifted, with -100 where there is no label. By default, the
            ids themselves.
        reduction: The "mean" over all labelled tokens, or their "sum". If all the labels are
            -100, both are 0. To accumulate gradients, divide each sum by the labels of the whole
            step. With "none", the result is a list with a tensor for each row, as long as the row
            without its padding: the loss at each label's own position, and 0 elsewhere. Minus its
            sum is the row's log-probability.
        per_token: As in :func:`run_unpadded`.

    Example:
        >>> from transformers import GPT2Config, GPT2LMHeadModel
        >>> model = GPT2LMHeadModel(GPT2Config(n_embd=12, n_layer=1))
        >>> rows, labels = [[4, 0, 6], [7, 5]], [[-100, -100, 6], [-100, 5]]
        >>> unpadded_loss(model, rows, labels).backward()
        >>> [losses > 0 for losses in unpadded_loss(model, rows, labels, reduction="none")]
        [tensor([False, False,  True]), tensor([False,  True])]
    """
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}.")
    inner = transformer_in(model)
    _check_is_causal(inner)
    whole = read_batch(inner, rows, labels, for_loss=True)
    route = choose_route(model, inner, whole, per_token)
    lengths = whole.lengths if isinstance(route, OneAtATime) else whole.needed_for_targets()
    needed = (steps(whole.lengths) < lengths.repeat_interleave(whole.lengths)).nonzero()[:, 0]
    batch = whole.select(needed, lengths)
    if not len(needed):  # a token with no label gives a loss of 0 that has its gradients
        batch, needed = read_batch(inner, [[0]]), needed.new_zeros(1)

    losses, labelled = [], []
    for _, tokens, part in batch.parts(route.calls(batch)):
        has_target = part.targets != NO_LABEL
        losses.append(_cross_entropy(*route.logits(part), part.targets[has_target]))
        labelled.append(needed[tokens[has_target]] + 1)  # a label is one step after its logits
    loss = torch.cat(losses)
    if reduction != "none":
        return loss.sum() / (max(len(loss), 1) if reduction == "mean" else 1)
    places = send(torch.cat(labelled), loss.device)
    each = loss.new_zeros(len(whole.targets)).index_put((places,), loss)
    return list(each.split_with_sizes(whole.lengths.tolist()))


def _cross_entropy(logits: Tensor, which: Tensor, targets: Tensor) -> Tensor:
    """The loss of each target. The last token of a shared prompt has several."""
    log_probabilities = logits.log_softmax(1, torch.promote_types(logits.dtype, torch.float32))
    return -log_probabilities[send(which, logits.device), send(targets, logits.device)]


def _check_is_causal(inner: Any) -> None:
    # In a model of several parts, the layers that look ahead may be those for images.
    looks_ahead = causal_flags(inner) == {False} and not inner.config.sub_configs
    looks_ahead |= not getattr(inner.config, "is_causal", True)
    if not inner.can_generate() or looks_ahead:
        raise TypeError(
            f"model must be a causal language model, but this {type(inner).__name__} "
            + ("attends to later tokens." if looks_ahead else "has no head for the next token.")
            + " Load one with AutoModelForCausalLM, or put your own loss on run_unpadded."
        )
