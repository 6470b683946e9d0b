"""The look of every plot. Import this where a plot is drawn: it loads matplotlib.

::

    @styled
    def loss_plot(history):
        figure, axes = new_figure()
        axes.plot(history)
        return figure
"""

from __future__ import annotations

import functools
import io
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import matplotlib as mpl
from matplotlib.figure import Figure

# Okabe and Ito's palette, which readers with colour-blindness can tell apart.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
INK, GREY, LIGHT = "#1f2933", "#7b8794", "#d9dee4"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, INK, GREY)
HIGH_RISK, LOW_RISK = VERMILION, BLUE
# Lines differ in pattern too, so that they survive a greyscale print.
DASHES = ("-", "--", "-.", ":")

# The widths of a journal's column and page, in inches: 85 and 175 mm. Every figure is drawn at one of them.
COLUMN, PAGE = 85 / 25.4, 175 / 25.4
PRINT_DPI = 300

_RC: dict[Any, Any] = {
    # Labels hold users' column names and ids: `$` must not start a formula.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 7.5,
    "axes.titlesize": 8,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "legend.fontsize": 7,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.7,
    "axes.prop_cycle": mpl.cycler(color=PALETTE),  # type: ignore[attr-defined]
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
    "grid.color": LIGHT,
    "grid.linewidth": 0.5,
    "savefig.facecolor": "white",
    "svg.hashsalt": "cscc-tf",  # the same plot gives the same bytes
    # Text stays text, for an editor to change.
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
}

P = ParamSpec("P")
T = TypeVar("T")


def styled(draw: Callable[P, T]) -> Callable[P, T]:
    """Run a plotting function in the shared style, leaving the caller's own settings as they were."""

    @functools.wraps(draw)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        with mpl.rc_context(_RC):
            return draw(*args, **kwargs)

    return wrapper


def new_figure(width: float = COLUMN, height: float = 2.6, **subplots: Any) -> tuple[Figure, Any]:
    """A figure and its axes, without pyplot. Its width in inches is rounded to `COLUMN` or `PAGE`.

    Formulas are off, so a logarithmic axis needs a plain formatter such as ``"{x:g}"``.
    """
    figure = Figure(figsize=(COLUMN if 2 * width < COLUMN + PAGE else PAGE, height), layout="constrained")
    return figure, figure.subplots(**subplots)


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def dashes(index: int) -> Any:
    return DASHES[index % len(DASHES)]


def shorten(label: object, width: int = 40) -> str:
    """A label that cannot squeeze the plot out of its figure."""
    text = str(label)
    return text if len(text) <= width else text[: width - 1] + "\N{HORIZONTAL ELLIPSIS}"


@styled
def render(figure: Figure, kind: str) -> bytes:
    """The figure as ``svg``, ``pdf``, ``png`` or ``rgba``. Its layout is worked out once, for them all."""
    if layout := figure.get_layout_engine():
        layout.execute(figure)
        figure.set_layout_engine(None)
    buffer, undated = io.BytesIO(), {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
    figure.savefig(buffer, format=kind, dpi=PRINT_DPI, metadata=undated.get(kind))
    return buffer.getvalue()
