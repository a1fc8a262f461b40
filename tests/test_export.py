"""A recorded helper is right at other shapes than its example's, or it refuses."""

import io
import os
import warnings

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim
from torch.testing import assert_close

import varlen_tutorial as vt
from varlen_tutorial.recurrent.states import state_parts

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning",
    "ignore::FutureWarning",
    "ignore::UserWarning",
    # It is how torch says that a trace has frozen a value.
    "error::torch.jit.TracerWarning:varlen_tutorial",
)
EXAMPLE = [2, 4, 1], 4
OTHERS = [([9, 0, 3, 7, 7], 11), ([5, 2], 5), ([1], 2), ([0, 0], 3)]


def batch(lengths, width, form):
    """Data with NaN in its padding, and lengths, a mask like them, or a mask with holes."""
    lengths = torch.tensor(lengths)
    mask = torch.arange(width) < lengths[:, None]
    if form == "holes":
        mask = mask[:, torch.randperm(width)]
    data = torch.randn(*mask.shape, 3).masked_fill(~mask[..., None], torch.nan)
    return data, {"lengths": lengths, "mask": mask, "holes": mask.long()}[form]


class Masking(nn.Module):
    def forward(self, data, lengths):
        return (
            vt.length_mask(lengths),
            vt.length_mask(lengths, data.shape[1]),
            vt.position_ids(lengths, data.shape[1]),
            vt.fill_padding(data, lengths, -2.5),
            vt.masked_mean(data, lengths),
            vt.masked_max(data, lengths),
            vt.masked_softmax(data, lengths, dim=1),
            vt.masked_softmax(data.transpose(1, 2), lengths),
            vt.reverse_rows(data, lengths),
        )


class Recurrent(nn.Module):
    def __init__(self, run, rnn):
        super().__init__()
        self.run, self.rnn = run, rnn

    def forward(self, data, lengths):
        output, state = self.run(self.rnn, data, lengths)
        return output, vt.final_hidden(self.rnn, state), *state_parts(state)


def dynamic_shapes(example):
    return [dict.fromkeys(range(min(tensor.ndim, 2)), Dim.DYNAMIC) for tensor in example]


def in_onnxruntime(model_bytes):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model_bytes, options)

    def run(*inputs):
        feed = {spec.name: x.numpy() for spec, x in zip(session.get_inputs(), inputs, strict=True)}
        return tuple(map(torch.from_numpy, session.run(None, feed)))

    return run


def trace(model, example):
    return torch.jit.trace(model, example, check_trace=False)


def export(model, example):
    return torch.export.export(model, example, dynamic_shapes=dynamic_shapes(example)).module()


def compile_whole(model, example):
    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    if torch.__version__ < "2.10":  # later versions turn this on with fullgraph=True
        return torch._dynamo.config.patch(capture_scalar_outputs=True)(compiled.__call__)
    return compiled


def onnx(model, example):
    program = torch.onnx.export(
        model, example, dynamic_shapes=dynamic_shapes(example), dynamo=True, verbose=False
    )
    return in_onnxruntime(program.model_proto.SerializeToString())


def legacy_onnx(model, example):
    file, names = io.BytesIO(), ["data", "lengths"]
    axes = {name: list(range(min(x.ndim, 2))) for name, x in zip(names, example, strict=True)}
    torch.onnx.export(model, example, file, input_names=names, dynamic_axes=axes, dynamo=False)
    return in_onnxruntime(file.getvalue())


def assert_replays(recorded, model, form, shapes=OTHERS):
    for lengths, width in shapes:
        inputs = batch(lengths, width, form)
        assert_close(recorded(*inputs), model(*inputs), equal_nan=True)


def refused():
    return pytest.raises(Exception, match=r"out of (range|data bounds)|A length is|mask|Packing")


@pytest.mark.parametrize("form", ["lengths", "holes"])
@pytest.mark.parametrize("record", [trace, export, compile_whole, onnx, legacy_onnx])
def test_masking_is_right_at_other_shapes_and_still_checks_its_input(record, form):
    model = Masking().eval()
    recorded = record(model, batch(*EXAMPLE, form))
    # torch compiles afresh for a size of 1, which takes seconds and is the same code.
    assert_replays(recorded, model, form, OTHERS[:1] if record is compile_whole else OTHERS)
    data, lengths = batch(*OTHERS[0], form)
    for bad in (lengths * 2, -lengths):
        with refused():
            recorded(data, bad)


def test_compiled_gradients_are_free_of_the_padding():
    def pooled(data, mask):
        weights = vt.masked_softmax(data, mask, dim=1)
        return (vt.masked_mean(data * 2, mask) * vt.masked_max(weights, mask)).sum()

    data, mask = batch(*OTHERS[0], "mask")
    data.requires_grad_()
    compiled = torch.compile(pooled, fullgraph=True, backend="aot_eager")
    assert_close(*(torch.autograd.grad(run(data, mask), data) for run in (compiled, pooled)))


@pytest.mark.parametrize("record", [trace, legacy_onnx])
@pytest.mark.parametrize(
    ("run", "make", "form"),
    [
        (vt.run_rnn, lambda: nn.GRU(3, 5, bidirectional=True), "lengths"),
        (vt.run_rnn, lambda: nn.RNN(3, 5, batch_first=True), "mask"),
        (vt.fast_rnn, lambda: nn.LSTM(3, 5, 2, bidirectional=True, batch_first=True), "lengths"),
        (vt.fast_rnn, lambda: nn.GRU(3, 5, 2), "mask"),
    ],
)
def test_an_rnn_is_right_at_other_shapes_and_with_empty_rows(record, run, make, form):
    model = Recurrent(run, make()).eval()
    recorded = record(model, batch(*EXAMPLE, form))
    assert_replays(recorded, model, form)
    data, lengths = batch(*EXAMPLE, form)
    with refused():
        recorded(data, lengths + 1 if form == "lengths" else lengths.flip(1))


@pytest.mark.parametrize("record", [trace, legacy_onnx])
def test_pack_and_unpack_keep_their_width_and_pad_value(record):
    class ByHand(nn.Module):
        def __init__(self):
            super().__init__()
            self.gru = nn.GRU(3, 5)

        def forward(self, data, lengths):
            output, _ = self.gru(vt.pack(data, lengths))
            return tuple(vt.unpack(output, padding_value=-1))

    model = ByHand().eval()
    recorded = record(model, batch(*EXAMPLE, "lengths"))
    assert_replays(recorded, model, "lengths", [([9, 1, 3, 7, 7], 11), ([1], 2)])


def test_an_rnn_compiles_with_graph_breaks():
    model = Recurrent(vt.run_rnn, nn.GRU(3, 5, bidirectional=True))
    torch.compiler.reset()
    compiled = torch.compile(model, backend="eager", dynamic=True)
    assert_replays(compiled, model, "lengths", [EXAMPLE, OTHERS[0]])


def test_torch_export_refuses_an_rnn_and_says_what_works():
    with pytest.raises(RuntimeError, match="dynamo=False"):
        export(Recurrent(vt.run_rnn, nn.GRU(3, 5)), batch(*EXAMPLE, "lengths"))


@pytest.mark.parametrize(
    "call",
    [
        lambda data, lengths: tuple(vt.unpad(data, lengths)),
        lambda data, lengths: tuple(vt.pad(vt.unpad(data, lengths))),
        lambda data, lengths: tuple(vt.pad_left(vt.unpad(data, lengths))),
        lambda data, lengths: vt.masked_loss(F.mse_loss, data, 2 * data, lengths),
        lambda data, lengths: vt.restore_order(data, vt.sort_by_length(lengths).order),
        lambda data, lengths: vt.length_mask([data.shape[1], 1]),
    ],
)
def test_no_other_helper_freezes_a_trace(call):
    recorded = trace(call, batch(*EXAMPLE, "lengths"))
    assert_replays(recorded, call, "lengths", [([1, 0, 6], 7), ([0, 0, 0], 2)])


def test_a_trace_refuses_to_reorder_a_list():
    with warnings.catch_warnings(action="ignore"), pytest.raises(TypeError, match="freeze"):
        trace(lambda order: vt.restore_order([order, order + 1], order), torch.tensor([1, 0]))
