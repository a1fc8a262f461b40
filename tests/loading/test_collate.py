from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.testing import assert_close
from torch.utils.data import DataLoader, default_collate
from torch.utils.data._utils.pin_memory import pin_memory

from varlen_tutorial import BucketBatchSampler, Collate, Padded, unpad

COLLATE = Collate({"ids": 0, "frames": -1.5})


class Pair(NamedTuple):
    ids: list
    label: int


def make_samples():
    return [
        {
            "ids": list(range(length)),
            "frames": torch.arange(frames * 2.0).view(frames, 2),
            "label": index,
            "point": np.array([index, 0.5]),
            "name": "x" * index,
            "extra": {"weight": index / 2},
        }
        for index, (length, frames) in enumerate([(2, 1), (0, 4), (5, 3), (1, 0)])
    ]


def test_each_ragged_field_has_its_own_padding_and_lengths():
    samples = make_samples()
    batch = COLLATE(samples)
    assert list(batch) == list(samples[0])
    for field, dtype in [("ids", torch.int64), ("frames", torch.float32)]:
        rows = [torch.as_tensor(sample[field], dtype=dtype) for sample in samples]
        assert isinstance(batch[field], Padded)
        assert_close(batch[field].data, pad_sequence(rows, True, COLLATE.padded[field]))
        assert batch[field].lengths.tolist() == [len(row) for row in rows]
    assert [sample["ids"] for sample in samples] == [s["ids"] for s in make_samples()]


def test_other_fields_come_back_as_from_default_collate():
    samples = make_samples()
    batch = COLLATE(samples)
    assert batch["name"] == ["", "x", "xx", "xxx"]
    for field in ("label", "point", "extra"):
        assert_close(batch[field], default_collate([s[field] for s in samples]))


@pytest.mark.parametrize(("make", "kind"), [(tuple, tuple), (list, tuple), (Pair._make, Pair)])
def test_tuple_samples(make, kind):
    batch = Collate({0: 9})([make([[1, 2], 7]), make([[3], 8])])
    (data, lengths), labels = batch
    assert type(batch) is kind
    assert data.tolist() == [[1, 2], [3, 9]]
    assert (lengths.tolist(), labels.tolist()) == ([2, 1], [7, 8])


def test_declared_lists_of_equal_length_are_not_transposed():
    batch = Collate({"ids": 0})([{"ids": [1, 2, 3]}, {"ids": [4, 5, 6]}])
    assert batch["ids"].data.tolist() == [[1, 2, 3], [4, 5, 6]]


def test_fields_are_matched_by_key_and_not_by_order():
    batch = Collate({"a": 0})([{"a": [1], "b": 2}, {"b": 4, "a": [3]}])
    assert (batch["a"].data.tolist(), batch["b"].tolist()) == ([[1], [3]], [2, 4])


def test_gradients_flow_and_data_stays_on_its_device(device):
    rows = [torch.ones(n, device=device, requires_grad=True) for n in (1, 3)]
    ((data, lengths),) = Collate({0: 0})([(row,) for row in rows])
    (data * torch.arange(6, device=device).view(2, 3)).sum().backward()
    assert [row.grad.tolist() for row in rows] == [[0], [3, 4, 5]]
    assert lengths.device.type == "cpu"


@pytest.mark.parametrize(
    "values",
    [
        ([1, 2], [3]),
        ([], [3]),
        (torch.ones(2), torch.ones(3)),
        (np.ones((2, 3)), np.ones((2, 4))),
        (["two", "words"], ["one"]),
        ([[1], [2, 3]], [[1, 2], [3]]),
        ({"inner": [1]}, {"inner": [1, 2]}),
        (1, [1, 2]),
    ],
)
def test_a_ragged_field_that_was_not_declared_is_named(values):
    samples = [{"ids": [1], "tags": value} for value in (values[0], *values)]
    with pytest.raises(ValueError, match=r"Field 'tags' is ragged.* in sample 2"):
        Collate({"ids": 0})(samples)


@pytest.mark.parametrize(
    ("samples", "error", "message"),
    [
        ([], ValueError, "samples is empty"),
        ([torch.ones(2)], TypeError, "Tensor, not a dict or a tuple.*collate_fn=pad"),
        ([{"id": [1]}], ValueError, r"'ids', but the samples' fields are \['id'\]"),
        ([([1], 0)], ValueError, r"'ids', but the samples' fields are \[0, 1\]"),
        ([{"ids": [1]}, {"ids": [1], "y": 0}], ValueError, "Sample 1 .*'y'"),
        ([{"ids": [1], "y": 0}, {"ids": [1]}], ValueError, "Sample 1 .*'y'"),
        ([{"ids": [1], "y": None}], TypeError, "In field 'y'"),
        ([{"ids": [1], "y": 0}, {"ids": [1], "y": None}], TypeError, "'y'"),
        ([{"ids": "text"}], (TypeError, ValueError), "In field 'ids'"),
        ([{"ids": [[1]]}, {"ids": [[1, 2]]}], ValueError, "In field 'ids'"),
    ],
)
def test_bad_samples_are_explained(samples, error, message):
    with pytest.raises(error, match=message):
        Collate({"ids": 0})(samples)


def test_a_list_of_names_is_refused():
    with pytest.raises(TypeError, match="map each ragged field to its pad value"):
        Collate(["ids"])


def test_spawned_workers_follow_the_sampler_from_epoch_to_epoch():
    samples = [{"ids": [index] * (index % 7), "index": index} for index in range(30)]
    sampler = BucketBatchSampler([len(s["ids"]) for s in samples], max_tokens=12)
    loader = DataLoader(
        samples,
        batch_sampler=sampler,
        collate_fn=Collate({"ids": -1}),
        num_workers=1,
        multiprocessing_context="spawn",
        persistent_workers=True,
        pin_memory=torch.cuda.is_available(),
    )
    for epoch in range(2):
        sampler.set_epoch(epoch)
        for batch, planned in zip(loader, sampler, strict=True):
            assert batch["index"].tolist() == planned
            rows = [row.tolist() for row in unpad(*batch["ids"])]
            assert rows == [samples[index]["ids"] for index in planned]
            assert batch["ids"].data.is_pinned() == torch.cuda.is_available()


def test_the_pinning_step_reaches_the_data_and_keeps_the_batch_whole(monkeypatch):
    # Real pinning needs a GPU, so this marks each tensor that torch would pin.
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor, *_: -tensor)
    padded, labels = pin_memory(Collate({0: 0})([([1, 2], 7), ([3], 8)]))
    assert isinstance(padded, Padded)
    assert (padded.data.tolist(), labels.tolist()) == ([[-1, -2], [-3, 0]], [-7, -8])
