"""A study's tumours for a pathologist to look at: the wrong calls, and clear right ones."""

from pathlib import Path

import pandas as pd

from analysis import text
from analysis.report import Report, Section
from cscc_tf.core.names import file_stems
from cscc_tf.methods.cscc_net.aggregate import Cutoffs
from cscc_tf.methods.cscc_net.data import TileInputs
from cscc_tf.methods.cscc_net.inference import ScoredInputs
from cscc_tf.reports.cscc_net.area import add_tile_scores
from cscc_tf.reports.cscc_net.tumour import add_tumour, view_tumour
from cscc_tf.study.evaluation.base import Evaluation

TITLE = "Wrong calls, and what the model looked at"
FOLDER = "top_tiles"


def add_tumours(report: Report, evaluation: Evaluation, out: Path) -> None:
    """The tiles that are shown are saved in `out`/top_tiles."""
    assert isinstance(evaluation.inputs, TileInputs | ScoredInputs)
    settings, outcome, calls = evaluation.settings, evaluation.outcome, evaluation.findings["calls"]
    options, wrong, section = settings.validation, calls[~calls.right], report.section(TITLE)
    _add_wrong(section, evaluation)
    # Each kind of error takes its turn, so that a short list still shows both.
    turns = wrong.groupby(outcome.name).cumcount().sort_values(kind="stable").index
    shown = {
        "Wrong calls": wrong[wrong.index.isin(turns[: options.misclassified])],
        "The most certain right calls": calls[calls.right].groupby(outcome.name).head(options.examples),
    }
    stems, tiles = file_stems(calls.tumour_id), evaluation.tables["tiles"]
    slides, rules = evaluation.inputs.scored_slides(tiles), evaluation.tables["cutoffs"].itertuples()
    cutoffs = {rule.fold: Cutoffs.of_row(rule) for rule in rules}
    for heading, tumours in shown.items():
        if len(tumours):
            section.heading(heading)
        for place, (_, tumour) in enumerate(tumours.iterrows()):
            title = f"{tumour.tumour_id}: {outcome.labels[tumour[outcome.name]]}, called {tumour.call} risk"
            folder = f"{FOLDER}/{stems[tumour.tumour_id]}"
            view = view_tumour(tumour, tiles, slides, cutoffs[tumour.fold], settings.report, out / folder)
            add_tumour(section.details(title, open=place == 0), view, folder)
    if len(wrong) > options.misclassified:
        section.note(
            f"Heatmaps are drawn for {options.misclassified} of the {len(wrong)} wrong calls. The settings "
            "validation.misclassified and validation.examples show more."
        )
    section.heading("All selected tiles")
    add_tile_scores(section, evaluation)
    section.note(
        "top_tiles.csv gives the highest- and lowest-scoring tiles of every test tumour, with positions."
    )


def _add_wrong(section: Section, evaluation: Evaluation) -> None:
    data, outcome = evaluation.tables["misclassified"], evaluation.outcome
    missed = int(data[outcome.name].sum())
    section.paragraph(
        f"{text.count(missed, 'tumour')} that metastasised {'was' if missed == 1 else 'were'} called low "
        f"risk, and {len(data) - missed} that did not {'was' if len(data) - missed == 1 else 'were'} "
        "called high risk. A pathologist can often see why: the wrong area was selected, or the worst part "
        "of the tumour is small. Open a tumour below for its heatmaps and its highest- and lowest-scoring "
        "tiles."
    )
    shown = {
        "Tumour": data.tumour_id,
        "Fold": data.fold,
        "Outcome": data[outcome.name].map(outcome.labels),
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
