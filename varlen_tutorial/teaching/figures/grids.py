"""Drawing batches as grids of labelled boxes: one colour per row, and padding hatched grey."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from varlen_tutorial.teaching.figures.lettering import FittedText, literal
from varlen_tutorial.teaching.palette import INK, PAD_EDGE, PAD_FILL, PAD_HATCH, row_colour


class Box(NamedTuple):
    """One position in a grid. ``row`` chooses its colour, and None makes it padding."""

    label: str = ""
    row: int | None = None
    marked: bool = False


def padded_boxes(rows: Sequence[Sequence[object]], width: int | None = None) -> list[list[Box]]:
    """The boxes of ``rows`` padded on the right, each labelled with its token."""
    width = max(map(len, rows)) if width is None else width
    return [
        [Box(str(token), index) for token in row] + [Box()] * (width - len(row))
        for index, row in enumerate(rows)
    ]


def row_names(count: int) -> list[str]:
    """The labels "row 0", "row 1" and so on."""
    return [f"row {row}" for row in range(count)]


def hide_frame(axes: Axes) -> None:
    """Keep the tick labels, and hide the ticks and the border."""
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def shade_padding(axes: Axes, length: int, width: int) -> None:
    """Hatch the padded steps of a line plot whose x axis counts steps."""
    axes.axvspan(length - 0.5, width - 0.5, fc=PAD_FILL, ec="white", hatch=PAD_HATCH)


def draw_arrow(axes: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    """Draw an arrow between two points of a grid."""
    style = {"arrowstyle": "-|>", "color": INK, "lw": 1.3, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", xy=end, xytext=start, arrowprops=style, annotation_clip=False)


def draw_box(axes: Axes, x: float, y: float, box: Box, *, font_size: float = 11) -> None:
    """Draw ``box`` in the unit square whose top left corner is ``(x, y)``."""
    corner, side = (x + 0.05, y + 0.05), 0.9
    if box.row is None:
        axes.add_patch(Rectangle(corner, side, side, fc=PAD_FILL, ec=PAD_EDGE, hatch=PAD_HATCH))
    else:
        axes.add_patch(Rectangle(corner, side, side, fc=row_colour(box.row), ec=INK, lw=0.5))
    if box.marked:
        axes.add_patch(Rectangle(corner, side, side, fill=False, ec=INK, lw=2.5))
    backing = {"fc": PAD_FILL, "ec": "none", "pad": 1} if box.row is None else None
    [label], options = literal([box.label])
    options |= {"ha": "center", "va": "center", "size": font_size, "bbox": backing}
    axes.add_artist(FittedText(x + 0.5, y + 0.52, label, clip_on=False, in_layout=False, **options))


def draw_grid(
    axes: Axes,
    grid: Sequence[Sequence[Box]],
    *,
    title: str = "",
    row_names: Sequence[str] = (),
    column_names: Sequence[str] = (),
    box_height: float = 1.0,
    font_size: float = 11,
) -> None:
    """Fill ``axes`` with ``grid``. A ``box_height`` under 1 makes wide boxes, for words."""
    for y, line in enumerate(grid):
        for x, box in enumerate(line):
            draw_box(axes, x, y, box, font_size=font_size)
    axes.set(xlim=(0, max(map(len, grid))), ylim=(len(grid), 0), aspect=box_height)
    [title], options = literal([title])
    axes.set_title(title, **options)
    for axis, names in [(axes.yaxis, row_names), (axes.xaxis, column_names)]:
        labels, options = literal(names)
        axis.set_ticks([place + 0.5 for place in range(len(labels))], labels, **options)
    hide_frame(axes)
