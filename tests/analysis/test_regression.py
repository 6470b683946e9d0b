import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lifelines import CoxPHFitter

from analysis.competing import cumulative_incidence, fine_gray, gray
from analysis.concordance import concordance
from analysis.cox import cox
from analysis.logistic import logistic
from analysis.survival import kaplan_meier, log_rank


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=120)
    return pd.DataFrame(
        {
            "id": range(120),
            "x": x,
            "y": (x + rng.logistic(size=120) > 0).astype(int),
            "time": np.ceil(rng.exponential(8 * np.exp(-x))),
            "centre": rng.choice(list("ABC"), 120),
            "stage": pd.Categorical(rng.choice(["low", "high", "top"], 120), ["none", "low", "high", "top"]),
        }
    )


def counted(a, b, c, d):
    return pd.DataFrame([(1, 1)] * a + [(1, 0)] * b + [(0, 1)] * c + [(0, 0)] * d, columns=["x", "y"])


@given(st.integers(1, 30), st.integers(0, 3), st.integers(0, 3), st.integers(1, 30))
def test_an_empty_cell_means_firth_which_adds_a_half_to_each(a, b, c, d):
    fit, half = logistic(counted(a, b, c, d), "y", ["x"]), 0 if b * c else 0.5
    row = fit.coefficients.iloc[0]
    assert fit.method == ("firth" if half else "logistic")
    assert np.exp(row.coef) == pytest.approx((a + half) * (d + half) / ((b + half) * (c + half)), rel=1e-5)
    assert row.low < row.coef < row.high < np.inf
    assert (row.p < 0.05) == (row.low > 0 or row.high < 0)


def test_the_lowest_level_that_occurs_is_the_reference(rows):
    fit = logistic(rows, "y", ["x", "stage"])
    assert fit.coefficients[["level", "reference"]].values.tolist()[1:] == [["high", "low"], ["top", "low"]]
    assert fit.terms.df.tolist() == [1, 2]
    assert "stage high against low" in str(fit)


def test_an_outlier_is_not_separation(rows):
    assert (
        logistic(rows.assign(x=rows.x.mask(rows.x == rows.x[rows.y == 1].max(), 500)), "y", ["x"]).method
        == "logistic"
    )


def test_a_centre_with_one_outcome_is_left_out_and_counted(rows):
    extra = rows.head(9).assign(centre="D", y=0)
    fit = logistic(pd.concat([rows, extra]), "y", ["x"], strata=["centre"])
    assert (fit.method, fit.n) == ("logistic", 120)
    assert "9 rows" in fit.note
    assert fit.coefficients.coef[0] == pytest.approx(
        logistic(rows, "y", ["x"], strata=["centre"]).coefficients.coef[0]
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"z": 1}, "z does not vary"),
        ({"z": lambda d: 2 * d.x + 1}, "told apart from x"),
        ({"z": np.nan}, "rows"),
    ],
)
def test_a_model_that_cannot_be_fitted_says_why(rows, change, words):
    table = rows.assign(**change)
    for fit in (
        logistic(table, "y", ["x", "z"]),
        cox(table, "time", "y", ["x", "z"]),
        fine_gray(table, "time", "y", ["x", "z"]),
    ):
        assert fit.method == "not fitted" and words in fit.note


def test_copies_of_a_patients_row_do_not_make_a_test_significant(rows):
    copied = pd.concat([rows] * 4)
    for fit, tolerance in (
        (lambda table, **options: logistic(table, "y", ["x"], **options), 1e-6),
        (lambda table, **options: logistic(table, "y", ["x"], firth=True, **options), 0.05),
        (lambda table, **options: cox(table, "time", "y", ["x"], ties="breslow", **options), 1e-6),
    ):
        once, clustered = fit(rows), fit(copied, cluster="id")
        assert clustered.terms.likelihood_ratio[0] == pytest.approx(
            once.terms.likelihood_ratio[0], rel=tolerance
        )
        assert clustered.coefficients.se[0] == pytest.approx(once.coefficients.se[0], rel=0.15)


def test_cox_matches_lifelines(rows):
    theirs = CoxPHFitter().fit(rows[["time", "y", "x", "centre"]], "time", "y", strata="centre").summary
    ours = cox(rows, "time", "y", ["x"], strata=["centre"]).coefficients
    assert ours[["coef", "se"]].values == pytest.approx(theirs[["coef", "se(coef)"]].values, rel=1e-4)


def test_a_level_without_events_has_no_hazard_ratio_but_the_others_do(rows):
    fit = cox(rows.assign(y=rows.y.mask(rows.stage == "top", 0)), "time", "y", ["x", "stage"])
    assert fit.coefficients.coef.isna().tolist() == [False, False, True]
    assert "No finite ratio for stage" in fit.note
    assert fit.terms.p_likelihood_ratio[1] < 0.001


def test_a_level_of_one_row_is_not_made_significant_by_the_sandwich(rows):
    lone = rows.query("y == 1 and time == 2").index[0]
    table = rows.assign(rare=rows.index == lone, id=rows.id.clip(1))
    plain = cox(table, "time", "y", ["rare"]).coefficients.se[0]
    for fit in (cox(table, "time", "y", ["rare"], cluster="id"), fine_gray(table, "time", "y", ["rare"])):
        assert fit.coefficients.se[0] == pytest.approx(plain, rel=0.05)
        assert "sandwich variance of rare" in fit.note


def test_a_level_whose_two_rows_are_well_predicted_keeps_a_wide_odds_ratio(rows):
    sure = [rows.x[rows.y == 1].idxmax(), rows.x[rows.y == 0].idxmin()]
    table = rows.assign(rare=rows.index.isin(sure), id=rows.id.clip(1))
    plain, clustered = (logistic(table, "y", ["x", "rare"], cluster=name) for name in (None, "id"))
    assert clustered.coefficients.se[1] == pytest.approx(plain.coefficients.se[1], rel=0.05)
    assert "sandwich variance of rare" in clustered.note


def test_a_fading_effect_fails_the_proportional_hazards_check():
    rng = np.random.default_rng(0)
    x = np.arange(300) % 2
    table = pd.DataFrame({"x": x, "y": 1, "time": rng.weibull(np.where(x, 0.6, 2))})
    assert cox(table, "time", "y", ["x"]).proportional_hazards.p[0] < 1e-6


def test_without_a_competing_event_the_competing_methods_are_the_plain_ones(rows):
    free, incidence = (
        kaplan_meier(rows.time, rows.y).at([2, 9]),
        cumulative_incidence(rows.time, rows.y).at([2, 9]),
    )
    assert incidence.estimate.values == pytest.approx(1 - free.estimate.values)
    assert incidence.se.values == pytest.approx(free.se.values)
    plain = cox(rows, "time", "y", ["x"], ties="breslow").coefficients.coef[0]
    assert fine_gray(rows, "time", "y", ["x"]).coefficients.coef[0] == pytest.approx(plain)
    tests = (test(rows.time, rows.y, rows.centre) for test in (gray, log_rank))
    assert next(tests).chi_squared == pytest.approx(next(tests).chi_squared, rel=0.1)


def test_curves_by_hand():
    curve = cumulative_incidence([1, 2, 3, 4], [2, 1, 0, 1]).at([0, 2, 4, 5])
    assert curve.estimate.tolist() == pytest.approx([0, 0.25, 0.75, np.nan], nan_ok=True)
    assert curve.n_risk.tolist() == [4, 3, 1, 0]
    assert "two groups" in log_rank([1, 2], [0, 0], ["a", "b"]).note


@given(st.lists(st.tuples(st.integers(0, 6), st.booleans(), st.integers(0, 9)), max_size=30))
def test_the_c_index_counts_every_comparable_pair(records):
    records = [*records, (0, True, 4), (7, False, 4)]
    pairs = [
        (np.sign(score - other) + 1) / 2
        for time, event, score in records
        for later, also, other in records
        if event and (later > time or (later == time and not also))
    ]
    assert concordance(*zip(*records, strict=True)).estimate == pytest.approx(np.mean(pairs))


def test_heavily_tied_times_match_r():
    """The expected values are from cmprsk and survival, on this same table."""
    rng = np.random.default_rng(3)
    x = rng.normal(size=150)
    group, time = rng.integers(0, 3, 150), np.ceil(rng.exponential(5 * np.exp(-x / 2)))
    table = pd.DataFrame({"x": x, "g": group, "t": time, "c": rng.choice(3, 150), "id": np.arange(150) // 2})
    assert gray(table.t, table.c, table.g).chi_squared == pytest.approx(0.601884998)
    shares = fine_gray(table, "t", "c", ["x", "g"]).coefficients
    assert [*shares.coef, *shares.se] == pytest.approx(
        [-0.00832930059, -0.01868715336, 0.123030848, 0.160872781]
    )
    fit = cox(table.assign(y=table.c == 1), "t", "y", ["x"], strata=["g"], cluster="id")
    found = [fit.coefficients.coef[0], fit.coefficients.se[0], fit.proportional_hazards.chi_squared[0]]
    assert found == pytest.approx([0.287335671, 0.114135582, 1.913043015])
