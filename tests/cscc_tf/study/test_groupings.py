"""Signals that are only a grouping of the table, and signals that are not."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from analysis import within_groups
from analysis.auc import auc
from analysis.within_groups import Target, ranked
from cohorts.cases import Cohort
from cohorts.outcome import METASTASIS, Outcome
from cscc_tf.methods.ranking import within_folds
from cscc_tf.study.evaluation.groupings import evaluate_groupings

COUNT = 400
OUTCOMES = [METASTASIS, Outcome("relapse", "time", time="months"), Outcome("band", "levels", ("a", "b", "c"))]


def verdicts(outcome, cause, seen, noise=1.0, **columns):
    """The outcome follows `cause`, and the score follows `seen`."""
    rng = np.random.default_rng(1)
    hidden, score = cause + noise * rng.normal(size=COUNT), seen + rng.normal(size=COUNT)
    ids = [f"p{n}" for n in range(COUNT)]
    rows = pd.DataFrame({"slide": ids, "patient_id": ids, "tumour_id": ids, "centre": None} | columns)
    if outcome.task == "grade":
        rows["band"] = pd.qcut(hidden, 3, labels=outcome.levels).astype(str)
    else:
        rows[outcome.name] = (rng.random(COUNT) < 0.7 if outcome.time else hidden > 0).astype(int)
        rows = rows.assign(**{outcome.time: np.exp(-hidden)} if outcome.time else {})
    cases = rows.assign(fold=np.arange(COUNT) % 3, score=score)
    cases[["p_a", "p_b", "p_c"]] = softmax(np.outer(score, [-1, 0, 1]) + [0, 1, 0], axis=1)
    tables = dict(evaluate_groupings(cases, Cohort(rows, outcome), within_folds(cases)))
    return tables["groupings"].groupby("column").verdict.max().to_dict()


def drawn(values, seed):
    return np.random.default_rng(seed).choice(values, COUNT)


ORGAN, SEX = drawn(["lung", "larynx", "cervix"], 2), drawn(["female", "male"], 3)
EFFECT = pd.Series(ORGAN).map({"lung": 1.5, "larynx": 0, "cervix": -1.5}).to_numpy()
OWN = np.random.default_rng(4).normal(size=COUNT)


@pytest.mark.parametrize("outcome", OUTCOMES)
@pytest.mark.parametrize("name", ["Tissue of origin", "centre"])
def test_a_signal_that_is_only_a_grouping_is_found_under_any_name(outcome, name):
    assert verdicts(outcome, EFFECT, EFFECT, sex=SEX, **{name: ORGAN}) == {name: "only", "sex": ""}


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_a_signal_of_its_own_is_not_blamed_on_a_grouping_or_a_stage(outcome):
    steps = np.digitize(OWN, [-0.7, 0, 0.7])
    stages = {
        "t_stage": steps,
        "extent": np.where(np.arange(COUNT) < 9, "TX", np.char.add("T", (steps + 1).astype(str))),
    }
    later = {"vital status": np.where(OWN > 0, "gone", "here"), "size": OWN}
    found = verdicts(
        outcome, 2 * OWN, 2 * OWN, organ=ORGAN, centre=drawn(range(40), 5).astype(str), **stages | later
    )
    assert found == {"organ": "", "centre": ""}


def test_a_grouping_can_explain_a_part_or_settle_the_outcome():
    assert verdicts(METASTASIS, EFFECT + 0.7 * OWN, EFFECT + 0.7 * OWN, organ=ORGAN) == {"organ": "part"}
    found = verdicts(
        METASTASIS, EFFECT, EFFECT, noise=0, organ=ORGAN, again=np.where(EFFECT > 0, "yes", "no")
    )
    assert found == {"organ": "settles"}


def test_a_signal_that_remains_within_centres_is_not_only_the_organ():
    rows = {"across": 0.6, "across_low": 0.56, "within": [0.53, 0.58], "within_low": [0.49, 0.53]}
    table = pd.DataFrame(rows | {"drop": [0.07, 0.02], "p_holm": [0.001, 0.5], "column": "organ"})
    assert list(within_groups.verdicts(table)) == ["part", ""]
    assert list(within_groups.verdicts(table[:1])) == ["only"]


@given(st.integers(0, 10_000), st.sampled_from(["centre", "sets"]))
def test_the_estimate_of_several_levels_is_the_mean_of_their_aucs(seed, kind):
    rng = np.random.default_rng(seed)
    level, scores = rng.integers(3, size=60), rng.integers(5, size=(3, 60)).astype(float)
    grouping = {kind: rng.integers(4, size=60), "weights": rng.uniform(1, 3, 60)}
    found = ranked([Target(level == own, scores[own]) for own in range(3)], grouping).result
    each = [auc(level == own, scores[own], **grouping).auc for own in range(3)]
    assert found.estimate == pytest.approx(np.mean(each))
