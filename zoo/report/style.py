"""How every figure looks, and how one becomes part of a page."""

import io
import warnings
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Of Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, RED, GREY = "#0072b2", "#d55e00", "#777777"
COLORS = (BLUE, RED, "#009e73", "#000000")

_ROW = 3


def panels(*labels: tuple[str, str], height: float = 2.9) -> tuple[Figure, list[Axes]]:
    """Returns a figure with a small panel for each pair of labels, of x and of y."""
    rows, columns = -(-len(labels) // _ROW), min(len(labels), _ROW)
    figure = Figure(figsize=(3.6 * columns, height * rows), layout="constrained")
    for number, (x, y) in enumerate(labels, 1):
        axes = figure.add_subplot(rows, columns, number)
        # A user's name is text, whatever dollar signs it holds.
        axes.set_xlabel(x, parse_math=False)
        axes.set_ylabel(y, parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, figure.axes


def new_axes(x: str, y: str, height: float = 2.9) -> Axes:
    """Returns the axes of a figure of one panel."""
    return panels((x, y), height=height)[1][0]


def svg(axes: Axes) -> str:
    """Returns the axes' figure as an element of a page, whose text stays text."""
    text = io.StringIO()
    metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
    style: Any = {"svg.fonttype": "none", "svg.hashsalt": "clinzoo"}
    with mpl.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, with its own fonts
        axes.figure.figure.savefig(text, format="svg", metadata=metadata)
    return text.getvalue()[text.getvalue().index("<svg") :]
