"""Matched, weighted, censored and imputed data against R. reference/designs.R wrote the values."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from analysis.auc import auc
from analysis.calibration import calibration
from analysis.comparison import Plan
from analysis.competing import cumulative_incidence, fine_gray, weighted_survival
from analysis.concordance import concordance
from analysis.conditional import conditional_logistic
from analysis.cox import cox
from analysis.groups import pearson
from analysis.horizon import brier, followed_to, net_benefit_by, time_auc, uno_concordance
from analysis.imputation import impute, rubin
from analysis.logistic import logistic
from analysis.plan import Comparator
from analysis.preparing import prepare
from analysis.proportions import share
from analysis.tables.criteria import criteria_tables
from analysis.tables.gain import cross_validated_gain
from analysis.tables.horizons import horizon_tables
from analysis.tables.size import size_table

R = json.loads((Path(__file__).parent / "reference" / "designs.json").read_text())
TERMS = ["risk_3y", "stage"]


def same(ours, theirs, tolerance=1e-6):
    theirs = list(theirs.values()) if isinstance(theirs, dict) else theirs
    flat = [np.hstack(values if isinstance(values, list | tuple) else [values]) for values in (ours, theirs)]
    np.testing.assert_allclose(flat[0].astype(float), flat[1], rtol=0, atol=tolerance)


def fitted(fit):
    return [fit.coefficients.coef, fit.coefficients.se]


@pytest.fixture(scope="module")
def gbsg(shared):
    d = pd.read_csv(shared / "stats/data/gbsg.csv")
    return d.assign(
        w=np.where(d.status == 1, 1, 3) + d.pid % 3,
        few=d.pid % 150,
        many=d.pid % 4,
        stage=pd.Categorical(d.size_rank.astype(str), ordered=True),
        months=np.ceil(d.rfstime / 30),
        untied=d.rfstime + d.pid / 1e4,
    )


@pytest.fixture(scope="module")
def melanoma(shared):
    d = pd.read_csv(shared / "stats/data/melanoma.csv")
    return d.assign(w=1 + d.id % 3, risk=expit(d.thickness / 3 - 2), months=np.ceil(d.time / 30))


def staged(gbsg, **roles):
    return prepare(gbsg, Plan("status", "risk_3y", (Comparator("stage"),), **roles))


@pytest.mark.parametrize("sets", ["few", "many"])
def test_clogit(gbsg, sets):
    fit = conditional_logistic(gbsg, "status", TERMS, sets)
    same([*fitted(fit), fit.terms.likelihood_ratio[0]], R[f"clogit_{sets}"])


def test_concordance_and_cox_within_sets(gbsg):
    d = gbsg
    ours = (
        auc(d.status, d.risk_3y, sets=d.few).auc,
        concordance(d.months, d.status, d.risk_3y, sets=d.few).estimate,
    )
    same(ours, R["within_sets"])
    same(fitted(cox(d, "months", "status", TERMS, strata=["few"])), R["cox_small_strata"])


def test_weighted_regressions(gbsg, melanoma):
    fit = logistic(gbsg, "status", TERMS, weights="w")
    same([*fitted(fit), fit.terms.likelihood_ratio[0]], R["weighted_logistic"])
    same(
        fitted(logistic(gbsg, "status", TERMS[:1], weights="w", cluster="few")),
        R["weighted_clustered_logistic"],
    )
    same(fitted(cox(gbsg, "months", "status", TERMS, strata=["many"], weights="w")), R["weighted_cox"])
    fit = fine_gray(melanoma, "time", "cause", ["thickness", "ulcer"], weights="w")
    same(fit.coefficients.coef, R["weighted_fine_gray"])


def test_weighted_ranks_rates_and_calibration(gbsg):
    d = gbsg
    area, index = (
        auc(d.status, d.risk_3y, weights=d.w),
        concordance(d.months, d.status, d.risk_3y, weights=d.w),
    )
    same([area.auc, area.variance**0.5], [R["weighted_auc"][name] for name in ("auc", "se")])
    same([index.estimate, index.se], R["weighted_c"])
    rates = [share(d.status.where(d.risk_3y > 0.4), weights=d.w, cluster=ids) for ids in (None, d.few)]
    same([[rate.estimate, rate.low, rate.high] for rate in rates], R["weighted_ppv"])
    line = calibration(d.status, d.risk_3y, weights=d.w)
    same(
        [line.intercept, line.intercept_se, line.slope, line.slope_se, line.brier], R["weighted_calibration"]
    )
    r = pearson(d.risk_3y, d["size"], weights=d.w)
    same([r.r, r.ci_low, r.ci_high], R["weighted_correlation"])


def test_weighted_curves(gbsg, melanoma):
    free = weighted_survival(gbsg.months, gbsg.status, gbsg.w).at([12, 36, 60])
    same([free.estimate, free.se, free.ci_low, free.ci_high], R["weighted_survival"])
    found = cumulative_incidence(melanoma.months, melanoma.cause, weights=melanoma.w).at([12, 36, 60])
    same([found.estimate, found.se], R["weighted_incidence"])


def test_time_dependent_auc_and_brier_score(gbsg, melanoma):
    for name, time, cause, score, other, horizon in (
        ("gbsg", gbsg.months, gbsg.status, gbsg.risk_3y, gbsg.size_rank, 36),
        ("melanoma", melanoma.months, melanoma.cause, melanoma.risk, melanoma.t_rank, 96),
    ):
        a, b = (time_auc(time, cause, own, horizon) for own in (score, other))
        change = time_auc(time, cause, score, horizon, minus=other)
        rows, (risk,) = followed_to(time, cause, horizon, [score])
        ours = [a.estimate, b.estimate, a.se, b.se, change.estimate, change.se, *brier(rows, risk)]
        same(ours, R[f"horizon_{name}"], 1e-4)
    banded = time_auc(gbsg.untied, gbsg.status, gbsg.risk_3y, 1095, censoring=gbsg.risk_3y)
    same(banded.estimate, R["horizon_banded"])


def test_unos_c(gbsg, melanoma):
    found = uno_concordance(gbsg.untied, gbsg.status, gbsg.risk_3y, 1095)
    same([found.estimate, found.se], R["uno"])
    same(uno_concordance(gbsg.months, gbsg.status, gbsg.risk_3y, 36).estimate, R["uno_tied"])
    found = uno_concordance(melanoma.time + melanoma.id / 1e3, melanoma.cause, melanoma.risk, 2900)
    same(found.estimate, R["uno_competing"])


def test_calibration_and_net_benefit_at_a_horizon(melanoma):
    rows, (risk,) = followed_to(melanoma.months, melanoma.cause, 96, [melanoma.risk])
    same(net_benefit_by(rows, risk, np.array([0.15, 0.3, 0.5])).net_benefit, R["horizon_net_benefit"])
    plan = Plan("melanoma_death", "risk", time="months", death="other", judged_at=(96,))
    line = horizon_tables(prepare(melanoma.assign(other=melanoma.cause == 2), plan))["time_calibration"]
    same([line.observed, line.slope, line.slope_se], R["horizon_calibration"])


def test_staging_criteria(gbsg):
    tables = criteria_tables(staged(gbsg))
    row, ratios = tables["stage_criteria"].iloc[1], tables["stage_risks"].query("predictor == 'stage'").ratio
    same(
        [row.distinctiveness, row.homogeneity, row.homogeneity_low, row.homogeneity_high, ratios[1:]],
        R["criteria"],
    )
    assert (row.monotonicity, row.rises) == (pytest.approx(1 - row.homogeneity), "yes")


def test_cross_validated_gain_and_reclassification(gbsg):
    part, sample = gbsg.pid.to_numpy() % 5, staged(gbsg, risk_thresholds=(0.35, 0.55))
    gain, cells = cross_validated_gain(sample, sample.rows, "stage", part)
    same([gain["alone"], gain["combined"]], R["gain"])
    assert [cell["n"] for cell in cells] == R["reclassification"]
    sample = staged(gbsg, time="months")
    gain, _ = cross_validated_gain(sample, sample.rows, "stage", part)
    same([gain["alone"], gain["combined"]], R["gain_timed"])


def test_rubins_rules():
    pooled = rubin([0.42, 0.51, 0.38, 0.47, 0.55], [0.011, 0.012, 0.010, 0.013, 0.012], 59)
    same([pooled.estimate, pooled.se, pooled.df, pooled.missing_information], R["rubin"])


def test_mice_within_its_random_error(gbsg):
    d = gbsg
    gaps = np.c_[d["size"].mask((d.pid % 3 == 0) & (d.status == 1)), d.grade.mask(d.pid % 4 == 0)]
    fits = [
        logistic(
            pd.DataFrame(copy, columns=["size", "grade"]).assign(y=d.status),
            "y",
            ["size", "grade"],
            tests=False,
        )
        for copy in impute(gaps, d[["status", "risk_3y"]].to_numpy(), 100)
    ]
    for term, (coef, se) in enumerate(zip(R["mice"]["coef"], R["mice"]["se"], strict=True)):
        found = pd.DataFrame(fit.coefficients.iloc[term] for fit in fits)
        pooled = rubin(found.coef, found.se**2, len(d) - 3)
        assert (pooled.estimate, pooled.se) == (
            pytest.approx(coef, abs=0.15 * se),
            pytest.approx(se, rel=0.06),
        )


def test_study_size(gbsg):
    row, timed = (size_table(staged(gbsg, **roles)).iloc[0] for roles in ({}, {"time": "months"}))
    assert [row.riley_n_shrinkage, row.riley_n_optimism, row.riley_n_overall_risk, row.riley_n] == R["riley"]
    assert [timed.riley_n_shrinkage, timed.riley_n_optimism, timed.riley_n] == R["riley_timed"][:3]
    assert row.events_needed == R["events_needed"]
