"""From scores to probabilities, and from slides to a tumour."""

import numpy as np
import pandas as pd
import pytest

from cohorts.cases import Cohort
from cohorts.outcome import METASTASIS, Outcome
from cscc_tf.methods.bags.tables import tumour_scores
from cscc_tf.methods.calls import at_prevalence, fit_scale, sigmoid, with_probability
from tests.support.studies import cohort_of

RNG = np.random.default_rng(0)
RISK = RNG.normal(size=5000)


def scale_of(outcome, score, horizons=(), **columns):
    cohort = cohort_of(outcome, tumour_id=range(len(score)), **columns)
    return fit_scale(cohort.rows.assign(score=score), cohort, horizons)


def test_a_balanced_overconfident_score_becomes_the_true_probability():
    truth, score = sigmoid(RISK - 3), sigmoid(3 * RISK)
    scale = scale_of(METASTASIS, score, metastasis=(RNG.random(len(RISK)) < truth).astype(int))
    assert np.abs(scale.probability(score) - truth).mean() < 0.01


def test_a_timed_score_becomes_the_risk_by_the_horizon():
    rate, score = 0.01 * np.exp(0.5 * RISK), sigmoid(RISK)
    onset, lost = RNG.exponential(1 / rate), RNG.exponential(40, len(RISK))
    outcome = Outcome("event", "time", time="months")
    scale = scale_of(outcome, score, (36,), event=(onset < lost).astype(int), months=np.minimum(onset, lost))
    assert scale.horizon == 36 and np.abs(scale.probability(score) + np.expm1(-36 * rate)).mean() < 0.02


def test_a_useless_or_perfect_score_still_ranks_as_it_did():
    score = np.linspace(0.1, 0.9, 20)
    for events in (score < 0.5, score > 0.5):
        found = scale_of(METASTASIS, score, metastasis=events.astype(int)).probability(score)
        assert (np.diff(found) > 0).all() and found.min() > 0.001 and found.mean() == pytest.approx(0.5)


def test_another_prevalence_moves_the_odds():
    scale = scale_of(METASTASIS, np.full(4, 0.7), metastasis=[0, 1, 0, 1])
    tumours = at_prevalence(with_probability(pd.DataFrame({"score": [0.7, np.nan]}), scale), 0.02)
    assert tumours.probability.tolist() == pytest.approx([0.02, np.nan], nan_ok=True)


def test_a_tumours_slides_count_by_their_tiles():
    slides = pd.DataFrame({"slide": ["a", "b"], "p_yes": sigmoid(np.array([2.0, -2.0])), "n_tiles": [30, 10]})
    assert tumour_scores(slides, Cohort(slides.assign(tumour_id="t"))).score.t == pytest.approx(sigmoid(1.0))
