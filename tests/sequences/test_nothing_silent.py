"""Every value that goes into a batch comes out as it was, or the call is refused."""

import math
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils.rnn import pack_sequence
from torch.testing import assert_close

import varlen_tutorial as vt

each_pad = pytest.mark.parametrize("pad", [vt.pad, vt.pad_left])
HIDDEN = np.ma.array([1.0, -9999, 3], mask=[0, 1, 0])
PACKED = pack_sequence([torch.ones(2), torch.ones(1)], enforce_sorted=False)
TIMES = [1700000000.0, 1700000030.0, 1700000060.0]
FRAME = pd.DataFrame({"g": list("abaab"), "v": [1.5, 2, 3, 4, 5], "n": [1, 2, 3, 4, 5]})


@each_pad
@pytest.mark.parametrize(
    ("rows", "dtype", "message"),
    [
        ([[[], [1, 2, 3]]], None, r"sequences\[0\] cannot become"),
        ([[[[1]]], [[[], [2]]]], torch.float32, r"sequences\[1\] cannot become"),
        ([[np.ones(0), np.ones(2)]], None, "same shape"),
        ([[1.0], HIDDEN], None, r"sequences\[1\] has masked entries"),
        (HIDDEN[None], None, "masked entries"),
        ([[[1.0, 2.0, 3.0], HIDDEN]], None, "masked entries"),
        ([list(HIDDEN)], None, "masked entries"),
        ([[16777217], [0.5]], None, "holds 16777217, .* become 16777216"),
        ([[0.5], [0.5, -16777217]], None, r"sequences\[1\] holds -16777217"),
        ([[[0.5, 2**53 + 1]]], torch.float64, "holds 9007199254740993"),
        ([[1.0, 2**53 + 1]], torch.int64, "holds 9007199254740993"),
        ([[np.int64(16777217), 0.5]], None, "holds 16777217"),
        ([[torch.tensor(0.5), 16777217]], None, "holds 16777217"),
        ([[0.5, 10**30]], None, "cannot hold"),
        ([torch.ones(1).bfloat16(), [257]], None, "holds 257"),
        ([torch.tensor([16777217])], torch.float32, "holds 16777217"),
        ([pd.DataFrame({"time": [2**60 + 1], "v": [0.5]})], None, "holds 1152921504606846977"),
        ([TIMES], None, "holds 1700000030.0, .* become 1700000000.0"),
        ([[0.5], [], [1700000000.25]], None, r"sequences\[2\] holds 1700000000.25"),
        ([[[0.5, -1.7e12 - 1]]], None, "subtract a start time"),
        ([[2460000.51, 2460000.52]], None, "holds 2460000.52, .* become 2460000.5"),
        ([tuple(map(Decimal, TIMES))], None, "holds 1700000030.0"),
        ([torch.ones(1), pd.Series(TIMES)], None, r"sequences\[1\] holds 1700000030.0"),
        ([[torch.tensor(0.5), TIMES[1]]], None, "holds 1700000030.0"),
        ([torch.ones(1).half(), [2049.0]], None, "holds 2049.0"),
        (
            [FRAME[["v", "n"]], FRAME[["n", "v"]]],
            None,
            r"sequences\[1\] has the columns \['n', 'v'",
        ),
        ([[[1, 2]], FRAME[["v"]], FRAME[["n"]]], None, r"but sequences\[1\] has \['v'\]"),
        ([[pd.Series({"a": 1, "b": 2}), pd.Series({"b": 2, "a": 1})]], None, "has the columns"),
        ([torch.ones(1, 9).long(), torch.ones(1, 5).long()], None, r"tokenizer .* row\[0\]"),
        ([[1e39], [1.0]], None, "become inf"),
        ([np.array([-7e4])], torch.float16, "become -inf"),
        ([[-1]], torch.uint8, "become 255"),
        ([np.array([-1], "int8")], torch.uint8, "become 255"),
        ([torch.tensor([2**31])], torch.int32, "holds 2147483648"),
        ([[2**63]], None, "cannot hold"),
        ([np.ones(1, "uint16"), [70000]], None, "holds 70000"),
        ([[1, 2.7]], torch.int64, "holds 2.7"),
        ([torch.tensor([torch.nan])], torch.int64, "holds nan"),
        ([[0, 2]], torch.bool, "holds 2"),
        ([[1j]], torch.float32, "complex"),
        ([[1.0, None]], None, "cannot become"),
        ([pd.Series(pd.to_datetime(["2020-01-01"]))], None, "holds datetime64"),
        ([FRAME], None, "holds str"),
        (FRAME, None, "groupby"),
        (PACKED, None, "unpack"),
        ([PACKED, torch.ones(1)], None, "unpack"),
        (vt.pad([[1], [2, 3]]), None, "unpad"),
        (vt.pad_left([[1], [2, 3]]), None, "unpad"),
        ([[1]], float, r"torch\.float32"),
        ([[1]], np.int64, r"torch\.int64"),
        ([torch.ones(1)], "float32", r"torch\.float32"),
        ([torch.ones(1, 9), torch.ones(1, 5)], None, r"movedim\(-1, 0\)"),
    ],
)
def test_what_would_be_lost_is_refused(pad, rows, dtype, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pad(rows, dtype=dtype)


@pytest.mark.parametrize(
    ("rows", "dtype", "expected"),
    [
        ([[0.1], [16777218.0], [2**30]], None, torch.tensor([0.1, 16777218, 2**30])),
        ([TIMES], torch.float32, torch.tensor(TIMES)),
        ([TIMES], torch.float64, torch.tensor(TIMES, dtype=torch.float64)),
        ([np.array(TIMES)], None, torch.tensor(TIMES, dtype=torch.float64)),
        ([[0.3, 0.1 + 0.2, 312345.67, 9e5]], None, torch.tensor([0.3, 0.3, 312345.67, 9e5])),
        ([[2460000.51], [2460000.52]], None, torch.tensor([2460000.5, 2460000.5])),
        ([[-math.inf], [math.nan], [1e38]], None, torch.tensor([-math.inf, math.nan, 1e38])),
        ([[16777217], [0.5]], torch.float64, torch.tensor([16777217, 0.5], dtype=torch.float64)),
        ([np.array([2.0]), [3.0], [True]], torch.int8, torch.tensor([2, 3, 1], dtype=torch.int8)),
        ([np.ma.array([4], mask=[0])], None, torch.tensor([4])),
        ([np.array([4], ">i8"), np.array([5], object)], None, torch.tensor([4, 5])),
        ([[Decimal("0.5")], [1]], torch.float32, torch.tensor([0.5, 1])),
        ([[1j], [2]], None, torch.tensor([1j, 2])),
        ([[np.float32(1), 0.5]], None, torch.tensor([1, 0.5])),
        ([[1.5, torch.tensor(2.0)]], None, torch.tensor([1.5, 2])),
        ([pd.Series([4], index=[7], dtype="Int64"), [5]], None, torch.tensor([4, 5])),
        ([pd.Series([0.5], index=["a"]), torch.ones(1)], None, torch.tensor([0.5, 1])),
        ([pd.DataFrame({"a": [True], "b": [0.5]})], torch.float32, torch.tensor([1, 0.5])),
    ],
)
def test_what_can_be_kept_is_kept(rows, dtype, expected):
    assert_close(vt.pad(rows, dtype=dtype).data.flatten(), expected, rtol=0, atol=0, equal_nan=True)


numbers = st.integers(-(2**65), 2**65) | st.integers(-300, 300) | st.floats(allow_nan=False)
dtypes = [None, torch.bool, torch.uint8, torch.uint16, torch.int32, torch.half, torch.float64]


@settings(max_examples=300)
@given(st.lists(st.lists(numbers, max_size=2), min_size=1, max_size=2), st.sampled_from(dtypes))
def test_any_python_number_is_kept_rounded_as_a_float_or_refused(rows, dtype):
    try:
        data, _ = vt.pad(rows, dtype=dtype)
    except ValueError as error:
        assert "cannot hold" in str(error)
        return
    for row, found in zip(rows, data.tolist(), strict=True):
        for before, after in zip(row, found, strict=False):
            is_rounding = isinstance(before, float) and isinstance(after, float)
            assert after == (pytest.approx(before, rel=1e-3, abs=1e-7) if is_rounding else before)


@given(
    st.lists(st.lists(st.tuples(numbers, numbers).map(list), max_size=2), min_size=1, max_size=3)
)
def test_lists_read_together_equal_lists_read_one_by_one(rows):
    def outcome(rows):
        try:
            data, lengths = vt.pad(rows)
        except ValueError as error:
            return str(error)
        return data.dtype, data.tolist(), lengths.tolist()

    class Row(list):
        """Not a plain list, so it is read by itself."""

    assert outcome(rows) == outcome(list(map(Row, rows)))


def test_pandas_groups_are_rows():
    groups = [group for _, group in FRAME.groupby("g")]
    data, lengths = vt.pad([group.v for group in groups])
    assert data.tolist() == [[1.5, 3, 4], [2, 5, 0]]
    assert vt.pad([group[["v", "n"]] for group in groups]).data[1].tolist() == [
        [2, 2],
        [5, 5],
        [0, 0],
    ]
    assert vt.pad(FRAME.groupby("g").n.agg(list)).data.tolist() == [[1, 3, 4], [2, 5, 0]]
    assert_close(vt.masked_max(data, FRAME.groupby("g").size()), vt.masked_max(data, lengths))


def test_converted_rows_keep_their_gradients():
    rows = [torch.ones(n, dtype=torch.float64, requires_grad=True) for n in (2, 1)]
    (vt.pad(rows, dtype=torch.float32).data * torch.tensor([[1, 2], [3, 4]])).sum().backward()
    assert [row.grad.tolist() for row in rows] == [[1, 2], [3]]


@pytest.mark.parametrize("kind", ["uint16", "uint32", "uint64"])
def test_unsigned_ids_go_through_every_helper(kind):
    top = int(np.iinfo(kind).max)
    rows = [np.array(row, kind) for row in ([1, top, 2], [], [7])]
    data, lengths = vt.pad(rows, padding_value=top - 1)
    gap = top - 1
    results = [
        (data, [[1, top, 2], [gap] * 3, [7, gap, gap]]),
        (vt.pad_left([rows[2], [3, 4]]).data, [[0, 7], [3, 4]]),
        (torch.cat(vt.unpad(data, lengths)), [1, top, 2, 7]),
        (vt.fill_padding(data, lengths, top), [[1, top, 2], [top] * 3, [7, top, top]]),
        (vt.reverse_rows(data, lengths), [[2, top, 1], [gap] * 3, [7, gap, gap]]),
        (vt.masked_max(data, lengths), [top, 0, 7]),
        (vt.restore_order(data[0], [2, 0, 1]), [top, 2, 1]),
        (vt.unpack(vt.pack(data[::2], [3, 1])).data, [[1, top, 2], [7, 0, 0]]),
        (vt.Collate({0: 0})([(rows[2],), (rows[1],)])[0].data, [[7], [0]]),
    ]
    for found, expected in results:
        assert (found.dtype, found.tolist()) == (getattr(torch, kind), expected)


@pytest.mark.parametrize(("value", "stored"), [(-999, -1000), (-1e9, -998244352)])
def test_a_pad_value_is_rounded_as_the_api_page_says(value, stored):
    assert vt.pad([[1.0], []], padding_value=value, dtype=torch.bfloat16).data[1].item() == stored


@pytest.mark.parametrize(
    "results",
    [
        lambda data: nn.LSTM(3, 5, batch_first=True)(data)[1],
        lambda data: nn.LSTM(3, 5, 2, batch_first=True)(data),
        lambda data: nn.GRU(3, 5, batch_first=True)(data),
        lambda data: (data, torch.ones(len(data), dtype=torch.long)),
        lambda data: (data[:, 0, 0], data[:, 0, 1]),
        lambda data: (data.numpy(), list("abc")[: len(data)]),
        lambda data: (data.tolist(), data.tolist(), data.tolist()),
        lambda data: [data, torch.ones(len(data)), torch.ones(len(data))][: len(data)],
        lambda data: [data[:, 0, 0].long(), *[data[:, 0, 0]] * (len(data) - 1)],
    ],
)
@pytest.mark.parametrize("order", [[1, 0], [1, 2, 0]])
def test_several_batches_are_never_taken_for_rows(results, order):
    with pytest.raises(ValueError, match="one at a time"):
        vt.restore_order(results(torch.ones(len(order), 4, 3)), order)


@pytest.mark.parametrize(
    "pair",
    [
        ("a", "b"),
        [torch.ones(2, 3), torch.zeros(2, 3)],
        [torch.ones(4, 8, 8), torch.zeros(5, 8, 8)],
        [torch.ones(1, 2, 5), torch.zeros(1, 2, 5)],
        [np.ones(2), np.ones(2)],
        [[1, 2], [3, 4]],
    ],
)
def test_a_real_pair_of_rows_is_restored(pair):
    first, second = vt.restore_order(pair, [1, 0])
    assert first is pair[1] and second is pair[0]
