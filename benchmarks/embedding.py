"""From texts to MiniLM's embeddings: ``run_unpadded`` against batches, and against ``encode``."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib.util import find_spec
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize
from transformers import (
    AutoModel,
    AutoTokenizer,
    BertConfig,
    BertForSequenceClassification,
    BertTokenizer,
)

from benchmarks.settings import Settings
from varlen_tutorial import length_mask, masked_mean, pad
from varlen_tutorial.attention.unpadded import run_unpadded
from varlen_tutorial.teaching.corpus import load_corpus
from varlen_tutorial.teaching.pretrained import quiet_loading
from varlen_tutorial.teaching.speed.results import Cases
from varlen_tutorial.teaching.speed.workloads import log_normal_lengths

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
WORDS = ["the", "cat", "sat", "on", "a", "mat"]  # one token each
BATCH_SIZE = 32
MOST_TOKENS = 256  # where sentence-transformers truncates
CHECKED = 40  # texts, which also warm each way up


def five_ways(settings: Settings) -> Cases:
    messages = load_corpus()
    corpus = [messages[index].text for index in torch.randperm(len(messages))]
    cases = {
        "256 texts": (made_up_texts(settings, 256), 8),
        "2,560 texts": (made_up_texts(settings, 2560), 3),
        "the corpus": (corpus[:3] if settings.tiny else corpus, 3),
    }
    return {
        name: settings.race(contenders(settings, texts), rounds, warm_up=False)
        for name, (texts, rounds) in cases.items()
    }


def made_up_texts(settings: Settings, count: int, sigma: float = 0.7) -> list[str]:
    return texts_of(settings.shortened(log_normal_lengths(count, 18, sigma, MOST_TOKENS)))


def contenders(
    settings: Settings, texts: list[str], *only: str, model: str = MODEL
) -> dict[str, Callable[[], object]]:
    """Each way from the texts to their embeddings, once it agrees with single texts."""
    embedder = _load(model, settings)
    ways: dict[str, Callable[[list[str]], Tensor]] = {
        "random": embedder.in_batches,
        "sorted": partial(embedder.in_batches, sort=True),
        **({"encode": embedder.encode} if embedder.encode else {}),
        "ours": embedder.unpadded,
        "dense": embedder.in_batches,
    }
    ways = {name: ways[name] for name in only or ways}
    alone = torch.cat([embedder.in_batches([text]) for text in texts[:CHECKED]])
    for way in ways.values():
        torch.testing.assert_close(way(texts[:CHECKED]), alone, atol=1e-4, rtol=0)
    dense = texts_of(even(torch.tensor([len(row) for row in embedder.tokenize(texts)])))
    return {name: partial(way, dense if name == "dense" else texts) for name, way in ways.items()}


class Embedder:
    """Every way tokenizes, runs the model, takes each text's mean, and scales it to length 1."""

    def __init__(self, source: str, device: torch.device) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(source)
        self.model = AutoModel.from_pretrained(source).to(device)
        self.encode: Any = None
        if find_spec("sentence_transformers"):
            from sentence_transformers import SentenceTransformer

            library = SentenceTransformer(source, device=str(device))
            self.encode = partial(library.encode, convert_to_tensor=True, normalize_embeddings=True)

    def tokenize(self, texts: list[str]) -> list[list[int]]:
        return self.tokenizer(texts, truncation=True, max_length=MOST_TOKENS)["input_ids"]

    @torch.inference_mode()
    def in_batches(self, texts: list[str], sort: bool = False) -> Tensor:
        rows = self.tokenize(texts)
        order = torch.tensor([len(row) * sort for row in rows]).argsort(stable=True)
        means = []
        for indices in order.split(BATCH_SIZE):
            data, lengths = pad([rows[index] for index in indices.tolist()]).to(self.model.device)
            mask = length_mask(lengths, device=data.device)
            means.append(masked_mean(self.model(data, attention_mask=mask)[0], lengths))
        return normalize(torch.cat(means)[order.argsort()])

    @torch.inference_mode()
    def unpadded(self, texts: list[str]) -> Tensor:
        states = run_unpadded(self.model, self.tokenize(texts))
        return normalize(torch.stack([row.mean(dim=0) for row in states]))


@cache
def _load(model: str, settings: Settings) -> Embedder:
    with source_of(model, settings) as source:
        return Embedder(source, settings.device)


@contextmanager
def source_of(model: str, settings: Settings) -> Iterator[str]:
    """The model's name or, for a tiny run, a folder with a tiny BERT in its place."""
    quiet_loading()
    if not settings.tiny:
        yield model
        return
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
        BertTokenizer({token: id_ for id_, token in enumerate(tokens)}).save_pretrained(folder)
        config = BertConfig(vocab_size=len(tokens), hidden_size=12, num_hidden_layers=1)
        config.num_labels = 1
        BertForSequenceClassification(config).save_pretrained(folder)
        yield folder


def even(lengths: Tensor) -> Tensor:
    """As many rows and tokens, with lengths that differ by at most 1."""
    share, rest = divmod(int(lengths.sum()), len(lengths))
    return share + (torch.arange(len(lengths)) < rest)


def texts_of(lengths: Tensor) -> list[str]:
    """Texts of so many tokens, of which the tokenizer adds two."""
    choices = (torch.randint(len(WORDS), (max(length - 2, 1),)) for length in lengths.tolist())
    return [" ".join(WORDS[index] for index in chosen.tolist()) for chosen in choices]
