"""How well the area model found the outlined region on test slides, and the tile scores by outcome."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis import text
from analysis.report import Report, Section
from analysis.style import BLUE, GREEN, GREY, HIGH_RISK, LOW_RISK, new_figure, styled
from cscc_tf.reports.chance import AREA_AT_CHANCE, found_in
from cscc_tf.reports.risk.words import auc_text
from cscc_tf.study.evaluation.base import Evaluation
from cscc_tf.study.evaluation.chance import ranking_check

TITLE = "Finding the tumour: the area model"
BINS = np.linspace(0, 1, 21).tolist()
POOR_COVERAGE = 0.5
MANY_POOR = 0.1  # of the slides: the first screen then says so


def add_area(report: Report, evaluation: Evaluation) -> None:
    section = report.section(TITLE, "How well it agrees with the outlines.", part="Checks")
    section.paragraph(
        "The area model scores every tile for being part of the region of interest: the tumour and a thin "
        "rim of stroma. Only the tiles that it selects go on to the risk model. Here it is checked against "
        "the outlines of the test slides, which played no part in any score."
    )
    if "area" not in evaluation.tables:
        report.warning("No test slide has an outline, so the area model could not be checked.", paper=True)
        return
    area, coverage = evaluation.tables["area"], evaluation.tables["coverage"]
    outlined = coverage.dropna(subset=["coverage"])
    poor = (outlined.coverage < POOR_COVERAGE).sum()
    overall = area.iloc[0]
    check = ranking_check("area", "AUC", overall, folded=len(area) > 1)
    if pd.notna(check.ci_low) and not check.above_chance:
        report.warning(AREA_AT_CHANCE.format(found_in(check)), decisive=True)
    elif poor > MANY_POOR * len(outlined):
        report.warning(
            f"The area model missed most of the outlined tumour on {poor:,} of "
            f"{text.count(len(outlined), 'slide')}.",
            paper=True,
        )
    report.finding(
        "The area model told tiles inside the outlines from those outside with an AUC of "
        f"{auc_text(overall, 3)}. On the median slide it selected "
        f"{text.percent(outlined.coverage.median())} of the outlined tiles. It missed more than half of "
        f"them on {poor or 'none'} of the {text.count(len(outlined), 'outlined slide')}."
    )
    _area_table(section, area)
    section.figure(
        _area_figure(evaluation.findings["area_tiles"], outlined.coverage),
        "area",
        "Left: area scores of test tiles inside and outside the outlines. Right: coverage, the share of a "
        "slide's outlined tiles that were selected.",
    )
    worst = outlined.sort_values("coverage", kind="stable")
    shown = worst[["slide", "fold", "n_outlined", "n_outside_selected"]].assign(
        coverage=worst.coverage.map(text.percent)
    )
    section.details("Coverage of each slide, lowest first").table(
        shown.set_axis(["Slide", "Fold", "Outlined tiles", "Selected outside", "Coverage"], axis=1),
        "Coverage of the outlined test slides.",
        name="coverage",
        data=coverage,
        max_rows=15,
    )


def _area_table(section: Section, area: pd.DataFrame) -> None:
    shown = [
        (row.fold, row.n, auc_text(row, 3), text.percent(row.accuracy))
        + (text.spread(row.inside_median, row.inside_q1, row.inside_q3, 2),)
        + (text.spread(row.outside_median, row.outside_q1, row.outside_q3, 2),)
        for row in area.itertuples()
    ]
    headers = ["Fold", "Tiles", "AUC (95% CI)", "Accuracy", "Score inside", "Score outside"]
    section.table(
        pd.DataFrame(shown, columns=headers),
        "The area model on test tiles. Scores are medians with quartiles. The intervals allow for tiles of "
        "one patient being alike.",
        name="area",
        data=area,
    )


def _shares(axes: Axes, groups: dict[str, tuple[pd.Series, str]], label: str) -> None:
    for name, (scores, colour) in groups.items():
        weights = np.full(len(scores), 100 / max(len(scores), 1))
        axes.hist(scores, BINS, weights=weights, color=colour, alpha=0.6, label=name)
    axes.set(xlabel=label, ylabel="Share of the group's tiles (%)", xlim=(0, 1))
    axes.legend(loc="upper center")


@styled
def _area_figure(labelled: pd.DataFrame, coverage: pd.Series) -> Figure:
    figure, (left, right) = new_figure(7.0, 2.6, ncols=2)
    inside, outside = (labelled.roi_score[labelled.label == side] for side in (1, 0))
    _shares(left, {"Inside an outline": (inside, GREEN), "Outside": (outside, GREY)}, "Area score")
    right.hist(100 * coverage, np.linspace(0, 100, 21), color=BLUE)
    right.set(xlabel="Coverage (%)", ylabel="Slides", xlim=(0, 100))
    return figure


def add_tile_scores(section: Section, evaluation: Evaluation) -> None:
    """Risk scores of the selected test tiles, by their tumour's outcome."""
    data, labels = evaluation.tables["tile_scores"], evaluation.outcome.labels
    shown = [
        (labels[code], tiles, text.spread(mid, q1, q3, 2))
        for code, tiles, mid, q1, q3 in data.itertuples(index=False)
    ]
    figure = _tile_figure(evaluation.findings["tile_scores"], labels)
    section.figure(figure, "tile_scores", "Risk scores of the selected test tiles.")
    section.table(
        pd.DataFrame(shown, columns=["Tumour", "Selected tiles", "Median score (quartiles)"]),
        "Tile scores by the tumour's outcome. Large tumours weigh most here.",
        name="tile_scores",
        data=data,
    )


@styled
def _tile_figure(scores: dict[int, pd.Series], labels: dict[int, str]) -> Figure:
    figure, axes = new_figure(4.6, 2.6)
    colours = {1: HIGH_RISK, 0: LOW_RISK}
    _shares(axes, {labels[y]: (own, colours[y]) for y, own in scores.items()}, "Risk score")
    return figure
