import pytest
import torch

from varlen_tutorial.teaching import expect_error, gap, show, start_chapter
from varlen_tutorial.teaching.chapter import choose_device


def test_show_hides_what_differs_between_devices(capsys, device):
    show(x=torch.tensor([-1e-7, 0.50001], device=device, requires_grad=True) * 1, y=-1e-9)
    assert capsys.readouterr().out == "x: [0.0, 0.5]\ny: 0.0\n"


def test_expect_error_fails_without_the_error_it_expects():
    with pytest.raises(AssertionError, match="should have raised"), expect_error(ValueError):
        pass
    with pytest.raises(KeyError), expect_error(ValueError):
        raise KeyError


def test_gap_does_not_broadcast():
    with pytest.raises(ValueError, match="shapes differ"):
        gap(torch.ones(2), torch.ones(1))


def test_the_device_setting_overrides_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.delenv("VARLEN_DEVICE", raising=False)
    assert choose_device().type == "cuda"
    monkeypatch.setenv("VARLEN_DEVICE", " CPU ")
    assert choose_device().type == "cpu"


@pytest.mark.parametrize(("name", "message"), [("gpu", "Use cpu, cuda"), ("cuda", "finds no CUDA")])
def test_an_unusable_device_setting_is_named(monkeypatch, name, message):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setenv("VARLEN_DEVICE", name)
    with pytest.raises(ValueError, match=message):
        choose_device()


@pytest.mark.parametrize(("asked", "threads"), [("", 1), ("2", 2)])
def test_a_chapter_takes_one_thread_unless_the_reader_asks(asked, threads, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        start_chapter()
        assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
