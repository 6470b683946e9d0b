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

_RC: dict[Any, Any] = {
    # Labels hold users' column names and ids: `$` must not start a formula.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "font.family": "DejaVu Sans",
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "legend.fontsize": 8,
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


def new_figure(width: float = 4.6, height: float = 3.4, **subplots: Any) -> tuple[Figure, Any]:
    """A figure (in inches) and its axes, without pyplot: no window, and nothing to close.

    Formulas are off, so a logarithmic axis needs a plain formatter such as ``"{x:g}"``.
    """
    figure = Figure(figsize=(width, height), layout="constrained")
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
def render(figure: Figure, kind: str, dpi: int = 300) -> bytes:
    """The figure as ``svg`` or ``png``."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=dpi, metadata={"Date": None} if kind == "svg" else None)
    return buffer.getvalue()
