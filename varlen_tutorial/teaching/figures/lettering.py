"""Drawing the reader's text as it is, though matplotlib takes dollar signs for formulas."""

from collections.abc import Iterable
from typing import Any

from matplotlib.backend_bases import RendererBase
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.text import Text

SMALLEST_SIZE = 4


class FittedText(Text):
    """Text that shrinks until it is at most one unit of its x axis wide."""

    def draw(self, renderer: RendererBase) -> None:
        (left, _), (right, _) = self.get_transform().transform([(0, 0), (0.88, 0)])
        if (width := self.get_window_extent(renderer).width) > right - left:
            self.set_fontsize(
                max(SMALLEST_SIZE, float(self.get_fontsize()) * (right - left) / width)
            )
        super().draw(renderer)


def literal(labels: Iterable[str]) -> tuple[list[str], dict[str, Any]]:
    """The labels, with □ for each character that no font has, and the options to draw them with."""
    labels = list(labels)
    text = "".join(labels).replace("\n", "")
    if text.isascii() and text.isprintable():
        return labels, {"parse_math": False}
    fonts, missing = fonts_for(text)
    boxes = dict.fromkeys(map(ord, missing), "□")
    return [label.translate(boxes) for label in labels], {"parse_math": False, "family": fonts}


def fonts_for(text: str, first: str = "DejaVu Sans") -> tuple[list[str], set[str]]:
    """``first``, then any installed fonts that ``text`` needs. Also the characters in none."""
    # Last Resort has a placeholder for every character, and a real glyph for none.
    installed = {
        font.name
        for font in fontManager.ttflist
        if (font.weight, font.style) == (400, "normal") and "Resort" not in font.name
    }
    fonts: list[str] = []
    missing = set(text)
    for name in [first, *sorted(installed)]:
        font = get_font(findfont(FontProperties(family=[name])))
        drawn = {character for character in missing if font.get_char_index(ord(character))}
        if drawn or not fonts:
            fonts.append(name)
        missing -= drawn
        if not missing:
            break
    return fonts, missing
