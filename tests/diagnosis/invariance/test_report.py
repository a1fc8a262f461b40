import pytest
import torch
from torch import nn

from tests.diagnosis.invariance.parts import Net, floats, gru, mean
from tests.diagnosis.invariance.zoo import LEAKY
from varlen_tutorial import check_batch_invariance as check


def test_the_text_names_cause_output_row_size_place_fix_and_chapter():
    model = Net(lambda m, x, n: {"mean": m.head(x.mean(1))}, head=nn.Identity())
    text = " ".join(str(check(model, [[1.0, 2.0, 6.0], [4.0]])).split())
    assert text.startswith("Failed: a row's result depends on the pad value and the padded width.")
    assert "Padded width: output['mean'] of sample 1 (1 step) moves by 2.7 when" in text  # 4 - 4/3
    assert "First wrong: in Net, before head (Identity)." in text
    assert "masked_mean" in text and "chapter 7" in text


def test_raise_if_failed_and_truth():
    passed, failed = check(mean, floats()), check(lambda x, n: x.mean(1), floats())
    assert passed and not failed
    assert passed.raise_if_failed() is None
    with pytest.raises(AssertionError) as raised:
        failed.raise_if_failed()
    assert str(raised.value) == str(failed)


def test_names_stay_text_in_html():
    name = "<img src=x>"
    layers = nn.ModuleDict({name: gru()})
    html = check(
        Net(lambda m, x, n: {name: m.layers[name](x)}, layers=layers), floats()
    )._repr_html_()
    assert "<img" not in html and html.count("&lt;img src=x&gt;") == 3


def test_the_report_does_not_depend_on_the_random_state():
    specimen = LEAKY["BatchNorm of padding, with dropout"]
    model, samples = specimen.build(), specimen.samples()
    first = check(model, samples)
    torch.manual_seed(1)
    assert check(model, samples) == first


def test_a_long_report_is_cut_short_and_says_so():
    report = check(lambda x, n: tuple(x.sum(1) * k for k in range(1, 21)), floats())
    assert len(report.findings) == 20 and "8 more in .findings" in str(report)
