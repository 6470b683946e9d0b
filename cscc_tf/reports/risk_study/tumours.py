"""A study's tumours for a pathologist to look at: the wrong calls, and clear right ones."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from analysis import text
from analysis.report import Report, Section
from cscc_tf.reports.names import file_stems
from cscc_tf.reports.risk.tumour import TOP_TILE_COLUMNS, add_tumour, extreme_tiles, view_tumour
from cscc_tf.reports.risk_study.area import add_tile_scores, coverage_table
from cscc_tf.reports.risk_study.certainty import certainty
from cscc_tf.reports.risk_study.findings import RiskFindings
from cscc_tf.reports.risk_study.words import OUTCOMES

TITLE = "Wrong calls, and what the model looked at"
FOLDER = "top_tiles"
LISTED = ["tumour_id", "patient_id", "centre", "fold", "metastasis", "call", "score", "cutoff", "n_roi"]


def add_tumours(report: Report, findings: RiskFindings, tiles: pd.DataFrame, out: Path) -> None:
    """`tiles` are the test tiles with `selected`. The tiles that are shown are saved in `out`/top_tiles."""
    options, scored = findings.settings.validation, findings.predictions.dropna(subset=["score"])
    if scored.empty:
        return
    scored = scored.loc[certainty(scored).sort_values(ascending=False, kind="stable").index]
    right = (scored.call == "high") == (scored.metastasis == 1)
    wrong = scored[~right].sort_values("metastasis", ascending=False, kind="stable")
    section = report.section(TITLE)
    _add_wrong(section, wrong, tiles)
    # Each kind of error takes its turn, so that a short list still shows both.
    turns = wrong.groupby("metastasis").cumcount().sort_values(kind="stable").index
    shown = {
        "Wrong calls": wrong[wrong.index.isin(turns[: options.misclassified])],
        "The most certain right calls": scored[right].groupby("metastasis").head(options.examples),
    }
    stems = file_stems(scored.tumour_id)
    for heading, tumours in shown.items():
        if len(tumours):
            section.heading(heading)
        for place, (_, tumour) in enumerate(tumours.iterrows()):
            title = f"{tumour.tumour_id}: {OUTCOMES[tumour.metastasis]}, called {tumour.call} risk"
            _add_tumour(section.details(title, open=place == 0), tumour, findings, stems, out)
    if len(wrong) > options.misclassified:
        section.note(
            f"Heatmaps are drawn for {options.misclassified} of the {len(wrong)} wrong calls. The settings "
            "validation.misclassified and validation.examples show more."
        )
    section.heading("All selected tiles")
    add_tile_scores(section, tiles, findings.predictions)
    section.note(
        "top_tiles.csv gives the highest- and lowest-scoring tiles of every test tumour, with positions."
    )
    report.data("top_tiles", _top_tiles(tiles, scored, findings.settings.report.top_tiles))


def _add_wrong(section: Section, wrong: pd.DataFrame, tiles: pd.DataFrame) -> None:
    missed = int(wrong.metastasis.sum())
    section.paragraph(
        f"{text.count(missed, 'tumour')} that metastasised {'was' if missed == 1 else 'were'} called low "
        f"risk, and {len(wrong) - missed} that did not {'was' if len(wrong) - missed == 1 else 'were'} "
        "called high risk. A pathologist can often see why: the wrong area was selected, or the worst part "
        "of the tumour is small. Open a tumour below for its heatmaps and its highest- and lowest-scoring "
        "tiles."
    )
    counts = coverage_table(tiles).groupby("tumour_id")[["n_outlined", "n_outlined_selected"]].sum()
    coverage = counts.n_outlined_selected / counts.n_outlined.where(counts.n_outlined > 0)
    data = wrong[LISTED].assign(coverage=wrong.tumour_id.map(coverage))
    shown = {
        "Tumour": data.tumour_id,
        "Fold": data.fold,
        "Outcome": data.metastasis.map(OUTCOMES),
        "Call": data.call,
        "Score": data.score.map(lambda score: text.number(score, 3)),
        "Cut-off": data.cutoff.map(lambda cutoff: text.number(cutoff, 3)),
        "Selected tiles": data.n_roi,
        "Outline covered": data.coverage.map(text.percent, na_action="ignore"),
    }
    section.table(
        pd.DataFrame(shown),
        "Wrong calls: missed metastases first, and the most confident errors first among them.",
        name="misclassified",
        data=data,
        max_rows=30,
    )


def _add_tumour(
    section: Section, tumour: pd.Series, findings: RiskFindings, stems: Mapping[str, str], out: Path
) -> None:
    folder = f"{FOLDER}/{stems[tumour.tumour_id]}"
    cutoffs, options = findings.cutoffs[tumour.fold], findings.settings.report
    view = view_tumour(tumour, findings.tiles, findings.slides, cutoffs, options, out / folder)
    add_tumour(section, view, folder)


def _top_tiles(tiles: pd.DataFrame, scored: pd.DataFrame, count: int) -> pd.DataFrame:
    selected = tiles[tiles.selected & tiles.tumour_id.isin(scored.tumour_id)]
    top = pd.concat([extreme_tiles(own, count) for _, own in selected.groupby("tumour_id")])
    return top[TOP_TILE_COLUMNS].merge(scored[["tumour_id", "metastasis", "call"]], on="tumour_id")
