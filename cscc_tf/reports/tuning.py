"""The report of a search: its progress, each setting's effect, and every trial."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter

from analysis import style, text
from analysis.report import Report
from tuning.effects import grouped_objectives
from tuning.search import Search
from tuning.trials import ranked, value_text

METHODS = {"bayesian": "Bayesian", "hyperband": "Hyperband", "random": "Random", "grid": "Grid"}
# A best value this near the end of its range suggests that the range is too narrow.
EDGE = 0.03
PANELS_ACROSS = 3


def search_report(
    found: Search,
    tables: Mapping[str, pd.DataFrame],
    target: str,
    measure: str,
    design: str,
    *,
    luck: float,
    png: bool = False,
) -> Report:
    """`measure` names the objective; `design` says who was scored, as a phrase that follows "on".

    `luck` is the objective that a trial can reach without any signal.
    """
    report = Report(f"Search for {target} settings", f"Scored on {design}", png=png)
    completed = ranked(found.trials, found.plan.direction)
    failed = [trial for trial in found.trials if trial.status == "failed"]
    if completed:
        _add_best(report, found, measure)
        if ((found.best.objective or 0.0) - luck) * (1 if found.plan.direction == "max" else -1) <= 0:
            report.warning(
                "Even the best trial cannot be told from chance: a model with no signal can reach "
                f"{luck:.3f} on these patients.",
                decisive=True,
            )
        caption = "Each trial in the order it began, and the best so far."
        report.summary.figure(progress_plot(found, measure), "progress", caption)
        _add_effects(report, found, tables["effects"], measure)
    else:
        report.answer("Every trial failed, so there are no best settings.")
    report.fact("Trials", str(len(found.trials)), f"{len(failed)} failed")
    if failed:
        report.warning(f"{text.count(len(failed), 'trial')} failed. The first gave: {failed[0].error}")
    if len(found.trials) < found.plan.trials:
        report.answer(
            f"The space was used up after {len(found.trials)} of the {found.plan.trials} trials allowed."
        )
    elif found.plan.method == "grid" and (size := found.space.on_grid().size()) > len(found.trials):
        report.warning(
            f"Only the first {len(found.trials)} of the grid's {size:,.0f} combinations were tried."
        )
    table = tables["trials"]
    best_first = table.sort_values("objective", ascending=found.plan.direction == "min", kind="stable")
    shown = best_first.drop(columns=[] if failed else ["error"]).map(_readable)
    report.section("Trials").table(
        shown, f"{METHODS[found.plan.method]} search, best first.", name="trials", data=table
    )
    return report


def _readable(cell: Any) -> Any:
    return f"{cell:.4g}" if isinstance(cell, float) and math.isfinite(cell) else cell


def _settings_table(values: Mapping[str, Any]) -> pd.DataFrame:
    return pd.DataFrame([(name, value_text(v)) for name, v in values.items()], columns=["Setting", "Value"])


def _add_best(report: Report, found: Search, measure: str) -> None:
    best, scores = found.best, [t.objective for t in found.trials if t.objective is not None]
    report.answer(
        f"Trial {best.number} was best, with {measure} {best.objective:.3f}. Its settings are in best.yaml."
    )
    report.warning(
        "The best of many trials is flattered by the choice. To estimate how tuned settings perform, "
        "run `cscc validate` with `--tune N`, which searches inside each fold."
    )
    report.fact("Best trial", f"{best.objective:.3f}", measure)
    if (first := found.trials[0]).objective is not None:
        ration = f", with {found.space.budget.setting} {first.budget}" if first.budget else ""
        report.fact("First trial", f"{first.objective:.3f}", f"the starting settings{ration}")
    report.fact("Median trial", f"{np.median(scores):.3f}", f"from {min(scores):.3f} to {max(scores):.3f}")
    section = report.section("The best settings", open=True)
    section.table(_settings_table(found.best_settings))
    if None in found.best_settings.values():
        section.note("null leaves a setting at the model's own default.")
    if found.space.search_only:
        section.table(_settings_table(found.space.search_only), "Used in the search only.")
    if (ties := scores.count(best.objective or 0.0)) > 1:
        report.warning(f"{ties} trials share the best score, so these patients cannot tell them apart.")
    for name, value in best.values.items():
        dimension = found.space.settings[name]
        if not dimension.values and not dimension.at(EDGE) <= value <= dimension.at(1 - EDGE):
            report.warning(
                f"The best {name}, {value:g}, is at the end of its range. A wider one may do better."
            )


def _add_effects(report: Report, found: Search, effects: pd.DataFrame, measure: str) -> None:
    section = report.section("Effect of each setting")
    caption = "A dot is a trial, a bar is a median, and the ring is the best trial."
    section.figure(effects_plot(found, list(dict.fromkeys(effects["setting"])), measure), "effects", caption)
    section.table(
        effects.map(_readable).rename(columns=str.capitalize),
        "Spread is the gap between a setting's highest and lowest median.",
        name="effects",
        data=effects,
    )
    section.note("Other settings vary within each row, and the oracle favours values that did well.")
    if found.plan.method == "hyperband":
        section.note(f"Trials also differ in their ration of {found.space.budget.setting}.")


@style.styled
def progress_plot(found: Search, measure: str) -> Figure:
    figure, axes = style.new_figure(style.COLUMN, 2.4)
    scores = found.table().set_index("trial")["objective"]
    so_far = scores.cummax() if found.plan.direction == "max" else scores.cummin()
    axes.plot(scores.index, scores, "o", color=style.BLUE, alpha=0.7, label="Trial")
    axes.step(scores.index, so_far.ffill(), where="post", color=style.VERMILION, label="Best so far")
    if len(failed := scores.index[scores.isna()]):
        floor = {"transform": axes.get_xaxis_transform(), "color": style.GREY}
        axes.plot(failed, np.full(len(failed), 0.03), "x", label="Failed", **floor)
    axes.set(xlabel="Trial", ylabel=measure)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.ticklabel_format(axis="y", useOffset=False)
    figure.legend(loc="outside upper right", ncols=3)
    return figure


@style.styled
def effects_plot(found: Search, names: list[str], measure: str) -> Figure:
    across, down = min(PANELS_ACROSS, len(names)), math.ceil(len(names) / PANELS_ACROSS)
    figure, grid = style.new_figure(
        style.COLUMN * across, 2.4 * down, nrows=down, ncols=across, sharey=True, squeeze=False
    )
    for axes, name in zip(grid.flat, names, strict=False):
        draw = _draw_listed if found.space.settings[name].values else _draw_range
        best_at = draw(axes, found, name)
        if best_at is not None:
            axes.plot(best_at, found.best.objective, "o", mfc="none", mec=style.VERMILION, ms=10, mew=1.4)
        axes.set_title(style.shorten(name, 32))
        axes.ticklabel_format(axis="y", useOffset=False)
    for axes in grid.flat[len(names) :]:
        axes.set_visible(False)
    figure.supylabel(measure, fontsize="medium")
    return figure


def _draw_listed(axes: Any, found: Search, name: str) -> int | None:
    groups = grouped_objectives(found, name)
    for place, scores in enumerate(groups.values()):
        if scores:
            axes.plot(np.full(len(scores), place), scores, "o", color=style.BLUE, alpha=0.5)
            axes.hlines(np.median(scores), place - 0.3, place + 0.3, color=style.INK)
    labels = [style.shorten(label.rsplit("/", 1)[-1], 18) for label in groups]
    slanted = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if len("".join(labels)) > 20 else {}
    axes.set_xticks(range(len(labels)), labels, **slanted)
    axes.set_xlim(-0.5, len(labels) - 0.5)
    return list(groups).index(value_text(found.best.values[name])) if name in found.best.values else None


def _draw_range(axes: Any, found: Search, name: str) -> float | None:
    points = [
        (t.values[name], t.objective) for t in found.trials if name in t.values and t.objective is not None
    ]
    axes.plot(*zip(*points, strict=True), "o", color=style.BLUE, alpha=0.5)
    dimension = found.space.settings[name]
    axes.plot([dimension.min, dimension.max], [points[0][1]] * 2, alpha=0)  # shows the whole range
    axes.set_xscale(dimension.scale)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    return found.best.values.get(name)
