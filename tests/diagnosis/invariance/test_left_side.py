"""With side="left", real positions are picked out wherever the model has put them."""

import pytest
import torch

from tests.diagnosis.invariance.parts import NOT_CHECKED, WIDTH, causes, floats
from tests.diagnosis.invariance.test_awkward_outputs import FORMS, leaky
from varlen_tutorial import check_batch_invariance as check
from varlen_tutorial import masked_mean, pad, pad_left, unpad

LEFT_FORMS = {
    name: FORMS[name]
    for name in [
        "time first",
        "list of padded rows",
        "list of steps",
        "T * B",
        "B * heads",
        "a map",
        "a token in front",
    ]
} | {
    "real tokens": lambda x, real: x[real],
    "list of rows": unpad,
    "moved to the right": lambda x, real: pad(unpad(x, real)).data,
    "a fixed width": lambda x, real: torch.nn.functional.pad(x, (0, 0, 12 - x.shape[1], 0)),
    "the last step": lambda x, real: x[:, -1],
}


@pytest.mark.parametrize("name", LEFT_FORMS)
def test_every_form_of_output(name):
    def sound(x, real):
        return x + masked_mean(x, real)[:, None]

    form, samples = LEFT_FORMS[name], floats(4, 4, 2, 3)
    report = check(lambda x, real: form(sound(x, real), real), samples, side="left")
    assert report.ok, report
    assert ("real steps first" in str(report)) == (name == "moved to the right")
    report = check(lambda x, real: form(leaky(x, real), real), samples, side="left")
    assert causes(report) >= {WIDTH} and NOT_CHECKED not in causes(report), report


def test_the_model_gets_a_bool_mask_on_the_datas_device(device):
    def model(x, real):
        assert real.dtype == torch.bool and real.device == x.device and real[:, -1].all()
        return masked_mean(x, real)

    assert check(model, pad_left(floats()).to(device), side="left").ok


def test_what_is_sound_on_one_side_leaks_on_the_other():
    for step, side, other in [(0, "right", "left"), (-1, "left", "right")]:
        assert check(lambda x, _, t=step: x[:, t], floats(), side=side).ok
        assert WIDTH in causes(check(lambda x, _, t=step: x[:, t], floats(), side=other))
    with pytest.raises(ValueError, match="side is 'both'"):
        check(masked_mean, floats(), side="both")
