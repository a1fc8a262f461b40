"""The helpers for concatenated rows where there is no padding to save, and with many rows."""

from benchmarks import attention, embedding, finetuning
from benchmarks.settings import Settings
from varlen_tutorial.teaching.speed.results import Cases

NEARLY_EQUAL = attention.Shape(32, 100, 0.03, 8, 64)


def nearly_equal_rows(settings: Settings) -> Cases:
    sigma, lengths = NEARLY_EQUAL.sigma, settings.shortened(NEARLY_EQUAL.lengths())
    texts = embedding.made_up_texts(settings, 128, sigma)
    batches = embedding.contenders(settings, texts, "random", "ours")
    cases = {
        "attention": attention.contenders(settings, NEARLY_EQUAL, lengths, False, "padded", "ours"),
        "embedding": {"padded": batches["random"], "ours": batches["ours"]},
        "fine-tuning": finetuning.contenders(
            settings, finetuning.row_lengths(settings, 6, sigma), "padded", "ours"
        ),
    }
    return {name: settings.race(ways, 3, seconds=3, warm_up=False) for name, ways in cases.items()}


def more_rows(settings: Settings) -> Cases:
    shape = attention.SHAPES["sentences"]
    lengths, texts = settings.shortened(shape.lengths()), embedding.made_up_texts(settings, 64)
    few = finetuning.row_lengths(settings, 3)
    ways = {
        "attention": lambda n: attention.contenders(
            settings, shape, lengths.repeat(n), False, "ours"
        ),
        "embedding": lambda n: embedding.contenders(settings, texts * n, "ours"),
        "fine-tuning": lambda n: finetuning.contenders(settings, few.repeat(n), "ours"),
    }
    return {
        name: settings.race({f"×{n}": way(n)["ours"] for n in (1, 10)}, 3, seconds=2, warm_up=False)
        for name, way in ways.items()
    }
