"""Exercises on making, keeping and counting a language model's labels."""

from collections.abc import Iterator

import torch
from torch import Tensor

from varlen_tutorial.teaching.exercises.checker import exercise


def _chats() -> list[tuple[list[list[int]], int]]:
    return [
        ([[4], [5]], 9),
        ([[4, 0], [7, 5, 6]], 2),
        ([[8], [2], [3, 4], [1]], 0),
        ([[1, 9], [2], [2], [], [0, 3], [0]], 9),  # an EOS in a question, and an empty answer
    ]


def _long_prompts() -> Iterator[tuple[list[int], list[int], int]]:
    for prompt, answer in (([1], [9]), ([3, 1, 5], [4, 2]), ([6, 0, 8, 6, 3], [7, 3, 5, 0])):
        for max_length in range(len(prompt) + len(answer) + 2, 0, -1):
            yield prompt, answer, max_length


def _micro_batches() -> Iterator[tuple[list[Tensor]]]:
    for batches in (
        [[[-100, 4]]],
        [[[-100, 4]], [[-100, 5, 6, 7]]],
        [[[-100, -100, 0]], [[-100, 5], [-100, 6], [-100, -100]]],
        [[[3, 4]], [[5, 6, 7, 8]]],
        [[[-100, -100]], [[1, 0, 2], [3, 4, -100]]],
        [[[-100, -100]], [[5, -100]]],
        [[[3, 4], [5, 6]], [[-100, 7]]],
        [[[-100, 2, 0]], [[1, 0, 2], [-100, 4, -100], [8, 3, -100]], [[-100, -100, 5, 6, 7]]],
    ):
        yield ([torch.tensor(labels) for labels in batches],)


@exercise(_chats)
def chat_sample(turns: list[list[int]], eos: int) -> tuple[list[int], list[int]]:
    ids, labels = [], []
    for number, turn in enumerate(turns):
        is_answer = number % 2 == 1
        for token in [*turn, eos] if is_answer else turn:
            ids.append(token)
            labels.append(token if is_answer else -100)
    return ids, labels


@exercise(_long_prompts)
def shorten_prompt(prompt: list[int], answer: list[int], max_length: int) -> list[int]:
    while prompt and len(prompt) + len(answer) > max_length:
        prompt = prompt[1:]
    return prompt + answer if prompt else []


@exercise(_micro_batches)
def loss_weights(micro_batches: list[Tensor]) -> Tensor:
    counts = torch.zeros(len(micro_batches))
    for index, labels in enumerate(micro_batches):
        for row in labels.tolist():
            for step, label in enumerate(row):
                counts[index] += step > 0 and label != -100
    return counts / counts.sum() if counts.any() else counts
