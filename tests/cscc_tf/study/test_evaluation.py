import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cohorts.cases import Cohort
from cscc_tf import Settings
from cscc_tf.core.settings import flatten
from cscc_tf.methods.cscc_net.variants import most_accurate, variants
from cscc_tf.study.evaluation.confounding import centre_from_features, evaluate_confounding
from cscc_tf.study.evaluation.local_cutoff import cross_validate_cutoff
from tests.support.studies import evaluation_of


def tumours(n=40):
    ids = [f"p{number}" for number in range(n)]
    outcome, centre = np.arange(n) % 2, np.array(list("AABB") * (n // 4))
    return pd.DataFrame(
        {"slide": ids, "tumour_id": ids, "patient_id": ids, "centre": centre, "metastasis": outcome}
    )


def test_a_local_cutoff_mends_a_shift_without_seeing_the_patient_it_calls():
    table = tumours()
    table = table.assign(score=0.6 + 0.2 * table.metastasis + table.index / 1000, call="high")
    local = cross_validate_cutoff(Cohort(table), folds=5, seed=0)
    assert (local.calls.local_call == "high").equals(table.metastasis == 1) and 0.63 < local.overall < 0.81
    table.loc[1, "score"] = 0.7
    assert (
        cross_validate_cutoff(Cohort(table), folds=5, seed=0).calls.local_cutoff[1]
        == local.calls.local_cutoff[1]
    )
    assert cross_validate_cutoff(Cohort(table[:3]), folds=5, seed=0) is None


def test_centre_alone_ranks_by_each_centres_rate():
    table = tumours(8).assign(centre=list("AAAABBBB"), metastasis=[1, 1, 1, 0, 1, 0, 0, 0])
    table = table.assign(score=0.5, n_tissue=1, fold="1")
    found = dict(evaluate_confounding(evaluation := evaluation_of(table), table))["confounding"]
    assert found.set_index("predictor").auc["Centre alone (its rate of metastasis)"] == 0.75
    assert evaluation.findings["centre_rates"] == pytest.approx((0.25, 0.75, 34 / 70))
    dict(evaluate_confounding(evaluation := evaluation_of(table), table.assign(centre=None)))
    assert "centre_rates" not in evaluation.findings


@pytest.mark.parametrize(("shift", "low", "high"), [(0, 0.25, 0.7), (3, 0.95, 1)])
def test_the_centre_is_guessed_only_from_features_that_carry_it(shift, low, high):
    table = tumours()
    features = (
        np.random.default_rng(0).normal(size=(40, 100)) + shift * (table.centre == "A").to_numpy()[:, None]
    )
    guesses = centre_from_features(Cohort(table), dict(zip(table.slide, features, strict=True)), seed=0)
    assert len(guesses) == 40 and low <= (guesses.centre == guesses.guessed).mean() <= high


@given(st.lists(st.tuples(st.integers(1, 9), st.integers(0, 1)), min_size=1, max_size=20))
def test_no_threshold_beats_the_most_accurate(pairs):
    scores, outcomes = np.array(pairs)[:, 0] / 10, np.array(pairs)[:, 1]
    threshold, accuracy = most_accurate(scores, outcomes)
    assert accuracy == ((scores > threshold) == outcomes).mean()
    assert accuracy == max(((scores > cut / 10) == outcomes).mean() for cut in range(11))


def test_each_variant_changes_one_thing():
    before = flatten(Settings().model_dump())
    changes = [
        {key: value for key, value in flatten(variant.settings.model_dump()).items() if value != before[key]}
        for variant in variants(Settings(), ())
    ]
    assert changes == [
        {},
        {"risk.area_model": False, "risk.cutoffs": "fitted"},
        {"stain.method": "none"},
        {"tile.size": 256},
        {"backbone": "hf://timm/resnet18.a1_in1k"},
        {"pretrained": False},
    ]
