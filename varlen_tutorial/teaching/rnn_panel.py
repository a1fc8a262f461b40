"""A panel of plain ipywidgets that runs a real RNN on a padded and on a packed batch."""

import base64
from html import escape
from typing import Any

import ipywidgets
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor, nn

from varlen_tutorial.recurrent.run import run_rnn
from varlen_tutorial.sequences.lengths import Integers, as_lengths
from varlen_tutorial.sequences.padding import fill_padding
from varlen_tutorial.teaching.explorers.shown_lengths import ShownLengths
from varlen_tutorial.teaching.explorers.stand_in import leave_stand_in
from varlen_tutorial.teaching.figures.display import SCREEN_PIXELS_PER_INCH, figure_png
from varlen_tutorial.teaching.palette import INK, LINE_COLOURS, PAD_EDGE, PAD_FILL, PAD_HATCH

WIDTH = 8
_SEED = 122  # Most random cells of size 1 forget so fast that the gaps are hard to see.
_CELLS = {"RNN": nn.RNN, "GRU": nn.GRU, "LSTM": nn.LSTM}
_DIRECTIONS = ("forward", "backward")
_FIGURE_SIZE = (6.0, 4.8)
_PIXELS = round(_FIGURE_SIZE[0] * SCREEN_PIXELS_PER_INCH)


class RnnPanel(ipywidgets.VBox):
    """Plot an RNN's states on a padded batch against its states on the packed one.

    Where no kernel runs, as on the website, the panel shows as its current figure.

    Args:
        device: Where the RNN runs.

    Attributes:
        sliders: One for the length of each of the three rows.
        cell: Chooses ``"RNN"``, ``"GRU"`` or ``"LSTM"``.
        direction: Chooses ``"One-way"`` or ``"Bidirectional"``.
        figure: The figure that is showing.

    Example:
        >>> panel = RnnPanel("cpu")
        >>> panel.cell.value = "LSTM"
        >>> panel
        RnnPanel(lengths=[8, 5, 2], cell='LSTM', direction='Bidirectional')
    """

    def __init__(self, device: torch.device | str) -> None:
        self._device = torch.device(device)
        self.sliders = tuple(
            ipywidgets.IntSlider(
                length, 1, WIDTH, description=f"row {row}", continuous_update=False
            )
            for row, length in enumerate([WIDTH, 5, 2])
        )
        self.cell = ipywidgets.Dropdown(options=list(_CELLS), value="GRU", description="cell")
        self.direction = ipywidgets.Dropdown(
            options=["One-way", "Bidirectional"], value="Bidirectional", description="direction"
        )
        self._picture = ipywidgets.HTML()  # An Image widget has no alt text.
        columns = [ipywidgets.VBox(self.sliders), ipywidgets.VBox([self.cell, self.direction])]
        super().__init__([ipywidgets.Box(columns, layout={"flex_flow": "wrap"}), self._picture])
        for control in (*self.sliders, self.cell, self.direction):
            control.observe(self._redraw, "value")
        self._redraw()

    @property
    def lengths(self) -> list[int]:
        """The lengths that the sliders show. Setting them moves the sliders."""
        return ShownLengths(slider.value for slider in self.sliders)

    @lengths.setter
    def lengths(self, lengths: Integers) -> None:
        values = as_lengths(lengths).tolist()
        if len(values) != len(self.sliders) or not all(1 <= value <= WIDTH for value in values):
            raise ValueError(
                f"lengths is {values}, but the panel has {len(self.sliders)} rows "
                f"of 1 to {WIDTH} steps."
            )
        for slider, value in zip(self.sliders, values, strict=True):
            slider.value = value

    def __repr__(self) -> str:
        settings = f"cell={self.cell.value!r}, direction={self.direction.value!r}"
        return f"RnnPanel(lengths={self.lengths}, {settings})"

    def _redraw(self, _change: Any = None) -> None:
        rnn, data = rnn_and_data(self.cell.value, self.direction.value == "Bidirectional")
        rnn, data = rnn.to(self._device), fill_padding(data.to(self._device), self.lengths)
        with torch.no_grad():
            padded, _ = rnn(data)
            packed, _ = run_rnn(rnn, data, self.lengths)
        self.figure = _draw_states(padded.cpu(), packed.cpu(), self.lengths)
        self._png = base64.b64encode(figure_png(self.figure)).decode()
        self._picture.value = (
            f'<img src="data:image/png;base64,{self._png}" alt="{escape(self._alt())}" '
            f'width="{_PIXELS}" style="max-width: 100%">'
        )

    def _alt(self) -> str:
        backward = " Backward, a padded row starts in its padding, so it differs at real steps too."
        return (
            f"The state of a {self.direction.value.lower()} {self.cell.value} at each step of rows "
            f"of lengths {self.lengths}, padded to {WIDTH} and packed. Forward, the two agree "
            "until a row ends, and then only the padded run carries on."
            + (backward if self.direction.value == "Bidirectional" else "")
        )

    def _repr_mimebundle_(self, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        leave_stand_in(self._picture.value)
        data = {**super()._repr_mimebundle_(**kwargs), "image/png": self._png}
        return data, {"image/png": {"alt": self._alt(), "width": _PIXELS}}


def rnn_and_data(cell: str, bidirectional: bool) -> tuple[nn.RNNBase, Tensor]:
    """An RNN with a state of one number, and three full rows. Both are the same every time."""
    # Only the CPU's generator is used, and the chapter gets it back as it was.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(_SEED)
        data = 2 * torch.randn(3, WIDTH, 1)
        return _CELLS[cell](1, 1, batch_first=True, bidirectional=bidirectional), data


def _draw_states(padded: Tensor, packed: Tensor, lengths: list[int]) -> Figure:
    """One plot for each row and direction. Both outputs are ``(B, T, directions)``."""
    figure = Figure(figsize=_FIGURE_SIZE, layout="constrained")
    plots = figure.subplots(len(lengths), padded.shape[2], sharex=True, sharey="col", squeeze=False)
    for row, length in enumerate(lengths):
        plots[row, 0].set_ylabel(f"row {row}")
        for direction, axes in enumerate(plots[row]):
            _draw_row(axes, padded[row, :, direction], packed[row, :length, direction], direction)
    for axes in plots[-1]:
        axes.set(xlabel="step", xticks=range(WIDTH), xlim=(-0.5, WIDTH - 0.5))
    handles, labels = plots[0, 0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=4, columnspacing=1.2)
    return figure


def _draw_row(axes: Axes, padded: Tensor, packed: Tensor, direction: int) -> None:
    length = len(packed)
    axes.plot(packed, "o-", color=LINE_COLOURS[0], linewidth=3, markersize=7, label="packed")
    axes.plot(padded, "x--", color=LINE_COLOURS[1], label="padded")
    ends = [0, 0] if direction else [length - 1, WIDTH - 1]
    finals = [float(packed[ends[0]]), float(padded[ends[1]])]
    axes.plot(ends, finals, "s", color=INK, markersize=12, fillstyle="none", label="final state")
    padding = axes.axvspan(length - 0.5, WIDTH - 0.5, label="padding", alpha=0.6, linewidth=0)
    padding.set(facecolor=PAD_FILL, edgecolor=PAD_EDGE, hatch=PAD_HATCH)
    axes.margins(y=0.2)
    gap = f"{abs(finals[0] - finals[1]):.2f}"
    axes.set_title(f"{_DIRECTIONS[direction]}: final gap {gap}", fontweight="normal")
