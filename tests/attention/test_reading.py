"""Rows as people hold them give the result of the rows alone, or a refusal that says why."""

import numpy as np
import pytest
import torch
import transformers as hf
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from tests.attention.zoo import CLOSE, LABELS, ROWS, alone, loss_alone, tiny, tiny_lm
from varlen_tutorial import concatenate, pad, pad_left, run_unpadded, unpadded_loss

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefg"]
QUERIES, TEXTS = ["a b", "c", "a b"], ["d e f g", "a", "g g"]
BOOKKEEPING = dict.fromkeys(
    ["return_offsets_mapping", "return_special_tokens_mask", "return_length"], True
)


@pytest.fixture(scope="module")
def tokenizer():
    return hf.BertTokenizer({word: number for number, word in enumerate(WORDS)})


@pytest.fixture
def model(device):
    return tiny_lm("gpt2", device)


@pytest.mark.filterwarnings("ignore:The rows run one at a time")
@pytest.mark.parametrize(
    ("family", "auto"),
    [
        ("bert", hf.AutoModel),
        ("bert", hf.AutoModelForSequenceClassification),
        ("ernie", hf.AutoModel),
    ],
    ids=["end to end", "in buckets", "one at a time"],
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"padding": True, "return_tensors": "pt"},
        {"padding": True, "padding_side": "left", "return_tensors": "np"},
        {"padding": "max_length", "max_length": 30, **BOOKKEEPING},
        {"truncation": True, "max_length": 30, "return_overflowing_tokens": True},
    ],
)
def test_a_tokenizers_pairs_keep_their_types(family, auto, options, tokenizer, device):
    model = tiny(family, device, auto, pad_token_id=0)
    pairs = zip(QUERIES, TEXTS, strict=True)
    expected = [model(**tokenizer(*pair, return_tensors="pt").to(device))[0][0] for pair in pairs]
    assert_close(run_unpadded(model, tokenizer(QUERIES, TEXTS, **options)), expected, **CLOSE)


@pytest.mark.parametrize("kind", [None, "pt", "np"])
def test_the_encoding_of_one_text_is_one_row(kind, tokenizer):
    model = tiny("bert")
    expected = model(**tokenizer("a b", "c", return_tensors="pt"))[0]
    assert_close(run_unpadded(model, tokenizer("a b", "c", return_tensors=kind)), list(expected))


@pytest.mark.parametrize("place", ["in the encoding", "padded", "unpadded"])
def test_labels_are_read_wherever_they_are_and_never_in_the_padding(model, place):
    ids, mask = pad_left(ROWS, total_length=10).to(model.device)
    ids, mask = (torch.cat([x, torch.zeros_like(x)], dim=1) for x in (ids, mask))  # both sides
    labels = torch.cat([pad_left(LABELS, padding_value=99, total_length=10).data] * 2, dim=1)
    labels[:, 10:] = -100
    encoding = {"input_ids": ids.masked_fill(~mask, 99), "attention_mask": mask}
    arguments = {
        "in the encoding": [encoding | {"labels": labels}],
        "padded": [encoding, labels],
        "unpadded": [encoding, LABELS],
    }
    assert_close(unpadded_loss(model, *arguments[place]), loss_alone(model), **CLOSE)


@pytest.mark.filterwarnings("ignore:The rows run one at a time")
@pytest.mark.parametrize("family", ["llama", "bloom", "olmo"])
def test_each_tokens_loss_stands_at_its_own_label(family, device):
    model = tiny_lm(family, device)
    rows, labels = [*ROWS, [*ROWS[0][:4], 5]], [*LABELS, [-100] * 4 + [5]]
    losses = unpadded_loss(model, rows, labels, reduction="none")
    assert [len(row) for row in losses] == [len(row) for row in rows]
    filled = filter(len, losses), alone(model, rows), filter(None, labels)
    for found, logits, row in zip(*filled, strict=True):
        targets = torch.tensor(row[1:], dtype=torch.int64).to(device)
        assert_close(found[1:], cross_entropy(logits[:-1], targets, reduction="none"), **CLOSE)
        assert found[0] == 0
    nothing = unpadded_loss(model, [[3], []], reduction="none")
    assert [x.tolist() for x in nothing] == [[0], []] and nothing[0].requires_grad
    assert unpadded_loss(model, [], reduction="none") == []


def test_rows_as_people_have_them(model):
    expected = alone(model, ROWS[:2])
    for convert in (tuple, torch.tensor, lambda row: np.array(row, np.uint16)):
        assert_close(run_unpadded(model, map(convert, ROWS[:2])), expected, **CLOSE)
    assert_close(run_unpadded(model, torch.tensor(ROWS[:1])), expected[:1], **CLOSE)


@pytest.mark.parametrize(
    "padded",
    [
        pad(ROWS[:2]).data,
        pad(ROWS[:2]).data.numpy(),
        pad(ROWS[:2]),
        pad_left(ROWS[:2]),
        concatenate(ROWS[:2]),
        {"input_ids": pad(ROWS[:2]).data},
        pad(ROWS[:2], padding_value=1).data.tolist(),  # the pad id
        list(pad_left(ROWS[:2], padding_value=2).data),  # the EOS id
        [[5, 6, 1], [5, 6, 7]],
        pad(ROWS[:1], padding_value=1, total_length=9).data,
    ],
)
def test_padding_with_no_mask_is_refused(model, padded):
    for run in (run_unpadded, unpadded_loss):
        with pytest.raises((TypeError, ValueError), match="'attention_mask': mask"):
            run(model, padded)


def test_pairs_that_have_lost_their_types_are_refused(tokenizer):
    model, pairs = tiny("bert", pad_token_id=0), tokenizer(QUERIES, TEXTS)
    for rows in (pairs.input_ids, {name: pairs[name] for name in ("input_ids", "attention_mask")}):
        with pytest.raises(ValueError, match="look like pairs"):
            run_unpadded(model, rows)
    singles = tokenizer(TEXTS).input_ids
    assert_close(run_unpadded(model, singles), alone(model, singles), **CLOSE)


def test_a_list_of_samples_is_read_like_their_columns(model):
    samples = [{"input_ids": x, "labels": y} for x, y in zip(ROWS, LABELS, strict=True)]
    assert_close(unpadded_loss(model, samples), loss_alone(model), **CLOSE)


def test_a_mask_of_ones_says_that_pad_ids_are_real(model):
    encoding = {"input_ids": [[4, 1, 1]], "attention_mask": [[1, 1, 1]]}
    assert_close(run_unpadded(model, encoding), alone(model, [[4, 1, 1]]))


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"position_ids": [[0, 0, 1]]}, r"fields \['position_ids'\], which would not reach"),
        ({"labels": [[3, 4, 5]]}, r"fields \['labels'\]"),
        ({"attention_mask": [[1, 0, 1]]}, r"attention_mask\[0\] has padding between"),
        ({"attention_mask": [[1, 1, 2]]}, "1 at real tokens"),
        ({"attention_mask": [[0, 0, -1e9]]}, "1 at real tokens"),
        ({"attention_mask": [[1, 1]]}, r"attention_mask\[0\] has 2 entries"),
        ({"token_type_ids": [[0, 0]]}, r"token_type_ids\[0\] has 2 entries"),
        ({"token_type_ids": [[0, 0, 2]]}, "token types run from 0 to 1"),
    ],
)
def test_a_bad_field_is_named(more, message):
    with pytest.raises(ValueError, match=message):
        run_unpadded(tiny("bert"), {"input_ids": [[3, 4, 5]], **more})


@pytest.mark.parametrize(
    ("rows", "labels", "error", "message"),
    [
        (["a text"], None, TypeError, r"rows\[0\] is text"),
        ({"ids": [[3]]}, None, ValueError, "no field 'input_ids'"),
        ([{"input_ids": [3]}, {"ids": [3]}], None, ValueError, "the same fields"),
        ([[3, 4, 5, 6]], [[0, 0, 1, 1]], ValueError, "looks like a mask"),
        ([[3, 4, 5, 6, 7]], [[-100, 5, 6, 7, 8]], ValueError, "shifted already"),
        (
            {"input_ids": [[1, 3, 4]], "attention_mask": [[0, 1, 1]]},
            [[3, 4, -100]],
            ValueError,
            "on the same side",
        ),
        ({"input_ids": [[3]], "labels": [[3]]}, [[3]], ValueError, "Give them once"),
        ({"input_ids": [[3]], "assistant_masks": [[1]]}, None, ValueError, "but no labels"),
        ([3, 4], None, ValueError, r"rows\[0\] is one number.* in a list: \[row\]"),
        ([[3, 4]], [3, 4], ValueError, r"labels\[0\] is one number.* in a list: \[row\]"),
        ([[3.0, 4.0]], None, TypeError, "integers"),
        ([torch.tensor([[3, 4]])], None, ValueError, r"row\[0\]"),
        ([[3], [], [17, 3]], None, ValueError, r"rows\[2\] holds 17"),
        ([[3, -100]], None, ValueError, r"rows\[0\] holds -100"),
        ([[3, 4]], [[3, -1]], ValueError, r"labels\[0\] holds -1,"),
        ([[3, 4]], [[3, 4], [5]], ValueError, "labels has 2 rows"),
        ([[3], [4, 5]], [[3, 4], [5]], ValueError, r"labels\[0\] has 2 entries"),
    ],
)
def test_bad_rows_are_named(model, rows, labels, error, message):
    with pytest.raises(error, match=message):
        unpadded_loss(model, rows, labels)
