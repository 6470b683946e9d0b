"""A study's tumours for a pathologist to look at: their heatmaps and most telling tiles."""

from pathlib import Path

from analysis.report import Section
from cscc_tf.core.names import file_stems
from cscc_tf.methods.cscc_net.aggregate import Cutoffs
from cscc_tf.methods.cscc_net.data import TileInputs
from cscc_tf.methods.cscc_net.inference import ScoredInputs
from cscc_tf.reports.cscc_net.area import add_tile_scores
from cscc_tf.reports.cscc_net.tumour import add_tumour, view_tumour
from cscc_tf.reports.risk.certainty import tumour_title, tumours_to_show
from cscc_tf.study.evaluation.base import Evaluation

FOLDER = "top_tiles"


def add_tumours(section: Section, evaluation: Evaluation, out: Path) -> None:
    """The tiles that are shown are saved in `out`/top_tiles."""
    assert isinstance(evaluation.inputs, TileInputs | ScoredInputs)
    settings, outcome, calls = evaluation.settings, evaluation.outcome, evaluation.findings["calls"]
    stems, tiles = file_stems(calls.tumour_id), evaluation.first_tests(evaluation.tables["tiles"])
    slides, rules = evaluation.inputs.scored_slides(tiles), evaluation.tables["cutoffs"].itertuples()
    cutoffs = {rule.fold: Cutoffs.of_row(rule) for rule in rules}
    for heading, tumours in tumours_to_show(evaluation).items():
        if len(tumours):
            section.heading(heading)
        for place, (_, tumour) in enumerate(tumours.iterrows()):
            folder = f"{FOLDER}/{stems[tumour.tumour_id]}"
            view = view_tumour(tumour, tiles, slides, cutoffs[tumour.fold], settings.report, out / folder)
            add_tumour(section.details(tumour_title(tumour, outcome), open=place == 0), view, folder)
    section.note("The settings validation.misclassified and validation.examples show more tumours.")
    section.heading("All selected tiles")
    add_tile_scores(section, evaluation)
    section.note(
        "top_tiles.csv gives the highest- and lowest-scoring tiles of every test tumour, with positions."
    )
