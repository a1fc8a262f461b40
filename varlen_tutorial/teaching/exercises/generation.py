"""Exercises on left padding, finished rows and scoring."""

from collections.abc import Iterator

import torch
from torch import Tensor

from varlen_tutorial.teaching.exercises.cases import small_numbers
from varlen_tutorial.teaching.exercises.checker import exercise
from varlen_tutorial.teaching.exercises.tokenizing import masks_on_either_side


def _generated() -> Iterator[tuple[Tensor, int]]:
    for rows, eos in (
        ([[4, 9]], 9),
        ([[4, 5]], 9),
        ([[0, 7, 2]], 2),
        ([[4, 0, 0], [5, 6, 7]], 0),
        ([[4, 9, 9], [0, 6, 7]], 9),
        ([[2, 1, 1, 1], [5, 0, 7, 2], [3, 2, 8, 2]], 2),
        ([[0, 1, 1, 1, 0], [5, 6, 7, 9, 0], [3, 0, 2, 0, 4]], 0),
    ):
        yield torch.tensor(rows), eos


def _with_holes() -> Iterator[tuple[Tensor, Tensor]]:
    for rows in (  # -1 marks the padding here. Its id is 0, which is a real token too.
        [[4, -1]],
        [[5, 3, -1]],
        [[7, 0, -1]],
        [[6, -1, 2]],
        [[-1, 8, 1, -1], [3, 0, 9, 3]],
        [[5, -1, 0, -1, 2], [-1, -1, -1, 4, -1], [-1, 0, 7, -1, -1]],
        # Long enough for a sort that is not stable to mix it.
        [[-1 if step % 3 == 1 else 7 * step % 10 for step in range(42)]],
    ):
        marked = torch.tensor(rows)
        yield marked.clamp(min=0), (marked >= 0).long()


def _prompts_and_answers() -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
    for mask, features in masks_on_either_side(least=2):
        vocabulary = features + 1
        prompt_lengths = torch.tensor([int(torch.randint(1, n, ())) for n in mask.sum(1).tolist()])
        ids = torch.randint(vocabulary, mask.shape) * mask
        # Close enough that no token's log-probability is too near 0 to be missed.
        yield small_numbers(*mask.shape, vocabulary) / 10, ids, mask, prompt_lengths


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
