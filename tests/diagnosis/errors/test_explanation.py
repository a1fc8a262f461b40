import pytest
from IPython.lib.pretty import pretty

from tests.diagnosis.errors import mistakes
from tests.diagnosis.errors.pastes import KNOWN
from tests.diagnosis.errors.running import mistake_error
from varlen_tutorial import explain
from varlen_tutorial.diagnosis.errors.catalogue import entries

TITLES = {entry.name: entry.title for entry in entries()}
NOT_LONG = "expected scalar type Long but found Float"
TWO_DEVICES = "Expected all tensors to be on the same device, but found at least two devices"
INDEX_ON_GPU = "indices should be either on cpu or on the same device as the indexed tensor (cpu)"


@pytest.mark.parametrize(("name", "snippet", "cell"), mistakes.cases())
def test_a_mistake_is_known_in_any_form(name, snippet, cell):
    assert explain(mistake_error(snippet, cell)).title == TITLES[name]


@pytest.mark.parametrize("snippet", mistakes.UNRELATED)
def test_an_unrelated_error_is_unknown(snippet):
    error = mistake_error(snippet)
    assert explain(error) is None
    assert explain(str(error)) is None


@pytest.mark.parametrize("snippet", mistakes.LOOK_ALIKES)
def test_a_common_message_needs_a_sign_of_sequences(snippet):
    error = mistake_error(snippet)
    assert explain(error) is None
    alone = explain(str(error))
    assert alone is None or (alone.candidates and not alone.certain)


@pytest.mark.parametrize(("snippet", "names"), mistakes.UNDECIDED.items())
def test_evidence_that_fits_several_entries_favours_none(snippet, names):
    found = explain(mistake_error(snippet))
    assert found.alternatives == tuple(TITLES[name] for name in names)
    assert found.title not in TITLES.values()


def test_a_common_message_alone_gets_its_candidates_and_how_to_tell_them_apart():
    found = explain(
        "The size of tensor a (7) must match the size of tensor b (5) at non-singleton dimension 1"
    )
    assert not found.certain and found.title not in TITLES.values()
    assert TITLES["narrower-than-mask"] in found.alternatives
    assert found.alternatives == tuple(one.title for one in found.candidates)
    printed = " ".join(str(found).split())
    for one in found.candidates:
        assert one.title in found.cause and one.when in found.fix
        assert all(part in printed for part in (one.title, one.when, one.fix, one.section))


@pytest.mark.parametrize(("got", "doubled"), [(32, True), (320, False), (48, False), (8, False)])
def test_the_sizes_are_evidence(got, doubled):
    found = explain(mistake_error(f"output = torch.ones(4, {got}); nn.Linear(16, 5)(output)"))
    assert (found and found.title) == (TITLES["two-directions-into-linear"] if doubled else None)


def test_the_names_of_folders_and_of_torchs_own_variables_are_no_evidence():
    text = (
        'File "/home/lstm/tokens/train.py", line 3, in step\n    self.layer(x)\n'
        'File "/lib/site-packages/torch/nn/functional.py", line 9, in f\n    g(x, lengths)\n'
        "RuntimeError: running_mean should contain 7 elements not 3"
    )
    assert explain(text) is None
    assert explain(text.replace("layer(x)", "layer(tokens)")).title == TITLES["channels-first"]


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
    found = explain(message)
    assert TITLES[name] in (found.title, *found.alternatives)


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


@pytest.mark.parametrize("message", [KNOWN, "Target -1 is out of bounds."])
def test_it_reads_the_same_printed_and_in_a_notebook(message):
    found = explain(message)
    assert pretty(found) == repr(found) == str(found)
    assert max(map(len, str(found).splitlines())) <= 88
    words = " ".join(str(found).split())
    for part in (found.title, found.cause, found.fix, f"chapter {found.chapter}", found.section):
        assert part in words
    assert ("possibly" in words.lower()) is not found.certain


@pytest.mark.parametrize("value", [None, 3, b"index out of range in self", ValueError])
def test_other_arguments_are_refused(value):
    with pytest.raises(TypeError, match=f"exception or its text.*{type(value).__name__}"):
        explain(value)


@pytest.mark.parametrize(
    ("name", "line", "message"),
    [
        ("float-labels", "criterion(logits.view(-1, 5), tags.view(-1))", NOT_LONG),
        (None, "torch.bmm(mask, data)", NOT_LONG),
        ("mask-on-cpu", "(output * mask).sum(1)", TWO_DEVICES),
        ("index-on-other-device", "output.gather(1, lengths - 1)", TWO_DEVICES),
        (None, "self.fc(x)", TWO_DEVICES),
        ("index-on-other-device", "lengths[order]", INDEX_ON_GPU),
        (None, "boxes[keep]", INDEX_ON_GPU),
    ],
)
def test_the_line_decides_for_a_message_from_a_gpu_or_an_older_torch(name, line, message):
    found = explain(f'  File "train.py", line 9, in step\n    {line}\nRuntimeError: {message}')
    assert (found and found.title) == TITLES.get(name)
