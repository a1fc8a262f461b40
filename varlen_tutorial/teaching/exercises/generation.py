"""Exercises on left padding, finished rows and scoring."""

from collections.abc import Iterator

import torch
from torch import Tensor

from varlen_tutorial.teaching.exercises.cases import small_numbers
from varlen_tutorial.teaching.exercises.checker import exercise
from varlen_tutorial.teaching.exercises.tokenizing import masks_on_either_side


def _generated() -> Iterator[tuple[Tensor, int]]:
    for eos in (9, 0):
        for rows in (
            [[4, eos]],
            [[4, 5]],
            [[4, eos, eos], [5, 6, 7]],
            [[eos, 1, 1, 1], [5, 6, 7, eos], [3, eos, 2, eos]],
        ):
            yield torch.tensor(rows), eos


def _with_holes() -> Iterator[tuple[Tensor, Tensor]]:
    for rows in (
        [[1, 0]],
        [[1, 1, 0]],
        [[0, 1, 1, 0], [1, 1, 1, 1]],
        [[1, 0, 1, 0, 1], [0, 0, 0, 1, 0], [0, 1, 1, 0, 0]],
        [[1, 0, 1] * 14],  # long enough for a sort that is not stable to mix it
    ):
        mask = torch.tensor(rows)
        yield (mask.cumsum(dim=1) - 1) * mask, mask  # 0 is the pad id, and a real token too


def _prompts_and_answers() -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
    for mask in masks_on_either_side(least=2):
        prompt_lengths = torch.tensor([int(torch.randint(1, n, ())) for n in mask.sum(1).tolist()])
        ids = torch.randint(3, mask.shape) * mask
        yield small_numbers(*mask.shape, 3), ids, mask, prompt_lengths


@exercise(_generated)
def written_mask(new_ids: Tensor, eos: int) -> Tensor:
    mask = torch.zeros_like(new_ids, dtype=torch.bool)
    for row, tokens in enumerate(new_ids.tolist()):
        for step, token in enumerate(tokens):
            mask[row, step] = True
            if token == eos:
                break
    return mask


@exercise(_with_holes)
def padding_to_the_left(ids: Tensor, mask: Tensor) -> Tensor:
    rows = [(row[real == 0], row[real == 1]) for row, real in zip(ids, mask, strict=True)]
    return torch.stack([torch.cat([padding, tokens]) for padding, tokens in rows])


@exercise(_prompts_and_answers)
def answer_score(logits: Tensor, ids: Tensor, mask: Tensor, prompt_lengths: Tensor) -> Tensor:
    scores = torch.zeros(len(ids))
    for row, real in enumerate(mask == 1):
        tokens, log_probs = ids[row, real], logits[row, real].log_softmax(dim=1)
        for step in range(prompt_lengths[row], len(tokens)):
            scores[row] += log_probs[step - 1, tokens[step]]
    return scores
