"""The sound and the figures of the chapter on speech."""

import io
import wave

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch

from varlen_tutorial.teaching.figures.speech import windows_figure
from varlen_tutorial.teaching.sound import RATE, dial, wav_bytes


def seeded_dial(digits):
    torch.manual_seed(0)
    return dial(digits)


@pytest.mark.parametrize(
    ("key", "pitches"),
    [("1", [697, 1209]), ("6", [770, 1477]), ("8", [852, 1336]), ("0", [941, 1336])],
)
def test_a_key_sounds_the_pitches_of_a_real_keypad(key, pitches):
    loudness = torch.fft.rfft(seeded_dial(key)[0], n=RATE).abs()  # one bin for each hertz
    found = [loudness[:1100].argmax().item(), 1100 + loudness[1100:].argmax().item()]
    assert found == pytest.approx(pitches, abs=2)


def test_a_number_may_be_written_as_people_write_it():
    assert torch.equal(seeded_dial(" +1 (555) 01-23\n"), seeded_dial("15550123"))


@pytest.mark.parametrize(
    ("digits", "error", "words"), [(42, TypeError, "a string"), ("4#2", ValueError, "has '#'")]
)
def test_what_cannot_be_dialled_is_named(digits, error, words):
    with pytest.raises(error, match=words):
        dial(digits)


def test_the_file_holds_the_clip():
    clip = torch.cat([seeded_dial("29")[0], torch.tensor([-1.0, 1.0])])
    with wave.open(io.BytesIO(wav_bytes(clip))) as file:
        assert (file.getframerate(), file.getnchannels(), file.getsampwidth()) == (RATE, 1, 1)
        levels = np.frombuffer(file.readframes(file.getnframes()), np.uint8)
    torch.testing.assert_close((torch.tensor(levels) - 128.0) / 127, clip, atol=0.004, rtol=0)


def test_the_stored_sound_does_not_hang_on_the_last_digit_of_a_sine(monkeypatch):
    """nbval compares the player's bytes, and another processor's sine is not quite ours."""
    ours, sine = wav_bytes(seeded_dial("4400918")), torch.Tensor.sin
    monkeypatch.setattr(torch.Tensor, "sin", lambda x: sine(x) + 8 * torch.finfo(x.dtype).eps)
    theirs = wav_bytes(seeded_dial("4400918"))
    assert theirs == ours


@pytest.mark.parametrize(
    ("clip", "words"),
    [
        (torch.zeros(2, 5), r"not \(2, 5\)"),
        (torch.tensor([0.0, 1.5]), "between -1 and 1"),
        (torch.tensor([torch.nan]), "between -1 and 1"),
    ],
)
def test_a_clip_that_would_play_wrongly_is_refused(clip, words):
    with pytest.raises(ValueError, match=words):
        wav_bytes(clip)


@pytest.mark.parametrize(("length", "window", "hop"), [(10, 6, 2), (11, 4, 3)])
def test_the_figure_marks_the_frames_in_which_torch_reads_padding(length, window, hop):
    def frames(row, center):
        return torch.stft(row, window, hop, None, torch.ones(window), center, return_complex=True).T

    row = torch.arange(1.0, length + 1)
    padded = torch.cat([row, torch.zeros(6)])
    figure = windows_figure(length, len(padded), window, hop)
    for axes, center in zip(figure.axes, (False, True), strict=True):
        pairs = zip(frames(row, center), frames(padded, center), strict=False)
        changed = [not torch.allclose(alone, batched, atol=1e-3) for alone, batched in pairs]
        labels = [text.get_text() for text in axes.texts if text.get_text()]
        assert ["padding" in label for label in labels] == changed
    plt.close(figure)
