"""The simple plots of a first screen, each one column wide."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from analysis.plots import ForestRow
from analysis.style import BLUE, COLUMN, GREY, colour, new_figure, shorten, styled

_NAME = 26  # characters in a line of a row's label


def _labelled_rows(labels: Sequence[object], step: float, more: float = 0.65) -> tuple[Figure, Axes]:
    """Axes with a row for each label, the first on top. Lengths are in inches."""
    figure, axes = new_figure(COLUMN, more + step * len(labels))
    names = [textwrap.fill(shorten(label, 52), _NAME) for label in labels]
    axes.set_yticks(range(len(labels)), names, fontsize=7)
    axes.set_ylim(len(labels) - 0.5, -0.8)
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)
    return figure, axes


def _intervals(rows: Sequence[ForestRow], reference: float, step: float) -> tuple[Figure, Axes]:
    figure, axes = _labelled_rows([row.label for row in rows], step)
    axes.axvline(reference, color=GREY, linewidth=0.8, linestyle="--")
    for line, row in enumerate(rows):
        shade = BLUE if row.summary else GREY
        axes.plot([row.low, row.high], [line, line], color=shade)
        axes.plot(row.estimate, line, "o", color=shade, clip_on=False)
        axes.annotate(row.shown, (row.estimate, line), (0, 4.5), textcoords="offset points", ha="center")
    return figure, axes


@styled
def ranking_plot(rows: Sequence[ForestRow], measure: str) -> Figure:
    """AUCs or C-indices on a scale from chance to perfect. ``summary`` rows stand out."""
    figure, axes = _intervals(rows, 0.5, 0.32)
    left = np.nanmin([0.45, *(value - 0.02 for row in rows for value in (row.low, row.estimate))])
    ticks = {tick: f"{tick:g}" for tick in (0, 0.25, 0.75) if tick >= left}
    ticks |= {0.5: "0.5\ncoin toss", 1: "1\nperfect"}
    axes.set_xticks(list(ticks), ticks.values())
    axes.set(xlim=(left, 1.02), xlabel=measure)
    return figure


@styled
def change_plot(rows: Sequence[ForestRow], label: str) -> Figure:
    """Differences around zero. ``summary`` rows stand out."""
    figure, axes = _intervals(rows, 0, 0.23 if any(len(row.label) > _NAME for row in rows) else 0.17)
    axes.xaxis.set_major_locator(MaxNLocator(3))
    axes.set_xlabel(label)
    return figure


@styled
def bar_plot(table: pd.DataFrame, label: str) -> Figure:
    """A bar for each row, stacked from its columns."""
    keyed = len(table.columns) > 1
    figure, axes = _labelled_rows(list(table.index), 0.24, 0.6 + 0.08 * len(table.columns))
    starts = table.cumsum(axis=1) - table
    bars: list[Any] = [
        axes.barh(range(len(table)), table[name], left=starts[name], color=colour(index))
        for index, name in enumerate(table)
    ]
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.set_xlabel(label)
    if keyed:
        figure.legend(bars, [shorten(name, 22) for name in table], loc="outside lower center", ncols=2)
    return figure
