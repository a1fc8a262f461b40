"""Batches that expose mistakes, and a comparison that covers gradients."""

import torch
from hypothesis import strategies as st
from torch.testing import assert_close

any_lengths = st.lists(st.integers(0, 7), min_size=1, max_size=6)
packable_lengths = st.lists(st.integers(1, 7), min_size=1, max_size=40)
feature_shapes = st.sampled_from([(), (3,), (2, 3)])
poisons = st.sampled_from([torch.nan, torch.inf, -torch.inf, 1e4])


def poisoned_batch(lengths, features=(3,), poison=torch.nan, *, dtype=torch.float64, device="cpu"):
    """Random rows with `poison` in the padding, one step wider than the longest row."""
    data = torch.randn(len(lengths), max(lengths) + 1, *features).to(device, dtype)
    for row, length in enumerate(lengths):
        data[row, length:] = poison
    return data.requires_grad_()


def rows_of(data, lengths):
    return [row[:length] for row, length in zip(data, lengths, strict=True)]


def assert_same_values_and_gradients(actual, expected, inputs, **tolerances):
    assert_close(actual, expected, **tolerances)
    upstream = torch.randn_like(expected)
    gradients = [
        torch.autograd.grad(result, inputs, upstream, retain_graph=True, materialize_grads=True)
        for result in (actual, expected)
    ]
    assert_close(*gradients, **tolerances)
