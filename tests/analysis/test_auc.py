import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from analysis.auc import auc, paired_difference, roc_points, unpaired_difference
from analysis.pooling import pool_aucs
from benchmarks.support import coverage as simulation
from cohorts.errors import InputError

ROWS = st.lists(st.tuples(st.booleans(), st.integers(0, 5), st.integers(0, 2)), min_size=0, max_size=40)


def columns(rows):
    """The rows, and enough more for two of each outcome."""
    return np.array([*rows, (1, 3, 0), (1, 1, 0), (0, 2, 0), (0, 0, 0)], dtype=float).T


def test_the_published_counts_give_the_published_interval():
    result = auc([1] * 14 + [0] * 26, [1] * 13 + [0] + [1] + [0] * 25)
    assert (round(result.auc, 2), round(result.ci_low, 2), result.ci_high) == (0.95, 0.87, 1)


@given(ROWS)
def test_area_and_variance_follow_from_all_pairs(rows):
    y, score, _ = columns(rows)
    wins = (np.sign(score[y == 1][:, None] - score[y == 0]) + 1) / 2
    result = auc(y, score)
    assert result.auc == pytest.approx(roc_auc_score(y, score))
    assert result.variance == pytest.approx(sum(wins.mean(k).var(ddof=1) / wins.shape[1 - k] for k in (0, 1)))


@given(ROWS)
def test_copies_of_a_patients_row_add_no_certainty(rows):
    y, score, fold = columns(rows)
    once = auc(y, score, fold=fold)
    copied = auc(*np.tile([y, score], 3), cluster=np.tile(np.arange(len(y)), 3), fold=np.tile(fold, 3))
    assert [copied.auc, copied.variance] == pytest.approx([once.auc, once.variance])


@given(ROWS)
def test_within_fold_auc_ignores_each_folds_scale_and_is_the_curves_area(rows):
    y, score, fold = columns(rows)
    result = auc(y, score, fold=fold)
    assert auc(y, score * (1 + fold) - 9 * fold, fold=fold).auc == result.auc
    false, true = roc_points(y, score, fold=fold)
    assert np.trapezoid(true, false) == pytest.approx(result.auc)
    assert paired_difference(y, score, -score, fold=fold).difference == pytest.approx(2 * result.auc - 1)


def test_folds_are_weighted_by_their_counts():
    y, score = [1, 0, 1, 1, 0, 0, 0, 0], [1, 0, 0, 0, 1, 1, 1, 1]
    assert auc(y, score, fold=list("aabbbbbb")).auc == pytest.approx(0.5 / (0.5 + 8 / 6))


def test_a_model_that_knows_only_its_training_prevalence_is_at_chance():
    fold = np.repeat([0, 1, 2], 20)
    y = np.concatenate([np.arange(20) < events for events in (3, 10, 17)])
    score = np.array([y[fold != own].mean() for own in fold])
    assert auc(y, score).auc < 0.3
    assert auc(y, score, fold=fold).auc == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("y", "score", "area", "words"),
    [
        ([1, 1, 1], [1, 2, 3], math.nan, "every row has the event"),
        ([0, 0], [1, 2], math.nan, "no row has the event"),
        ([1, 0, None], [None, None, 3], math.nan, "no row has all"),
        ([], [], math.nan, "no row has all"),
        ([1, 1, 0, 0], [2, 2, 2, 2], 0.5, "does not vary"),
        ([1, 0, 0], [3, 1, 4], 0.5, "two independent events"),
    ],
)
def test_what_is_undefined_says_why(y, score, area, words):
    result = auc(y, score)
    assert result.auc == pytest.approx(area, nan_ok=True)
    assert math.isnan(result.low)
    assert words in str(result)
    assert "nan" not in str(result)


def test_a_perfect_ranking_keeps_an_interval_that_narrows_with_n():
    small, large = (auc(np.arange(n) >= n / 2, np.arange(n)) for n in (10, 100))
    assert (small.auc, small.ci_low, small.high) == (1, 1, 1)
    assert 0.5 < small.low < large.low < 1
    assert auc(np.arange(10) < 5, np.arange(10)).high == pytest.approx(1 - small.low)


def test_degenerate_differences_are_stated():
    y, rising = [0, 0, 1, 1], [1, 2, 3, 4]
    assert "+0.000 (no interval), p = 1.00" in str(paired_difference(y, rising, rising))
    assert "no variance" in paired_difference(y, rising, [0] * 4).note
    assert "no row has all" in paired_difference(y, [1, None, 3, None], [None, 2, None, 4]).note
    assert "no variance" in unpaired_difference(auc(y, rising), auc(y, rising)).note
    assert "two centres" in pool_aucs([auc(y, rising), auc(y, [1, 3, 2, 4])]).note


def test_a_small_group_that_ranks_perfectly_by_luck_is_no_finding():
    y, score, _ = simulation.independent(np.random.default_rng(0), 0.85)
    test = unpaired_difference(auc([0, 0, 1, 1], [1, 2, 3, 4]), auc(y, score))
    assert math.isnan(test.p) and "no variance" in test.note
    assert "too narrow" in paired_difference(y, y, score).note


def test_pooling_centres_that_agree_is_no_surer_than_the_normal_interval():
    centres = [auc([0, 0, 1, 0, 1, 1], range(6))] * 4
    assert pool_aucs(centres).ci_low == pool_aucs(centres, interval="normal").ci_low < centres[0].auc - 0.1


def test_ordered_categories_rank_in_their_order():
    stage = pd.Categorical(["low", "high", "very high", None], ["low", "high", "very high"], ordered=True)
    assert auc([0, 1, 1, 0], stage).auc == 1


@pytest.mark.parametrize(
    ("y", "design"), [([1, 2], {}), ([1], {}), ([0, 1], {"cluster": ["a", None]}), ([0, 1], {"fold": [1]})]
)
def test_bad_columns_are_refused(y, design):
    with pytest.raises(InputError):
        auc(y, [0.1, 0.2], **design)


@pytest.mark.parametrize(("sample", "area"), simulation.CASES)
def test_intervals_cover_the_true_auc(sample, area):
    assert 0.93 <= simulation.coverage(sample, area) <= 0.97


def test_the_paired_test_within_folds_keeps_its_size():
    rng, rejected = np.random.default_rng(0), 0
    for _ in range(1500):
        y, first, design = simulation.in_folds(rng, 0.75)
        rejected += paired_difference(y, first, simulation.independent(rng, 0.75)[1], **design).p < 0.05
    assert 0.035 <= rejected / 1500 <= 0.065
