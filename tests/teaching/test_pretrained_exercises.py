"""The exercises of the chapters on pretrained models catch the mistakes that they are about."""

import pytest
import torch

from varlen_tutorial import masked_mean, pad_left, position_ids
from varlen_tutorial.teaching.exercises.generation import (
    answer_score,
    padding_to_the_left,
    written_mask,
)
from varlen_tutorial.teaching.exercises.tokenizing import inner_mean, window_starts, word_vectors


def inner_if_padded_on_the_right(hidden, mask):
    return masked_mean(hidden[:, 1:], mask.sum(1) - 2)


def first_pieces(hidden, word_ids):
    return hidden[[word_ids.index(word) for word in sorted(set(word_ids) - {None})]]


def scoring(in_answer, read=slice(None, -1)):
    def answer(logits, ids, mask, prompt_lengths):
        scores = logits[:, read].log_softmax(2).gather(2, ids[:, 1:, None])[..., 0]
        return (scores * in_answer(mask, prompt_lengths[:, None])[:, 1:]).sum(1)

    return answer


MISTAKES = [
    (inner_mean, masked_mean),
    (inner_mean, inner_if_padded_on_the_right),
    (inner_mean, lambda hidden, mask: masked_mean(hidden[:, 1:-1], mask[:, 1:-1])),
    (word_vectors, first_pieces),
    (word_vectors, lambda hidden, word_ids: hidden[1:-1]),
    (window_starts, lambda n, size, stride: list(range(0, n, stride or size))),
    (window_starts, lambda n, size, stride: list(range(0, max(n - stride, 1), size - stride))),
    (window_starts, lambda n, size, stride: list(range(0, n, size - 2 - stride))),
    (written_mask, lambda new_ids, eos: new_ids != eos),
    (written_mask, lambda new_ids, eos: (new_ids == eos).cumsum(1) == 0),
    (written_mask, lambda new_ids, eos: (new_ids == eos).cumsum(1) <= 1),
    (padding_to_the_left, lambda ids, mask: ids.flip(1)),
    (padding_to_the_left, lambda ids, mask: pad_left([row[row != 0] for row in ids]).data),
    (padding_to_the_left, lambda ids, mask: ids.gather(1, (1 - mask).argsort(dim=1).flip(1))),
    (answer_score, scoring(lambda mask, n: mask)),
    (answer_score, scoring(lambda mask, n: (torch.arange(mask.shape[1]) >= n) * mask)),
    (answer_score, scoring(lambda mask, n: mask.cumsum(1) > n)),
    (answer_score, scoring(lambda mask, n: position_ids(mask) >= n, read=slice(1, None))),
]


@pytest.mark.parametrize(
    ("exercise", "mistake"), MISTAKES, ids=[pair[0].specification.__name__ for pair in MISTAKES]
)
def test_a_typical_mistake_gets_a_small_counterexample(exercise, mistake):
    verdict = exercise.verdict(mistake)
    assert verdict.startswith("Not yet.")
    assert "raised an error" not in verdict
    assert len(verdict.splitlines()) < 25


def test_the_windows_start_where_a_real_tokenizers_do():
    tokenizers = pytest.importorskip("tokenizers")

    def real_starts(length, max_length, stride):
        vocabulary = {str(token): token for token in range(length)}
        tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary))
        tokenizer.post_processor = tokenizers.processors.BertProcessing(("S", 98), ("C", 99))
        tokenizer.enable_truncation(max_length, stride=stride)
        first = tokenizer.encode(list(vocabulary), is_pretokenized=True)
        return [window.ids[1] for window in (first, *first.overflowing)]

    assert window_starts.verdict(real_starts).startswith("Correct")
