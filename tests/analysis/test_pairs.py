"""The quick sums over pairs and sets, against their definitions on small random tables."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import special

from analysis.auc import auc
from analysis.calibration import calibration
from analysis.concordance import concordance
from analysis.conditional import conditional_logistic
from analysis.horizon import time_auc, uno_concordance
from analysis.imputation import impute
from analysis.proportions import confusion, predictive_values
from analysis.strata import Runs

ROW = st.tuples(*(st.integers(0, top) for top in (1, 5, 6, 3)), st.integers(1, 4))
TABLES = st.lists(ROW, min_size=4, max_size=40).map(
    lambda rows: pd.DataFrame(rows, columns=["y", "score", "time", "group", "w"])
)


def share_right(d, comparable):
    score, weight, group = (d[name].to_numpy() for name in ("score", "w", "group"))
    pairs = comparable * np.outer(weight, weight) * (group[:, None] == group)
    assume(pairs.any())
    return np.average((np.sign(score[:, None] - score) + 1) / 2, weights=pairs)


@given(TABLES)
def test_weighted_pairs_within_sets(d):
    y, time = d.y.to_numpy(), d.time.to_numpy()
    assert auc(y, d.score, sets=d.group, weights=d.w).auc == pytest.approx(share_right(d, y[:, None] > y))
    first = y[:, None] * ((time[:, None] < time) | (time[:, None] == time) & (y == 0))
    assert concordance(time, y, d.score, centre=d.group, weights=d.w).estimate == pytest.approx(
        share_right(d, first)
    )


@given(TABLES)
def test_without_censoring_the_auc_at_a_horizon_is_the_plain_one(d):
    case, cause = (d.y * (d.time <= 3)).to_numpy(), np.where(d.time <= 3, 2 - d.y, d.y)
    assume(d.time.max() > 3)
    found = time_auc(d.time, cause, d.score, 3, fold=d.group, weights=d.w)
    assert found.estimate == pytest.approx(share_right(d, case[:, None] > case))


@given(TABLES)
def test_equal_weights_change_no_auc_or_variance(d):
    plain, weighted = (
        auc(d.y, d.score, centre=d.group),
        auc(d.y, d.score, centre=d.group, weights=0 * d.w + 7),
    )
    np.testing.assert_allclose([weighted.auc, weighted.variance], [plain.auc, plain.variance], atol=1e-12)


@given(TABLES.map(lambda d: d.head(14)))
def test_the_conditional_likelihood_sums_over_every_choice_of_cases(d):
    fit = conditional_logistic(d, "y", ["score"], "group")
    assume(len(fit.terms) and np.isfinite(fit.coefficients.coef[0]))
    value = 0
    for _, own in d.assign(eta=d.score * fit.coefficients.coef[0]).groupby("group"):
        value += own.eta @ own.y - special.logsumexp([sum(c) for c in combinations(own.eta, own.y.sum())])
    assert fit.log_likelihood == pytest.approx(value)


@given(st.lists(st.integers(1, 9), min_size=1, max_size=12))
def test_running_totals_start_again_in_each_stratum(sizes):
    number = np.repeat(np.arange(len(sizes)), sizes)
    values = pd.Series(np.arange(len(number)) ** 2.0)
    assert Runs(number).forwards(values.to_numpy()).tolist() == values.groupby(number).cumsum().tolist()
    assert (
        Runs(number).backwards(values.to_numpy()).tolist()
        == values[::-1].groupby(number[::-1]).cumsum()[::-1].tolist()
    )


@given(TABLES)
def test_an_imputed_value_is_one_that_was_seen(d):
    values = np.c_[d.score.mask(d.group == 0), d.time.mask(d.w == 1)]
    assume(not np.isnan(values).all(axis=0).any())
    for copy in impute(values, d[["y"]].to_numpy(), 2):
        assert (copy == values)[~np.isnan(values)].all()
        assert all(set(ours) <= set(seen) for ours, seen in zip(copy.T, values.T, strict=True))


def test_a_horizon_must_be_reached():
    time, cause, score = [5, 9, 12, 12], [1, 1, 0, 0], [4, 2, 3, 1]
    assert time_auc(time, cause, score, 12).estimate == 0.75
    for statistic in (time_auc, uno_concordance):
        assert "no row was followed" in statistic(time, cause, score, 13).note


def test_the_limits_of_a_predictive_value_cover_when_a_cell_is_often_empty():
    from scipy.stats import binom

    def found(missed, alarms):
        calls = [0] * missed + [1] * (24 - missed) + [1] * alarms + [0] * (16 - alarms)
        return predictive_values(confusion([1] * 24 + [0] * 16, calls), 0.02)

    assert found(0, 1).ppv_high == pytest.approx(0.75, abs=0.01)
    truth, chance = 0.02 * 0.98 / (0.02 * 0.98 + 0.98 * 0.02), 0
    for missed, alarms in np.ndindex(4, 4):
        own = found(missed, alarms)
        chance += (
            binom.pmf(missed, 24, 0.02) * binom.pmf(alarms, 16, 0.02) * (own.ppv_low <= truth <= own.ppv_high)
        )
    assert chance > 0.93


def test_risks_rounded_to_zero_do_not_flatten_the_calibration_slope():
    rng = np.random.default_rng(0)
    risk = special.expit(rng.normal(-4.2, 1.3, 20_000))
    y = rng.random(len(risk)) < risk
    assert calibration(y, risk.round(2)).slope == pytest.approx(calibration(y, risk).slope, abs=0.04)
