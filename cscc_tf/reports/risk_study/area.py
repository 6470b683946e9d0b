"""How well the area model found the outlined region on test slides, and the tile scores by outcome."""

from dataclasses import asdict

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis import text
from analysis.auc import auc
from analysis.report import Report, Section
from analysis.style import BLUE, GREEN, GREY, HIGH_RISK, LOW_RISK, new_figure, styled
from cscc_tf.reports.risk_study.words import OUTCOMES, auc_text

TITLE = "Finding the tumour: the area model"
BINS = np.linspace(0, 1, 21).tolist()
POOR_COVERAGE = 0.5


def coverage_table(tiles: pd.DataFrame) -> pd.DataFrame:
    """For each slide, its outlined tiles, the share of them selected, and the tiles selected outside."""
    inside, outside = tiles.label == 1, tiles.label == 0
    counts = pd.DataFrame(
        {
            "n_tissue": 1,
            "n_selected": tiles.selected,
            "n_outlined": inside,
            "n_outlined_selected": inside & tiles.selected,
            "n_outside_selected": outside & tiles.selected,
        }
    )
    table = counts.groupby([tiles.slide, tiles.tumour_id, tiles.fold], sort=False).sum().reset_index()
    return table.assign(coverage=table.n_outlined_selected / table.n_outlined.replace(0, np.nan))


def add_area(report: Report, tiles: pd.DataFrame) -> None:
    """`tiles` holds the test tiles with `fold`, `patient_id`, `label`, `roi_score` and `selected`."""
    section = report.section(TITLE)
    section.paragraph(
        "The area model scores every tile for being part of the region of interest: the tumour and a thin "
        "rim of stroma. Only the tiles that it selects go on to the risk model. Here it is checked against "
        "the outlines of the test slides, which played no part in any score."
    )
    labelled = tiles.dropna(subset=["label", "roi_score"])
    if labelled.empty:
        section.paragraph("No test slide has an outline, so the area model could not be checked.")
        return
    overall = auc(labelled.label, labelled.roi_score, cluster=labelled.patient_id, fold=labelled.fold)
    coverage = coverage_table(tiles)
    outlined = coverage.dropna(subset=["coverage"])
    poor = (outlined.coverage < POOR_COVERAGE).sum()
    section.paragraph(
        f"It told tiles inside the outlines from those outside with an AUC of {auc_text(overall, 3)}. "
        f"On the median slide it selected {text.percent(outlined.coverage.median())} of the outlined tiles. "
        f"It missed more than half of them on {poor or 'none'} of the "
        f"{text.count(len(outlined), 'outlined slide')}."
    )
    _area_table(section, labelled)
    section.figure(
        _area_figure(labelled, outlined.coverage),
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


def _quartiles(scores: pd.Series, prefix: str = "") -> dict[str, float]:
    values = scores.quantile([0.5, 0.25, 0.75])
    return {f"{prefix}{name}": value for name, value in zip(("median", "q1", "q3"), values, strict=True)}


def _area_table(section: Section, labelled: pd.DataFrame) -> None:
    parts = [
        ("All", labelled),
        *(labelled.groupby("fold", sort=False) if labelled.fold.nunique() > 1 else ()),
    ]
    rows, shown = [], []
    for name, part in parts:
        result = auc(part.label, part.roi_score, cluster=part.patient_id, fold=part.fold)
        inside = _quartiles(part.roi_score[part.label == 1], "inside_")
        outside = _quartiles(part.roi_score[part.label == 0], "outside_")
        accuracy = float((part.selected == (part.label == 1)).mean())
        patients = part.patient_id.nunique()
        rows.append(
            {"fold": name, "patients": patients, **asdict(result), "accuracy": accuracy} | inside | outside
        )
        sides = (text.spread(mid, q1, q3, 2) for mid, q1, q3 in (inside.values(), outside.values()))
        shown.append((name, len(part), auc_text(result, 3), text.percent(accuracy), *sides))
    headers = ["Fold", "Tiles", "AUC (95% CI)", "Accuracy", "Score inside", "Score outside"]
    section.table(
        pd.DataFrame(shown, columns=headers),
        "The area model on test tiles. Scores are medians with quartiles. The intervals allow for tiles of "
        "one patient being alike.",
        name="area",
        data=pd.DataFrame(rows).drop(columns="variance"),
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


def add_tile_scores(section: Section, tiles: pd.DataFrame, predictions: pd.DataFrame) -> None:
    """Risk scores of the selected test tiles, by their tumour's outcome."""
    selected = tiles[tiles.selected]
    outcome = selected.tumour_id.map(predictions.set_index("tumour_id").metastasis.astype(float))
    scores = {value: selected.risk_score[outcome == value].dropna() for value in OUTCOMES}
    data = pd.DataFrame(
        [{"metastasis": y, "tiles": len(own), **_quartiles(own)} for y, own in scores.items()]
    )
    shown = [
        (OUTCOMES[row.metastasis].capitalize(), row.tiles, text.spread(row.median, row.q1, row.q3, 2))
        for row in data.itertuples()
    ]
    section.figure(_tile_figure(scores), "tile_scores", "Risk scores of the selected test tiles.")
    section.table(
        pd.DataFrame(shown, columns=["Tumour", "Selected tiles", "Median score (quartiles)"]),
        "Tile scores by the tumour's outcome. Large tumours weigh most here.",
        name="tile_scores",
        data=data,
    )


@styled
def _tile_figure(scores: dict[int, pd.Series]) -> Figure:
    figure, axes = new_figure(4.6, 2.6)
    colours = {1: HIGH_RISK, 0: LOW_RISK}
    _shares(axes, {OUTCOMES[y].capitalize(): (own, colours[y]) for y, own in scores.items()}, "Risk score")
    return figure
