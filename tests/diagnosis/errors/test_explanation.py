import pytest
from IPython.lib.pretty import pretty

from tests.diagnosis.errors import mistakes
from tests.diagnosis.errors.pastes import KNOWN
from tests.diagnosis.errors.running import mistake_error
from varlen_tutorial import explain
from varlen_tutorial.diagnosis.errors.catalogue import entries

TITLES = {entry.name: entry.title for entry in entries()}


@pytest.mark.parametrize(("name", "snippet", "cell"), mistakes.cases())
def test_a_mistake_is_known_in_any_form(name, snippet, cell):
    assert explain(mistake_error(snippet, cell)).title == TITLES[name]


@pytest.mark.parametrize("snippet", mistakes.UNRELATED)
def test_an_unrelated_error_is_unknown(snippet):
    error = mistake_error(snippet)
    assert explain(error) is None
    assert explain(str(error)) is None


@pytest.mark.parametrize("snippet", mistakes.LOOK_ALIKES)
def test_words_that_other_mistakes_share_give_only_a_guess(snippet):
    error = mistake_error(snippet)
    for found in (explain(error), explain(str(error))):
        assert found.certain is False
        assert "possibly" in found.cause


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (
            "lengths-off-cpu",
            "'lengths' argument should be a 1D CPU int64 tensor, but got 1D cuda:0 Long tensor",
        ),
        ("pad-id-out-of-range", "torch.AcceleratorError: CUDA error: device-side assert triggered"),
        ("pad-id-out-of-range", "thread: [6,0,0] Assertion `srcIndex < srcSelectDimSize` failed."),
        ("pad-label-out-of-range", "thread: [0,0,0] Assertion `t >= 0 && t < n_classes` failed."),
        ("mask-on-cpu", "expected self and mask to be on the same device, but got mask on cpu"),
        ("fill-overflows", "value cannot be converted to type at::Half without overflow"),
        ("input-axes", "LSTM: Expected input to be 2-D or 3-D but received 4-D tensor"),
        ("input-dtype", "input must have the type torch.float32, got type torch.float16"),
        ("classes-on-wrong-axis", "Expected target size (20, 11), got torch.Size([20, 10])"),
    ],
)
def test_messages_from_a_gpu_or_an_older_torch(name, message):
    assert explain(message).title == TITLES[name]


def test_an_error_wrapped_by_a_worker():
    error = mistake_error("list(DataLoader(rows[::-1], batch_size=4, num_workers=1))")
    assert "in DataLoader worker process" in str(error)
    for found in (explain(error), explain(str(error))):
        assert (found.title, found.certain) == (TITLES["stack-ragged"], True)


def test_the_frame_tells_apart_two_mistakes_with_one_message():
    bad_id = mistake_error("nn.Embedding(9, 3)(torch.tensor([-1]))")
    extra_length = mistake_error("pack(lengths=[7, 5, 2, 2, 1], enforce_sorted=False)")
    assert str(bad_id) == str(extra_length)
    assert (explain(bad_id).chapter, explain(extra_length).chapter) == (2, 4)
    assert explain(bad_id).alternatives == ()
    assert TITLES["lengths-and-rows-differ"] in explain(str(bad_id)).alternatives


def test_of_chained_exceptions_the_last_is_explained():
    known, unknown = ValueError(KNOWN), KeyError("ids")
    unknown.__cause__ = known
    assert explain(unknown) is None
    unknown.__cause__, known.__cause__ = None, unknown
    assert explain(known).chapter == 1


def test_an_exception_of_any_class_or_in_a_group():
    class Abort(Exception):
        pass

    with pytest.raises(Abort) as caught:
        raise Abort(f"Batch 7 failed: {KNOWN}")
    assert explain(caught.value) == explain(KNOWN)
    assert explain(ExceptionGroup("two tasks", [caught.value])) == explain(KNOWN)


@pytest.mark.parametrize("message", [KNOWN, "index out of range in self"])
def test_it_reads_the_same_printed_and_in_a_notebook(message):
    found = explain(message)
    assert pretty(found) == repr(found) == str(found)
    assert max(map(len, str(found).splitlines())) <= 88
    words = " ".join(str(found).split())
    for part in (found.title, found.cause, found.fix, f"chapter {found.chapter}", found.section):
        assert part in words
    assert all(title in words for title in found.alternatives)
    assert ("possibly" in words.lower()) is not found.certain


@pytest.mark.parametrize("value", [None, 3, b"index out of range in self", ValueError])
def test_other_arguments_are_refused(value):
    with pytest.raises(TypeError, match=f"exception or its text.*{type(value).__name__}"):
        explain(value)


@pytest.mark.parametrize(
    ("line", "found", "about_labels"),
    [
        ("return torch._C._nn.cross_entropy_loss(", "Float", True),
        ("return torch._C._nn.nll_loss_nd(", "Double", True),
        ("loss = criterion(logits, labels)", "Int", True),
        ("loss = torch.bmm(mask, data)", "Float", False),
    ],
)
def test_an_older_torchs_words_for_labels_are_not_read_into_a_product(line, found, about_labels):
    explanation = explain(
        "Traceback (most recent call last):\n"
        f'  File "train.py", line 9, in step\n    {line}\n'
        f"RuntimeError: expected scalar type Long but found {found}"
    )
    assert (explanation and explanation.title) == (TITLES["float-labels"] if about_labels else None)
