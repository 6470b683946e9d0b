"""The figures of the grading reports."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from analysis import text
from analysis.style import BLUE, COLUMN, GREY, INK, PAGE, VERMILION, new_figure, shorten, styled


@styled
def confusion_plot(table: pd.DataFrame) -> Figure:
    levels, counts = table.iloc[:, 0], table.iloc[:, 1:].to_numpy()
    figure, axes = new_figure(*((COLUMN, 2.8) if len(levels) <= 5 else (PAGE, PAGE - 0.6)))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=1.5)
    for (row, column), count in np.ndenumerate(counts):
        words = f"{count:,}\n{text.percent(shares[row, column])}" if count else "0"
        colour = "white" if shares[row, column] > 0.55 else INK
        axes.text(column + 0.5, row + 0.5, words, ha="center", va="center", color=colour)
    middles = np.arange(len(levels)) + 0.5
    names = [shorten(level, 20) for level in levels]
    slanted = {"rotation": 40, "ha": "right"} if len(names) * max(map(len, names)) > 32 else {}
    axes.set_xticks(middles, names, **slanted)
    axes.set_yticks(middles, names)
    axes.set(xlabel=f"Predicted {levels.name}", ylabel="In the table", aspect="equal", ylim=(len(levels), 0))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure


@styled
def set_aside_plot(table: pd.DataFrame) -> Figure:
    figure, axes = new_figure(4.2, 2.7)
    axes.fill_between(table.set_aside, table.ci_low, table.ci_high, color=BLUE, alpha=0.15, linewidth=0)
    axes.plot(table.set_aside, table.accuracy, "o-", clip_on=False)
    axes.set(xlabel="Least certain slides set aside", ylabel="Accuracy on the rest", ylim=(None, 1))
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))  # 97.5% would be labelled 98%
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y")
    return figure


@styled
def history_plot(history: pd.DataFrame) -> Figure:
    titles = {
        "loss": "Training loss",
        "validation_loss": "Validation loss",
        "validation_f1": "Validation macro F1",
    }
    titles = {column: title for column, title in titles.items() if column in history}
    figure, panels = new_figure(PAGE, 2.4, ncols=len(titles))
    for axes, (column, title) in zip(panels, titles.items(), strict=True):
        for _, rows in history.groupby([name for name in ("fold", "member") if name in history]):
            axes.plot(rows.epoch, rows[column], color=BLUE, alpha=0.4, linewidth=0.8)
        axes.plot(
            history.epoch[history.kept], history[column][history.kept], "o", color=VERMILION, markersize=3
        )
        axes.set(title=title, xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure


@styled
def penalty_plot(history: pd.DataFrame) -> Figure:
    figure, axes = new_figure(4.2, 2.5)
    for _, rows in history.groupby(history.get("fold", np.zeros(len(history)))):
        axes.plot(rows.l2, rows.validation_loss, color=BLUE, alpha=0.5, linewidth=0.9)
    axes.plot(
        history.l2[history.kept], history.validation_loss[history.kept], "o", color=VERMILION, markersize=3
    )
    axes.set(xlabel="Ridge penalty", ylabel="Loss out of fold", xscale="log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    return figure


@styled
def depth_error_plot(true: pd.Series, predicted: pd.Series) -> Figure:
    figure, axes = new_figure(3.4, 3.2)
    axes.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
    axes.plot(true, predicted, "o", alpha=0.5, markeredgewidth=0)
    limits = (0, 1.05 * max(true.max(), predicted.max(), 1))
    axes.set(
        xlabel="Thickness in the table (mm)",
        ylabel="Predicted thickness (mm)",
        xlim=limits,
        ylim=limits,
        aspect="equal",
    )
    return figure


@styled
def depth_by_grade_plot(groups: dict[str, pd.Series]) -> Figure:
    figure, axes = new_figure(3.8, 2.8)
    labels = [f"{grade}\n(n = {len(own):,})" for grade, own in groups.items()]
    axes.boxplot(list(groups.values()), tick_labels=labels, medianprops={"color": VERMILION}, widths=0.5)
    axes.set(ylabel="Thickness (mm)", ylim=(0, None))
    return figure
