"""Models that ``run_unpadded`` runs in padded buckets: a reranker with its head, and MPNet."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import torch
from torch import Tensor
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from benchmarks import embedding
from benchmarks.settings import Settings
from varlen_tutorial import run_unpadded
from varlen_tutorial.teaching.speed.results import Cases
from varlen_tutorial.teaching.speed.workloads import log_normal_lengths

RERANKER, MPNET = "cross-encoder/ms-marco-MiniLM-L6-v2", "sentence-transformers/all-mpnet-base-v2"
QUERY = "the cat sat on a mat"


def reranking_and_mpnet(settings: Settings) -> Cases:
    lengths = settings.shortened(log_normal_lengths(100, 40, 0.7, embedding.MOST_TOKENS))
    with embedding.source_of(RERANKER, settings) as source:
        reranking = _rerankers(source, settings.device, lengths)
    mpnet = embedding.contenders(settings, embedding.texts_of(lengths), model=MPNET)
    return {
        "reranking": settings.race(reranking, 7, warm_up=False),
        "MPNet": settings.race({way: mpnet[way] for way in reranking}, 3, warm_up=False),
    }


def _rerankers(
    source: str, device: torch.device, lengths: Tensor
) -> dict[str, Callable[[], object]]:
    """Each way from the texts to their scores, once it agrees with single pairs."""
    tokenizer = AutoTokenizer.from_pretrained(source)
    model = AutoModelForSequenceClassification.from_pretrained(source).to(device)

    @torch.inference_mode()
    def in_sorted_batches(texts: list[str]) -> Tensor:
        order = torch.tensor([len(text.split()) for text in texts]).argsort(stable=True)
        scores = []
        for indices in order.split(embedding.BATCH_SIZE):
            pairs = [(QUERY, texts[index]) for index in indices.tolist()]
            scores.append(
                model(**tokenizer(pairs, padding=True, return_tensors="pt").to(device))[0]
            )
        return torch.cat(scores)[order.argsort(), 0]

    @torch.inference_mode()
    def ours(texts: list[str]) -> Tensor:
        return torch.cat(run_unpadded(model, tokenizer([(QUERY, text) for text in texts])))

    ways: dict[str, Callable[[list[str]], Tensor]] = {"sorted": in_sorted_batches}
    if find_spec("sentence_transformers"):
        from sentence_transformers import CrossEncoder

        library = CrossEncoder(source, device=str(device), activation_fn=torch.nn.Identity())
        ways["encode"] = lambda texts: library.predict(
            [(QUERY, text) for text in texts], convert_to_tensor=True
        )
    ways |= {"ours": ours, "dense": in_sorted_batches}
    text_lengths = (lengths - len(QUERY.split()) - 1).clamp(min=3)  # the rest of each pair
    texts, dense = (
        embedding.texts_of(text_lengths),
        embedding.texts_of(embedding.even(text_lengths)),
    )
    alone = torch.cat([in_sorted_batches([text]) for text in texts[: embedding.CHECKED]])
    for way in ways.values():
        torch.testing.assert_close(way(texts[: embedding.CHECKED]), alone, atol=1e-3, rtol=0)
    return {name: partial(way, dense if name == "dense" else texts) for name, way in ways.items()}
