"""Answers to the exercises of chapters 13 to 16."""

from itertools import accumulate

import torch
import torch.nn.functional as F

from varlen_tutorial import masked_mean, pad, pad_left, position_ids, unpad
from varlen_tutorial.teaching.exercises.concatenating import (
    episode_lengths,
    mask_from_positions,
    row_means,
)
from varlen_tutorial.teaching.exercises.fine_tuning import chat_sample, loss_weights, shorten_prompt
from varlen_tutorial.teaching.exercises.generation import (
    answer_score,
    padding_to_the_left,
    written_mask,
)
from varlen_tutorial.teaching.exercises.tokenizing import inner_mean, window_starts, word_vectors


def inner(hidden, mask):
    return masked_mean(hidden, (mask.cumsum(1) > 1) & (mask.flip(1).cumsum(1).flip(1) > 1))


def side_from_the_corner(hidden, mask):
    """Takes the padding to be on the left unless the last column is partly real."""
    if mask[:, -1].all() or not mask[:, -1].any():
        hidden = hidden.flip(1)
    return masked_mean(hidden[:, 1:], mask.sum(1) - 2)


def first_pieces(hidden, word_ids):
    return hidden[[word_ids.index(word) for word in sorted(set(word_ids) - {None})]]


def pieces(hidden, word_ids):
    words = sorted(set(word_ids) - {None})
    return [hidden[torch.tensor([owner == word for owner in word_ids])] for word in words]


def means(groups):
    return torch.stack([group.mean(0) for group in groups])


def after_one_special_token(hidden, word_ids):
    counts = [len(group) for group in pieces(hidden, word_ids)]
    return means(hidden[1:].tensor_split(list(accumulate(counts)))[:-1])


def eos_before(new_ids, eos):
    return F.pad(new_ids[:, :-1] == eos, (1, 0))


def up_to(last, new_ids):
    return torch.arange(new_ids.shape[1]) <= last[:, None]


def moved(ids, real):
    return ids.gather(1, real.argsort(dim=1, stable=True))


def rolled(ids, mask):
    trailing = mask.flip(1).argmax(1).tolist()
    return torch.stack([row.roll(shift) for row, shift in zip(ids, trailing, strict=True)])


def scoring(in_answer, read=slice(None, -1), normalise=lambda logits: logits.log_softmax(2)):
    def answer(logits, ids, mask, prompt_lengths):
        scores = normalise(logits[:, read]).gather(2, ids[:, 1:, None])[..., 0]
        return (scores * in_answer(mask, prompt_lengths[:, None])[:, 1:]).sum(1)

    return answer


def past_the_prompt(mask, prompt_lengths):
    return (mask.cumsum(1) > prompt_lengths) * mask


def from_the_longest(mask, prompt_lengths):
    """Takes a row padded on the left to start as many places in as it is short of the longest."""
    lengths = mask.sum(1, keepdim=True)
    start = (lengths.max() - lengths) * (1 - mask[:, :1])
    return (torch.arange(mask.shape[1]) >= start + prompt_lengths) * mask


def chat_with(labels_of):
    def answer(turns, eos):
        pairs = list(zip(turns[0::2], turns[1::2], strict=True))
        ids = [token for question, reply in pairs for token in [*question, *reply, eos]]
        return ids, [label for pair in pairs for label in labels_of(*pair, eos)]

    return answer


chat = chat_with(lambda question, reply, eos: [-100] * len(question) + reply + [eos])


def only_the_last_answer(turns, eos):
    ids, _ = chat(turns, eos)
    return ids, [-100] * (len(ids) - len(turns[-1]) - 1) + turns[-1] + [eos]


def turns_found_by_value(turns, eos):
    ids, labels = [], []
    for turn in turns:
        is_answer = turns.index(turn) % 2
        ids += turn + [eos] * is_answer
        labels += [*turn, eos] if is_answer else [-100] * len(turn)
    return ids, labels


def if_room(keep):
    return lambda prompt, answer, n: (
        keep(prompt, n - len(answer)) + answer if n > len(answer) else []
    )


def shares(count, least=1):
    def answer(micro_batches):
        counts = torch.tensor([float(count(labels)) for labels in micro_batches])
        return counts / counts.sum().clamp(min=least)

    return answer


def same_row(positions):
    row = (positions == 0).cumsum(0)
    return row[:, None] == row


def same_start(starts):
    return (starts[:, None] == starts).tril()


def sums(hidden, lengths):
    return torch.stack([row.sum(0) for row in hidden.split(lengths.tolist())])


def between(ends):
    return (ends.flatten().nonzero()[:, 0] + 1).diff(prepend=torch.tensor([0]))


def closed(done):
    return F.pad(done[:, :-1], (0, 1), value=True)


WRONG = {
    inner_mean: {
        "special tokens kept": masked_mean,
        "padded on the right": lambda hidden, mask: masked_mean(hidden[:, 1:], mask.sum(1) - 2),
        "padded on the left": lambda h, mask: masked_mean(h.flip(1)[:, 1:], mask.sum(1) - 2),
        "outer columns cut": lambda hidden, mask: masked_mean(hidden[:, 1:-1], mask[:, 1:-1]),
        "only the first left out": lambda h, mask: masked_mean(h, (mask.cumsum(1) > 1) * mask),
        "some row fills the width": side_from_the_corner,
    },
    word_vectors: {
        "first pieces": first_pieces,
        "every token": lambda hidden, word_ids: hidden[1:-1],
        "summed": lambda hidden, ids: torch.stack([group.sum(0) for group in pieces(hidden, ids)]),
        "word 0 is falsy": lambda hidden, ids: means(pieces(hidden, [w or 0 for w in ids])),
        "ends cut off": lambda hidden, ids: means(pieces(hidden[1:-1], ids[1:-1])),
        "one special token first": after_one_special_token,
        "D is 2": lambda hidden, ids: means(pieces(hidden, ids)).expand(-1, 2),
    },
    window_starts: {
        "stride is the step": lambda n, size, stride: list(range(0, n, stride or size)),
        "no special tokens": lambda n, size, s: list(range(0, max(n - s, 1), size - s)),
        "runs past the end": lambda n, size, stride: list(range(0, n, size - 2 - stride)),
        "short text has no window": lambda n, size, s: list(range(0, n - s, size - 2 - s)),
        "whole windows only": lambda n, size, s: list(range(0, max(n - size + 3, 1), size - 2 - s)),
    },
    written_mask: {
        "every other token": lambda new_ids, eos: new_ids != eos,
        "eos left out": lambda new_ids, eos: (new_ids == eos).cumsum(1) == 0,
        "up to the second eos": lambda new_ids, eos: (new_ids == eos).cumsum(1) <= 1,
        "only eos follows eos": lambda new_ids, eos: ~eos_before(new_ids, eos),
        "every row ends": lambda new_ids, eos: up_to((new_ids == eos).int().argmax(1), new_ids),
        "eos is 9": lambda new_ids, eos: eos_before(new_ids, 9).cumsum(1) == 0,
        "0 is padding": lambda new_ids, eos: (
            (eos_before(new_ids, eos).cumsum(1) == 0) & ((new_ids != 0) | (new_ids == eos))
        ),
    },
    padding_to_the_left: {
        "flipped": lambda ids, mask: ids.flip(1),
        "zeros dropped": lambda ids, mask: pad_left([row[row != 0] for row in ids]).data,
        "tokens reversed": lambda ids, mask: ids.gather(1, (1 - mask).argsort(dim=1).flip(1)),
        "tokens ascend": lambda ids, mask: ids.sort(dim=1).values,
        "padding found by value": lambda ids, mask: moved(ids, ids != 0),
        "no holes": rolled,
        "width is the longest": lambda ids, mask: pad_left(unpad(ids, mask)).data,
    },
    answer_score: {
        "prompt scored too": scoring(lambda mask, n: mask),
        "padded on the right": scoring(lambda mask, n: (torch.arange(mask.shape[1]) >= n) * mask),
        "padding scored too": scoring(lambda mask, n: mask.cumsum(1) > n),
        "not shifted": scoring(lambda mask, n: position_ids(mask) >= n, read=slice(1, None)),
        "one prompt length": scoring(lambda mask, n: past_the_prompt(mask, n[0])),
        "first token missed": scoring(lambda mask, n: past_the_prompt(mask, n + 1)),
        "raw logits": scoring(past_the_prompt, normalise=lambda logits: logits),
        "softmax over time": scoring(past_the_prompt, normalise=lambda x: x.log_softmax(1)),
        "width is the longest": scoring(from_the_longest),
    },
    chat_sample: {
        "eos has no label": chat_with(lambda q, reply, eos: [-100] * len(q) + reply + [-100]),
        "questions labelled": chat_with(lambda question, reply, eos: [*question, *reply, eos]),
        "labels found by value": chat_with(
            lambda q, reply, eos: [t if t in [*reply, eos] else -100 for t in [*q, *reply, eos]]
        ),
        "eos is 9": lambda turns, eos: chat(turns, 9),
        "only the last answer": only_the_last_answer,
        "turns found by value": turns_found_by_value,
    },
    shorten_prompt: {
        "the end cut": lambda prompt, answer, n: (prompt + answer)[:n],
        "the answer cut": lambda prompt, answer, n: (prompt + answer)[-n:],
        "minus zero": lambda prompt, answer, n: prompt[len(answer) - n :] + answer,
        "the prompt's start": if_room(lambda prompt, room: prompt[:room]),
        "start goes negative": if_room(lambda prompt, room: prompt[len(prompt) - room :]),
        "answer alone": lambda p, a, n: (p + a)[-n:] if n >= len(a) else [],
    },
    loss_weights: {
        "by rows": shares(len),
        "not shifted": shares(lambda labels: (labels != -100).sum()),
        "0 is no label": shares(lambda labels: (labels[:, 1:] > 0).sum()),
        "0 ÷ 0": shares(lambda labels: (labels[:, 1:] != -100).sum(), least=0),
        "shifted after flattening": shares(lambda labels: (labels.flatten()[1:] != -100).sum()),
        "last column cut": shares(lambda labels: (labels[:, :-1] != -100).sum()),
        "one fewer in each row": shares(lambda x: ((x != -100).sum(1) - 1).clamp(min=0).sum()),
        "first row only": shares(lambda labels: (labels[0, 1:] != -100).sum()),
    },
    mask_from_positions: {
        "not causal": same_row,
        "positions compared": lambda positions: (positions[:, None] >= positions).tril(),
        "one row": lambda positions: same_start(positions * 0),
        "looks ahead": lambda positions: same_row(positions).triu(),
        "not itself": lambda positions: same_row(positions).tril(-1),
        "a row starts at a drop": lambda p: same_start((p.diff(prepend=p[:1]) < 0).cumsum(0)),
    },
    row_means: {
        "0 ÷ 0": lambda hidden, lengths: means(hidden.split(lengths.tolist())),
        "padding counted": lambda hidden, n: pad(hidden.split(n.tolist())).data.mean(1),
        "summed": sums,
        "empty rows dropped": lambda hidden, n: means(hidden.split(n[n > 0].tolist())),
        "lengths not made a column": lambda hidden, n: sums(hidden, n) / n.clamp(min=1),
        "H is 2": lambda hidden, n: (sums(hidden, n) / n.clamp(min=1)[:, None]).expand(-1, 2),
    },
    episode_lengths: {
        "unfinished dropped": between,
        "runs into the next row": lambda done: between(closed(done.view(1, -1))),
        "end counted twice": lambda done: between(F.pad(done, (0, 1), value=True)),
        "done starts an episode": lambda done: between(closed(done.roll(-1, 1))),
        "time first": lambda done: between(closed(done).T),
    },
}

RAISING = {}

RIGHT = {
    inner_mean: {
        "counted from both ends": inner,
        "row by row": lambda hidden, mask: means(row[1:-1] for row in unpad(hidden, mask)),
    },
    word_vectors: {"word by word": lambda hidden, word_ids: means(pieces(hidden, word_ids))},
    window_starts: {
        "by their ends": lambda n, size, s: [
            start for start in range(0, n, size - 2 - s) if start == 0 or start + s < n
        ],
    },
    written_mask: {"shifted": lambda new_ids, eos: eos_before(new_ids, eos).cumsum(1) == 0},
    padding_to_the_left: {
        "padded anew": lambda ids, mask: pad_left(unpad(ids, mask), total_length=ids.shape[1]).data,
    },
    answer_score: {"counted": scoring(past_the_prompt)},
    chat_sample: {"in pairs": chat},
    shorten_prompt: {"joined first": lambda p, a, n: (p + a)[-n:] if n > len(a) else []},
    loss_weights: {"counted": shares(lambda labels: (labels[:, 1:] >= 0).sum())},
    mask_from_positions: {"by the rows' starts": lambda p: same_start(torch.arange(len(p)) - p)},
    row_means: {"padded": lambda hidden, n: masked_mean(*pad(hidden.split(n.tolist())))},
    episode_lengths: {
        "counted": lambda done: closed(done).flatten().roll(1).cumsum(0).bincount()[1:],
    },
}
