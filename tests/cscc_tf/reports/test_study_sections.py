import numpy as np
import pandas as pd
import pytest

from analysis.report import Report
from cohorts.outcome import METASTASIS
from cscc_tf import Settings
from cscc_tf.methods.cscc_net.aggregate import Cutoffs
from cscc_tf.reports.cscc_net.methods import describe_methods
from cscc_tf.reports.risk.checks import add_checks
from cscc_tf.reports.tripod import checklist
from cscc_tf.study.evaluation.calls import certainty, set_aside_table
from cscc_tf.study.evaluation.confounding import evaluate_confounding
from cscc_tf.study.evaluation.tiles import coverage_table
from tests.support.studies import evaluation_of


def test_coverage_counts_outlined_tiles_only():
    tiles = pd.DataFrame({"slide": list("aaaab"), "label": [1, 1, 0, np.nan, np.nan]})
    table = coverage_table(tiles.assign(tumour_id="t", fold="1", selected=[True, False, True, True, True]))
    assert table.coverage[0] == 0.5 and table.n_outside_selected[0] == 1 and np.isnan(table.coverage[1])


def test_calls_whose_interval_spans_the_cutoff_are_set_aside_first():
    tumours = pd.DataFrame(
        [(0.6, 0.9, "high", 1)] * 4 + [(0.0, 0.1, "low", 0)] * 4 + [(0.1, 0.9, "high", 0)] * 2,
        columns=["score_low", "score_high", "call", "metastasis"],
    ).assign(cutoff=0.2, patient_id=range(10))
    assert certainty(tumours)[[0, 4, 8]].tolist() == pytest.approx([0.5, 0.5, -0.125])
    table = set_aside_table(tumours, METASTASIS)
    assert table.set_aside.tolist()[:2] == [0, 2] and table.accuracy.tolist()[:2] == [0.8, 1]


def test_a_score_that_only_knows_size_and_centre_is_warned_of():
    rng = np.random.default_rng(0)
    centre = np.repeat(["A", "B"], 60)
    outcome = (rng.random(120) < np.where(centre == "A", 0.8, 0.2)).astype(int)
    size = (100 + 50 * outcome + rng.normal(0, 30, 120)).round()
    table = pd.DataFrame({"centre": centre, "metastasis": outcome, "n_tissue": size, "n_roi": size})
    table = table.assign(score=size / 400, fold="holdout", patient_id=range(120), slide=range(120))
    report, evaluation = Report(""), evaluation_of(table)
    evaluation.tables.update(evaluate_confounding(evaluation, table))
    add_checks(report, evaluation)
    assert "measuring tumour size" in report.warnings[0] and "recognises the centre" in report.warnings[1]


def test_the_methods_follow_the_settings():
    settings = Settings().updated(
        {"recipe": "paper", "epochs": 3, "stain.method": "none", "risk.area_model": False}
    )
    evaluation = evaluation_of(pd.DataFrame(), settings)
    evaluation.tables["cutoffs"] = Cutoffs(roi=0).table()
    evaluation.tables["tiles"] = pd.DataFrame(columns=["fold", "tumour_id", "status", "sampled"])
    words = " ".join(describe_methods(evaluation))
    for phrase in (
        "not normalised",
        "one-model",
        "up to 3 epochs",
        "0.3 to 0.7",
        "above 0.20",
        "fixed beforehand",
    ):
        assert phrase in words
    assert "area score" not in words and "ridge" not in words


def test_an_unanswered_tripod_item_is_left_to_the_author():
    table = checklist({"12a": "By centre."}).set_index("item")
    assert table.left_to_the_author["12a"] == "" and (table.left_to_the_author.drop("12a") != "").all()
