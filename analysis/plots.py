"""The plots of a comparison, sized for a journal's column or page. Each takes plain numbers."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, PercentFormatter

from analysis.rows import NAN
from analysis.style import (
    BLUE,
    COLUMN,
    GREY,
    INK,
    LIGHT,
    ORANGE,
    PAGE,
    SKY,
    VERMILION,
    colour,
    dashes,
    new_figure,
    shorten,
    styled,
)
from analysis.survival import Curve, at_risk

_MOST_POINTS = 2000
_RISK_SCALE = (BLUE, SKY, ORANGE, VERMILION, "#7A1F00")  # from the lowest risk to the highest
_CHARACTER, _LINE = 0.058, 0.19  # inches
_TALLEST_FOREST = 8.0  # inches, so that it fits a page
_WIDEST_RATIO = 1e4


def _thinned(count: int) -> np.ndarray:
    """Evenly spread indices with both ends: more points than this only make the file larger."""
    return np.unique(np.linspace(0, count - 1, min(count, _MOST_POINTS)).round().astype(int))


def _unit_square(axes: Axes, x: str, y: str) -> None:
    axes.plot([0, 1], [0, 1], color=LIGHT, linewidth=0.9, zorder=0)
    axes.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), xlabel=x, ylabel=y)


@styled
def roc_plot(
    curves: Mapping[str, tuple[np.ndarray, np.ndarray]], point: tuple[str, float, float] | None = None
) -> Figure:
    """The first curve stands out. ``point`` is a call's label and its false and true positive rates."""
    figure, axes = new_figure(COLUMN, COLUMN + 0.145 * (len(curves) + bool(point)))
    _unit_square(axes, "1 \N{MINUS SIGN} specificity", "Sensitivity")
    handles, labels = [], list(curves)
    for index, (false, true) in enumerate(curves.values()):
        kept, first = _thinned(len(false)), index == 0
        look = {"color": colour(index), "linestyle": dashes(index), "linewidth": 2 if first else 1.2}
        handles += axes.plot(false[kept], true[kept], zorder=2 + first, **look)
    if point:
        handles += axes.plot(*point[1:], "o", color=BLUE, mfc="white", markersize=7, zorder=4, clip_on=False)
        labels.append(point[0])
    figure.legend(handles, labels, loc="outside lower center")
    return figure


@dataclass(frozen=True)
class ForestRow:
    """With no ``counts`` and no ``shown``, a heading. ``summary`` draws a diamond."""

    label: str
    counts: str = ""
    shown: str = ""
    estimate: float = NAN
    low: float = NAN
    high: float = NAN
    summary: bool = False


def _forest_limits(rows: Sequence[ForestRow], reference: float, log: bool) -> tuple[float, float]:
    values = np.array([reference, *(value for row in rows for value in (row.estimate, row.low, row.high))])
    values = values[~np.isnan(values)]
    values = np.log(values.clip(1 / _WIDEST_RATIO, _WIDEST_RATIO)) if log else values
    pad = 0.05 * np.ptp(values) or 0.1
    low, high = values.min() - pad, values.max() + pad
    return (math.exp(low), math.exp(high)) if log else (low, high)


@styled
def forest_plot(
    rows: Sequence[ForestRow], measure: str, reference: float, *, axis: str = "", log: bool = False
) -> Figure:
    """Labels and counts on the left, intervals in the middle, and their values on the right."""
    labels = [shorten(row.label, 46) for row in rows]
    heading = f"{measure} (95% CI)"
    counts = (
        0.3 + _CHARACTER * max(map(len, labels)) + _CHARACTER * max(8, *(len(row.counts) for row in rows))
    )
    values = 0.25 + _CHARACTER * max(len(heading) + 2, *(len(row.shown) for row in rows))
    step = min(_LINE, _TALLEST_FOREST / len(rows))
    width, height, plot = PAGE, step * len(rows) + 0.8, max(0.8, PAGE - counts - 0.15 - values)
    figure = Figure(figsize=(width, height))
    axes = figure.add_axes(((counts + 0.15) / width, 0.5 / height, plot / width, step * len(rows) / height))
    limits = _forest_limits(rows, reference, log)
    axes.set(xscale="log" if log else "linear", xlim=limits, ylim=(len(rows) - 0.5, -0.5), yticks=[])
    axes.set_xlabel(axis or measure)
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_locator(_ratio_ticks(limits) if log else MaxNLocator("auto", steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.axvline(reference, color=GREY, linewidth=0.8, linestyle="--")

    def write(line: int, inches: float, words: str, side: str = "left", bold: bool = False) -> None:
        y = (0.5 + step * (len(rows) - line - 0.5)) / height
        figure.text(inches / width, y, words, ha=side, va="center", weight="bold" if bold else "normal")

    write(-1, counts, "Events/n", "right", bold=True)
    write(-1, width - 0.05, heading, "right", bold=True)
    for line, (row, label) in enumerate(zip(rows, labels, strict=True)):
        title = not (row.counts or row.shown)
        write(line, 0.05 if title or row.summary else 0.15, label, bold=title or row.summary)
        write(line, counts, row.counts, "right")
        write(line, width - 0.05, row.shown, "right")
    _intervals(axes, rows, limits)
    return figure


def _ratio_ticks(limits: tuple[float, float]) -> LogLocator | MaxNLocator:
    span = limits[1] / limits[0]
    if span < 6:
        return MaxNLocator(5, steps=[1, 2, 5, 10])
    return LogLocator(subs=(1, 2, 5) if span < 300 else (1,), numticks=9)


def _intervals(axes: Axes, rows: Sequence[ForestRow], limits: tuple[float, float]) -> None:
    estimate, low, high = np.array([(row.estimate, row.low, row.high) for row in rows]).T
    line, summary = np.arange(len(rows)), np.array([row.summary for row in rows])
    axes.hlines(line, low.clip(*limits), high.clip(*limits), color=INK, linewidth=1)
    axes.plot(estimate[~summary], line[~summary], "s", color=BLUE)
    axes.plot(estimate[summary], line[summary], "D", color=VERMILION, markersize=5.5)
    for beyond, limit, arrow in ((low < limits[0], limits[0], "<"), (high > limits[1], limits[1], ">")):
        if beyond.any():
            axes.plot(np.full(beyond.sum(), limit), line[beyond], arrow, color=INK, clip_on=False)


@styled
def calibration_plot(bins: pd.DataFrame, events: np.ndarray, others: np.ndarray) -> Figure:
    """``bins`` is from `calibration_bins`; below it, the scores of the rows with and without the event."""
    figure, (axes, spread) = new_figure(COLUMN, 3.8, nrows=2, sharex=True, height_ratios=(4, 1))
    _unit_square(axes, "", "Observed share with the event")
    axes.vlines(bins["predicted"], bins["ci_low"], bins["ci_high"], color=BLUE, linewidth=1)
    axes.plot(bins["predicted"], bins["observed"], "o-", color=BLUE, linewidth=0.8, clip_on=False)
    for scores, sign, shade in ((events, 1, VERMILION), (others, -1, BLUE)):
        heights, edges = np.histogram(scores, 25, (0, 1))
        spread.stairs(sign * heights, edges, fill=True, color=shade, alpha=0.8)
    spread.set(xlabel="Score", ylim=1.05 * max(map(abs, spread.get_ylim())) * np.array([-1, 1]))
    spread.set_yticks(np.array(spread.get_ylim()) / 2, ["No event", "Event"])
    spread.tick_params(axis="y", length=0)
    return figure


@styled
def decision_plot(benefit: pd.DataFrame, labels: Mapping[str, str], titles: Mapping[str, str]) -> Figure:
    """A panel for each ``setting`` in a table of net benefits."""
    settings = list(benefit.groupby("setting", sort=False))
    figure, panels = new_figure(COLUMN * len(settings), 3.3, ncols=len(settings), squeeze=False)
    names, legend = list(benefit["predictor"].unique()), {}
    for axes, (setting, table) in zip(panels[0], settings, strict=True):
        for name, curve in table.groupby("predictor", sort=False):
            look = {"color": colour(names.index(name)), "linestyle": dashes(names.index(name))}
            (legend[shorten(labels.get(name, name), 24)],) = axes.plot(
                curve["threshold"], curve["net_benefit"], **look
            )
        (legend["Treat all"],) = axes.plot(curve["threshold"], curve["treat_all"], color=GREY, linewidth=1)
        legend["Treat none"] = axes.axhline(0, color=INK, linewidth=0.8)
        top = table["prevalence"].iloc[0]
        axes.set(xlim=(0, table["threshold"].max()), ylim=(-0.15 * top, 1.05 * top), title=titles[setting])
        axes.set(xlabel="Risk at which one would act", ylabel="Net benefit")
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0 if top >= 0.005 else None))
    figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=4 if settings[1:] else 2)
    return figure


def _time_ticks(end: float, months: bool) -> np.ndarray:
    if months and end >= 36:
        return np.arange(0, end + 1e-9, 12 * math.ceil(end / 84))
    ticks = np.array(MaxNLocator(7, steps=[1, 2, 3, 6, 10] if months else [1, 2, 5, 10]).tick_values(0, end))
    return ticks[ticks <= end]


def _risk_colours(count: int) -> list[str]:
    if count > len(_RISK_SCALE):
        return [colour(index) for index in range(count)]
    return [_RISK_SCALE[i] for i in {2: (0, 3), 3: (0, 2, 3)}.get(count, range(count))]


@styled
def incidence_plot(
    curves: Mapping[str, Curve], title: str, time: str, outcome: str, *, months: bool, top: float
) -> Figure:
    """Groups in order of risk, with bands if there are only two, above their numbers at risk.

    ``top`` is the top of the scale.
    """
    names = [shorten(name, 18) for name in curves]
    left, below = 0.25 + _CHARACTER * max(7, *map(len, names)), 0.7 + 0.15 * len(curves)
    width, height, plot = COLUMN, below + 2.2, COLUMN - left - 0.15
    figure = Figure(figsize=(width, height))
    axes = figure.add_axes((left / width, below / height, plot / width, 1.95 / height))
    end = max(curve.times.max() for curve in curves.values()) or 1.0
    ticks, handles = _time_ticks(end, months), []
    figure.text(0.05 / width, (below - 0.5) / height, "Number at risk", weight="bold", va="center", size=7)
    for index, (curve, shade) in enumerate(zip(curves.values(), _risk_colours(len(curves)), strict=True)):
        steps = curve.steps.iloc[_thinned(len(curve.steps))]
        handles += axes.step(
            steps["time"], steps["estimate"], where="post", color=shade, linestyle=dashes(index)
        )
        if len(curves) <= 2:
            band = steps["time"], steps["ci_low"], steps["ci_high"]
            axes.fill_between(*band, step="post", color=shade, alpha=0.15, linewidth=0)
        y = (below - 0.67 - 0.15 * index) / height
        figure.text(0.05 / width, y, names[index], va="center", size=7, color=shade)
        for tick, n in zip(ticks, at_risk(curve.times, ticks), strict=True):
            figure.text((left + plot * tick / end) / width, y, f"{n:,}", ha="center", va="center", size=7)
    axes.set(xlim=(0, end), ylim=(-0.01 * top, top), xticks=ticks, xlabel=time, title=shorten(title, 32))
    axes.set_ylabel(f"Cumulative incidence of {shorten(outcome, 14)}")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend(handles, names, loc="best")
    return figure
