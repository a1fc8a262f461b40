"""The book's colours. A row keeps its colour in every figure and explorer."""

ROW_COLOURS = (
    "#8ecae6",
    "#ffc670",
    "#9bd8a8",
    "#f4a6c0",
    "#c3b1e8",
    "#f3e57a",
    "#7fdcd2",
    "#f5a58a",
    "#a9bcf5",
    "#cde287",
    "#e6b3e8",
    "#dcbf9b",
    "#bde6f7",
    "#ffdfba",
    "#cdeccf",
    "#fad2df",
)
"""Light fills, made to carry ``INK`` text."""

LINE_COLOURS = ("#0b6aa8", "#c8500a", "#1b7f4b", "#a83a79", "#6347b0", "#55606b")
"""Darker colours, for lines and bars on white."""

INK = "#1c2530"
PAD_FILL = "#eceef0"
PAD_EDGE = "#aab1b9"
PAD_HATCH = "////"


def row_colour(row: int) -> str:
    """The fill for the caller's row number ``row``."""
    return ROW_COLOURS[row % len(ROW_COLOURS)]
