"""The reader's own labelled texts, from a CSV file as people save it."""

from varlen_tutorial.teaching.own_data.pairs import read_pairs, split_pairs

__all__ = ["read_pairs", "split_pairs"]
