"""Making the sound of a telephone's keypad, and playing it in a notebook."""

import base64
import html
import io
import re
import wave

import torch
from IPython.display import display
from torch import Tensor

RATE = 8000
"""Samples in a second, as on a telephone line."""

# A key sounds two pitches at once, in hertz: one for its line of the keypad, one for its column.
PITCHES = {
    key: (low, high)
    for line, low in zip(("123", "456", "789", "*0#"), (697, 770, 852, 941), strict=True)
    for key, high in zip(line, (1209, 1336, 1477), strict=True)
    if key.isdigit()
}


def _between(least: float, most: float) -> float:
    return least + (most - least) * torch.rand((), dtype=torch.float64).item()


def _times(least: float, most: float) -> Tensor:
    """The time of each sample, in a stretch that lasts between so many seconds."""
    return torch.arange(int(RATE * _between(least, most)), dtype=torch.float64) / RATE


def dial(digits: str) -> Tensor:
    """``digits`` dialled at an uneven pace on a hissing line, as ``(1, samples)``.

    It draws on torch's random state, and a seed gives the same sound on every machine.
    """
    if not isinstance(digits, str):
        raise TypeError(f'digits must be a string, such as "042", but it is {digits!r:.40}.')
    digits = re.sub(r"[\s()+.-]", "", digits)  # as telephone numbers are written
    if unknown := [key for key in digits if key not in PITCHES]:
        raise ValueError(f"Only 0 to 9 can be dialled, but {digits!r} has {unknown[0]!r}.")
    # Processors differ in the last digit of a sine, so work in float64 and round that digit away.
    pieces = [torch.zeros_like(_times(0.05, 0.15))]
    for key in digits:
        angles = 2 * torch.pi * _times(0.08, 0.25)
        low, high = PITCHES[key]
        pieces.append(_between(0.1, 0.3) * ((low * angles).sin() + (high * angles).sin()))
        pieces.append(torch.zeros_like(_times(0.06, 0.2)))
    sound = torch.cat(pieces)
    hiss = 0.03 * (2 * torch.rand_like(sound) - 1)
    return (sound + hiss).float()[None]


def wav_bytes(clip: Tensor) -> bytes:
    """A WAV file of ``(samples,)`` or ``(1, samples)``, in 8 bits to keep the notebook small."""
    if clip.ndim == 0 or clip.shape[:-1] not in [(), (1,)]:
        raise ValueError(f"clip must be (samples,) or (1, samples), not {tuple(clip.shape)}.")
    if not (clip.abs() <= 1).all():
        raise ValueError("clip's samples must lie between -1 and 1. Divide it by its peak.")
    levels = (clip.detach().cpu().double() * 127).round() + 128
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(1)
        file.setframerate(RATE)
        file.writeframes(levels.byte().numpy().tobytes())
    return buffer.getvalue()


def play(clip: Tensor, *, alt: str) -> None:
    """Show a player for ``clip``, with ``alt`` as the text for readers who cannot hear it."""
    # IPython's Audio uses <source src>, which JupyterLab strips until a notebook is trusted.
    source = "data:audio/wav;base64," + base64.b64encode(wav_bytes(clip)).decode()
    player = f'<audio controls src="{source}" title="{html.escape(alt)}" style="max-width:100%">'
    display({"text/html": f"{player}</audio>", "text/plain": alt}, raw=True)
