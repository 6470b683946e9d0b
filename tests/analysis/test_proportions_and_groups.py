import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests

from analysis import groups
from analysis.calibration import calibration, calibration_bins, net_benefit
from analysis.proportions import confusion, mcnemar, predictive_values, proportion, share
from cohorts.errors import InputError

Y, CALL = [1] * 14 + [0] * 26, [1] * 13 + [0] + [1] + [0] * 25


@given(st.integers(0, 30), st.integers(1, 30))
def test_clopper_pearson(hits, misses):
    for x, n in ((hits, hits + misses), (misses, hits + misses)):
        assert [proportion(x, n).low, proportion(x, n).high] == pytest.approx(
            stats.binomtest(x, n).proportion_ci()
        )


@given(st.integers(0, 9), st.floats(1, 20))
def test_a_design_effect_gives_beta_limits_on_fractions_of_a_row(x, effect):
    found, hits, misses = proportion(x, 9, design_effect=effect), x / effect, (9 - x) / effect
    assert found.low == pytest.approx(stats.beta.ppf(0.025, hits, misses + 1) if x else 0)
    assert found.high == pytest.approx(stats.beta.ppf(0.975, hits + 1, misses) if x < 9 else 1)


def test_a_ppv_of_93_percent_becomes_33_at_2_percent():
    table = confusion(Y, CALL)
    assert (table.tp, table.fp, table.tn, table.fn) == (13, 1, 25, 1)
    assert (round(table.ppv.estimate, 2), round(predictive_values(table, 0.02).ppv, 2)) == (0.93, 0.33)


def test_empty_cells_give_an_interval_or_read_as_undefined():
    perfect = predictive_values(confusion(Y, Y), 0.02)
    assert 0 < perfect.ppv_low < 0.5 and perfect.ppv == perfect.ppv_high == 1
    never = confusion(Y, [0] * 40)
    assert "undefined" in str(never.ppv)
    assert predictive_values(never, 0.02).npv == pytest.approx(0.98)


@pytest.mark.parametrize("hits", [[1, 1, 0, 1, 0], [1] * 5])
def test_copies_of_a_patients_row_leave_a_proportions_interval_as_it_was(hits):
    copied = share(hits * 4, cluster=list("abcde") * 4)
    assert [copied.low, copied.high] == pytest.approx([share(hits).low, share(hits).high])


def test_mcnemar_is_exact_and_not_fooled_by_copies():
    first, second = [1] * 7 + [0, 1], [0] * 7 + [1, 1]
    assert mcnemar(first, second).p == pytest.approx(stats.binomtest(1, 8).pvalue)
    assert mcnemar(first * 3, second * 3, cluster=list(range(9)) * 3).p == pytest.approx(
        mcnemar(first, second).p
    )


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm_skips_tests_that_were_not_made(p):
    adjusted = groups.holm([math.nan, *p])
    expected = [min(1, max(q * (len(p) - k) for k, q in enumerate(sorted(p)) if q <= own)) for own in p]
    assert math.isnan(adjusted[0]) and adjusted[1:] == pytest.approx(expected)


def test_holm_matches_statsmodels():
    p = [0.04, 0.001, 0.03, 0.5]
    assert groups.holm(p) == pytest.approx(multipletests(p, method="holm")[1])


def test_dunn_for_two_groups_is_the_uncorrected_mann_whitney_test():
    a, b = [1, 2, 2, 3, 5, 5], [2, 5, 6, 6, 9]
    result = groups.kruskal_dunn([*a, *b, 99, None], ["a"] * 6 + ["b"] * 5 + ["c", "a"], order=["b", "a"])
    assert result.pairs.p[0] == pytest.approx(groups.mann_whitney(a, b, continuity=False).p) == result.p
    assert result.pairs.z[0] > 0
    assert result.groups[["group", "n", "median"]].values.tolist() == [["b", 5, 6], ["a", 6, 2.5]]


def test_dunn_by_hand():
    result = groups.kruskal_dunn(range(9), list("aaabbbccc"))
    assert result.pairs.z.tolist() == pytest.approx(np.array([-3, -6, -3]) / math.sqrt(9 * 10 / 12 * 2 / 3))


def test_mann_whitney_is_exact_for_small_groups_without_ties():
    assert groups.mann_whitney([6, 7, 8, 9, 10], [1, 2, 3, 4, 5]).p == pytest.approx(2 / 252)


def test_fishers_random_tables_agree_with_the_exact_test(monkeypatch):
    table = [[3, 9], [8, 4], [5, 5], [1, 6]]
    exact = groups.fisher(table)
    monkeypatch.setattr(groups, "_EXACT_TABLES", 0)
    assert groups.fisher(table).method != exact.method
    assert groups.fisher(table).p == pytest.approx(exact.p, abs=0.007)


def test_tests_that_cannot_be_made_say_so():
    for result in (
        groups.pearson([1, 2, 3, 4], [1, 1, 1, 1]),
        groups.mann_whitney([], [1]),
        groups.fisher([[3, 0], [4, 0]]),
        groups.kruskal_dunn([1, 1], ["a", "b"]),
        calibration([1, 1], [0.2, 0.4]),
        calibration([0, 0, 1, 1], [0, 0.2, 0.6, 1]),
    ):
        assert "undefined" in str(result) and "nan" not in str(result)


def test_calibration_finds_an_overconfident_risk():
    rng = np.random.default_rng(0)
    logit = rng.normal(size=5000)
    y, risk = rng.logistic(size=5000) < logit, 1 / (1 + np.exp(-2 * logit))
    assert calibration(y, risk).slope == pytest.approx(0.5, abs=0.05)
    assert calibration_bins(y, risk).n.tolist() == [500] * 10
    with pytest.raises(InputError, match="between 0 and 1"):
        calibration(y, logit)


def test_net_benefit_by_hand():
    assert net_benefit(Y, CALL, [0.2]).iloc[0].tolist() == pytest.approx(
        [0.2, (13 - 0.25) / 40, (14 - 6.5) / 40]
    )
