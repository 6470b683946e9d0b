"""The first screen follows the design that a table shows."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from scipy import stats
from sklearn.metrics import roc_auc_score
from statsmodels.discrete.conditional_models import ConditionalLogit

from analysis.auc import auc
from analysis.chance import against_chance
from analysis.groups import holm
from analysis.planning.covariates import is_later_event
from analysis.planning.roles import analyse
from analysis.report import Report
from analysis.sections import add_comparison
from analysis.writeup.cautions import warnings
from analysis.writeup.findings import findings
from benchmarks.support import designs
from benchmarks.support.predictions import predictions
from cohorts.errors import InputError


def made(design, effect=0.0, seed=1, **size):
    return design(np.random.default_rng(seed), effect, **size)


def said(comparison):
    return " ".join(findings(comparison))


def claims(comparison):
    return [words for words in ("better than", "added information") if words in said(comparison)]


def page(comparison, monkeypatch):
    monkeypatch.setattr("analysis.style.render", lambda *_, **__: b"")
    add_comparison(report := Report(""), comparison)
    for figure in (block["figure"] for block in report.numbered() if block["kind"] == "figure"):
        assert round(figure.get_figwidth() * 25.4) in (85, 175) and figure.get_figheight() * 25.4 < 230
        assert min(words.get_fontsize() for words in figure.findobj(Text) if words.get_text()) >= 7
    return report.html()


def test_a_score_that_only_knows_the_centre_is_compared_within_centres(monkeypatch):
    table = made(designs.centres)
    comparison = analyse(table)
    assert "better than" in said(analyse(table, centre="none"))
    assert not claims(comparison) and "better than" not in page(comparison, monkeypatch)
    assert comparison.headline.low < 0.5 < comparison.headline.high < comparison.tables["auc"].pooled_auc[0]
    assert len(claims(analyse(made(designs.centres, 1.5)))) == 2


def test_in_cross_validation_luck_seldom_passes_for_signal():
    found = []
    for seed in range(300):
        table = made(designs.cross_validated, seed=seed)
        own = auc(table.metastasis, table.score, fold=table.fold)
        found.append(
            [against_chance(own.auc, own.low, own.high, folded=how) != "at" for how in (False, True)]
        )
    by_interval, allowing_for_folds = np.mean(found, axis=0)
    assert by_interval > 0.12 and allowing_for_folds < 0.08


@pytest.mark.parametrize("sign", [1, -1])
def test_with_folds_a_narrow_pass_is_no_claim_and_the_report_says_why(sign):
    rows = np.arange(400)
    score = stats.norm.ppf((rows // 8 + 0.5) / 50) + 0.23 * sign * (rows % 2)
    table = pd.DataFrame({"metastasis": rows % 2, "score": score, "bwh": np.where(rows % 8 < 5, "T1", "T2b")})
    alone, folded = analyse(table), analyse(table.assign(fold=rows // 8 % 2))
    assert 0.0056 < folded.tables["claims"].p_added_holm[0] < 0.05
    assert alone.tables["claims"].adding[0] == {1: "up", -1: "down"}[sign]
    assert folded.tables["claims"].adding[0] == "unclear"
    assert "cannot be told from chance, once" in said(folded) and "told from chance" not in said(alone)
    assert [any("narrow pass" in words for words in warnings(own)) for own in (alone, folded)] == [
        False,
        True,
    ]
    assert not any("outcome's coding" in words for words in warnings(folded))


@pytest.mark.parametrize("named", [False, True])
def test_with_times_the_claims_allow_for_censoring(named):
    table = made(designs.follow_up, n=1000)
    assert "added information" in said(analyse(table[["bwh", "score", "metastasis"]]))
    if named:
        table = table[["bwh", "score"]].assign(
            event=table.metastasis, months=table.months_to_metastasis.fillna(table.followup_months)
        )
    comparison = analyse(table, **({"outcome": "event", "time": "months"} if named else {}))
    assert not claims(comparison) and "In Cox regression" in said(comparison)
    own = comparison.discrimination
    assert own.measure == "C-index" and own.low < 0.5 < own.high


def test_the_auc_at_a_horizon_allows_for_censoring_that_follows_the_score(monkeypatch):
    table = made(designs.follow_up, n=4000)
    comparison = analyse(table.assign(score=-table.score), horizons=(48,))
    own = comparison.tables["time_auc"].iloc[0]
    assert own.banded_low < 0.5 < own.low and abs(own.banded_auc - 0.5) < 0.03
    assert "for each band of the score" in page(comparison, monkeypatch)


def test_follow_up_without_the_times_of_events_still_stops_the_claim():
    comparison = analyse(made(designs.follow_up_without_onset, n=1000))
    assert not claims(comparison) and "goes with the length of follow-up" in said(comparison)
    assert claims(analyse(made(designs.follow_up_without_onset, 1.0)))


def test_a_timed_outcome_without_stages_at_many_small_centres(monkeypatch):
    table = made(designs.small_centres_timed, 1.0)
    table = table[["score", "centre", "fold"]].assign(
        progressed=table.metastasis,
        months=table.months_to_metastasis.fillna(table.followup_months),
        call=np.where(table.score > 0, "high", "low"),
    )
    comparison = analyse(table, outcome="progressed", time="months")
    first, second, *_ = findings(comparison)
    assert first.startswith("The C-index") and "within centres and folds" in first
    assert "stratified by centre and fold, the hazard ratio of high against low risk" in second
    assert list(comparison.follow_up.curves["call"]) == ["low risk", "high risk"]
    assert set(comparison.tables["regression"].method) == {"conditional"}
    assert "Cox regression, stratified by centre and fold: p" in page(comparison, monkeypatch)


def test_stages_known_only_as_a_range_keep_their_tumours():
    table = made(designs.missing_pathology)
    tables = analyse(table, imputations=0).tables
    areas = tables["auc"].set_index("predictor")
    assert (areas.n["bwh"], areas.events["bwh"]) == (len(table), table.metastasis.sum())
    assert areas.auc["bwh"] == areas.auc["bwh_low_end"] and areas.n["bwh_determined"] < len(table)
    assert tables["claims"].set_index("against").n["bwh"] == len(table)


def test_matched_sets_are_conditioned_on():
    table = made(designs.matched, 1.0).rename(columns={"matched_set": "stratum"})
    expected = ConditionalLogit(table.metastasis, table[["score"]], groups=table.stratum).fit(method="newton")
    for roles in ({"matched": "stratum"}, {"centre": "stratum"}):
        comparison = analyse(table, **roles)
        fits = comparison.tables["regression"].query("term == 'score'")
        assert set(fits.method) == {"conditional"} and len(fits) == 2
        np.testing.assert_allclose(fits.log_ratio, expected.params.iloc[0], rtol=1e-6)
        assert not claims(comparison) and "matched on BWH" in findings(comparison)[0]
    wins = table.score[table.metastasis == 1].to_numpy() > table.score[table.metastasis == 0].to_numpy()
    assert comparison.headline.auc == pytest.approx(wins.mean())
    assert comparison.headline.variance == pytest.approx(wins.var(ddof=1) / len(wins))


def test_rows_without_a_set_are_counted_and_sets_that_folds_split_are_not_assumed():
    table = made(designs.matched, 1.0)
    comparison = analyse(table.assign(matched_set=table.matched_set.mask(table.index < 3)))
    assert (comparison.headline.n, len(comparison.tables["dropped"])) == (len(table) - 4, 4)
    assert analyse(table.assign(fold=table.index % 3)).headline.n == len(table)


def test_equal_stages_in_both_outcomes_stop_the_claim_against_every_system():
    table = made(designs.matched, 2.0).drop(columns="matched_set")
    comparison = analyse(table.assign(uicc8=np.where(table.index % 3 + table.metastasis > 1, "T3", "T1")))
    assert set(comparison.tables["claims"].ranking) == {"matched"}
    assert "--matched" in " ".join(warnings(comparison))


def test_weights_give_the_estimates_of_the_rows_that_they_stand_for():
    table = predictions(300, gaps=False).drop(columns=["tumour_id", "patient_id", "fold"])
    # Without ties, which Efron's method would find among the copies.
    table = table.assign(w=np.where(table.metastasis, 1, 2 + table.index % 3))
    table["months_to_metastasis"] += table.index / 1e4
    options = {"against": ["bwh"], "horizons": (24,), "imputations": 0}
    ours = analyse(table, weights="w", **options).tables
    copies = analyse(table.loc[table.index.repeat(table.w)].reset_index(drop=True), **options).tables
    for name, columns in {
        "auc": "auc pooled_auc",
        "delong": "difference",
        "performance": "sensitivity specificity ppv npv accuracy",
        "mcnemar": "rate rate_against",
        "calibration": "intercept slope brier observed_over_expected",
        "net_benefit": "net_benefit treat_all",
        "survival": "survival incidence",
        "concordance": "estimate",
        "time_auc": "auc",
        "uno": "estimate",
        "time_calibration": "observed slope brier",
        "time_net_benefit": "net_benefit",
        "by_centre": "auc c_index",
        "correlation": "r",
    }.items():
        np.testing.assert_allclose(
            ours[name][columns.split()], copies[name][columns.split()], atol=1e-6, err_msg=name
        )
    for name in ("regression", "cox", "fine_gray"):
        assert ours[name].log_ratio[0] == pytest.approx(copies[name].log_ratio[0], rel=1e-5)
    assert ours["auc"].low[0] < copies["auc"].low[0]


def test_matched_sets_with_weights_describe_the_population_outside_the_sets(monkeypatch):
    table = made(designs.matched, 1.0)
    table["sampling_weight"] = np.where(
        table.metastasis, 1, table.bwh.map({"T1": 90, "T2a": 30, "T2b": 9, "T3": 3})
    )
    comparison = analyse(table)
    areas, ranks = comparison.tables["auc"].set_index("predictor"), table.bwh.rank()
    assert areas.auc["bwh"] == 0.5
    assert areas.pooled_auc["bwh"] == pytest.approx(
        roc_auc_score(table.metastasis, ranks, sample_weight=table.sampling_weight)
    )
    assert set(comparison.tables["stage_criteria"].method) == {"logistic, weighted"}
    assert "Weighted to the population" in page(comparison, monkeypatch)


def test_adding_to_three_systems_is_one_family():
    table = made(designs.three_worthless_systems, 0.3, seed=9)
    comparison = analyse(table)
    tests = comparison.tables["claims"]
    np.testing.assert_allclose(tests.p_added_holm, holm(tests.p_added))
    assert tests.p_added.min() < 0.05 <= tests.p_added_holm.min() and "added" not in said(comparison)
    assert comparison.tables["regression"].p_holm.dropna().tolist() == tests.p_added_holm.tolist()


def test_no_result_depends_on_the_scale_of_one_folds_scores():
    table = made(designs.folds, 1.0).assign(size=np.arange(400) % 17)
    stretched = table.assign(score=table.score.mask(table.fold == 2, np.exp(table.score / 3) - 50))
    ours, theirs = (analyse(own, against=["bwh", "size"]).tables for own in (table, stretched))
    for name in ("claims", "regression", "correlation", "gain", "stage_criteria", "baseline"):
        pd.testing.assert_frame_equal(ours[name], theirs[name])


def test_folds_are_pooled_only_on_the_probability():
    table = predictions(gaps=False)[["metastasis", "score", "fold"]]
    shifted = table.assign(probability=table.score, score=table.score ** (1 + 3 * (table.fold == "A")))
    pooled, alone = analyse(shifted).tables, analyse(shifted.drop(columns="probability")).tables
    assert pooled["calibration"].slope[0] == analyse(table, fold="none").tables["calibration"].slope[0]
    assert sorted(alone["calibration"].fold) == list("ABCD") and "net_benefit" not in alone
    stale = analyse(shifted.assign(score=shifted.score.to_numpy()[::-1]))
    assert "'probability' was not used" in " ".join(warnings(stale)) and stale.headline.auc < 0.65


def test_a_timed_probability_is_calibrated_at_its_own_horizon_only():
    table = predictions(gaps=False)[
        ["metastasis", "score", "fold", "months_to_metastasis", "followup_months"]
    ]
    tables = analyse(table.assign(probability=table.score, horizon=24), horizons=(12,)).tables
    assert tables["time_auc"].horizon.tolist() == [12, 24]
    assert tables["time_calibration"].horizon.tolist() == [24] and "calibration" not in tables


def test_a_horizon_is_in_months_whatever_unit_the_time_states():
    table = made(designs.follow_up, 1.0)
    months, rows = table.months_to_metastasis.fillna(table.followup_months), table[["metastasis", "score"]]
    found = [
        analyse(rows.assign(**{name: months * factor}), time=name, horizons=(horizon,))
        .tables["time_auc"]
        .auc[0]
        for name, factor, horizon in (
            ("t", 1, 24.05),
            ("days_to_event", 365.25 / 12, 24.05),
            ("t", 30, 721.5),
        )
    ]
    assert found == pytest.approx([found[0]] * 3)
    with pytest.raises(InputError, match="too long for months"):
        analyse(rows.assign(t=months * 30), time="t", horizons=(24,))


def test_later_events_are_never_predictors():
    table = made(designs.centres)
    table["Died of disease"] = table.metastasis * (table.index % 2)
    comparison = analyse(table, covariates=["Died of disease"])
    assert "Died of disease" not in set(comparison.tables["regression"].variable)
    assert "after diagnosis: Died of disease" in " ".join(warnings(comparison))
    for role in ("adjust", "against"):
        with pytest.raises(InputError, match="after diagnosis"):
            analyse(table, **{role: ("Died of disease",)})


def test_later_events_are_told_from_what_is_known_at_diagnosis():
    later = (
        "vital_status,OS_MONTHS,localRecurrence,Site of metastasis,DSS.time,days_to_last_follow_up,Follow-up"
    )
    earlier = "Recurrent tumour,prior_metastasis,Recurrence score,age,c-MET,survivin,days_to_birth,diameter"
    assert all(map(is_later_event, later.split(","))) and not any(map(is_later_event, earlier.split(",")))


def test_imputing_recovers_the_stage_that_missing_findings_hide():
    whole = predictions(1000, gaps=False).drop(
        columns=["months_to_metastasis", "followup_months", "fold", "centre"]
    )
    lost = np.random.default_rng(0).random((2, len(whole))) < np.where(whole.metastasis, 0.45, 0.2)
    table = whole.assign(diameter_mm=whole.diameter_mm.mask(lost[0]), pni=whole.pni.mask(lost[1]))
    table["nerve_diameter_mm"] = table.nerve_diameter_mm.mask(lost[1])
    truth = analyse(whole, against=["bwh"]).tables
    tables = analyse(table, against=["bwh"], adjust=("diameter_mm",), imputations=10).tables
    imputed, expected = tables["imputed"].set_index("measure"), truth["claims"].estimate_against[0]
    assert imputed.estimate["comparator"] == pytest.approx(expected, abs=0.015)
    assert tables["claims"].estimate_against[0] < expected - 0.03
    assert imputed.against.tolist() == ["bwh"] * 3 + ["diameter_mm"] and "imputed" not in truth


def test_a_ready_made_stage_is_imputed_within_its_range():
    table = made(designs.centres, 1.0)
    table["bwh"] = table.bwh.mask(table.index % 9 == 0).mask(table.index % 10 == 1, "T2a..T2b")
    found = analyse(table.assign(bwh=table.bwh.mask(table.index < 5, "out_of_scope"))).tables["imputed"]
    assert set(found.n) == {len(table) - 5} and (found.missing_information > 0).all()


def test_the_gain_is_out_of_sample_and_ignores_the_order_of_rows():
    table = made(designs.folds, 1.0)
    ours, shuffled = analyse(table).tables, analyse(table.sample(frac=1, random_state=0)).tables
    pd.testing.assert_frame_equal(ours["gain"], shuffled["gain"])
    assert ours["gain"].ci_low[0] > 0 and ours["reclassification"].n.sum() == len(table)
    assert analyse(made(designs.centres)).tables["gain"].ci_low[0] < 0


def test_nccn_and_erasmus_are_secondary_comparators():
    table = predictions(gaps=False).drop(columns=["months_to_metastasis", "followup_months"])
    comparison = analyse(table.assign(earlier_csccs=table.index % 2), imputations=0)
    found = comparison.tables["claims"].set_index("against")
    assert set(found.family[["nccn", "erasmus"]]) == {"secondary"} and found.estimate_against["erasmus"] > 0.6
    assert "not been verified" in " ".join(comparison.sample.plan.notes)
    assert "erasmus" not in set(analyse(table, imputations=0).tables["claims"].against)


@pytest.mark.parametrize(
    ("change", "roles", "message"),
    [
        ({"w": lambda d: d.index % 7}, {"weights": "w"}, "Row 0, 7.*above 0"),
        ({"w": lambda d: np.where(d.index == 3, np.nan, 1)}, {"weights": "w"}, "Row 3.*sampling weight"),
        ({"s": lambda d: d.metastasis}, {"matched": "s"}, "No set of 's' holds both"),
    ],
)
def test_bad_sets_and_weights_are_refused(change, roles, message):
    with pytest.raises(InputError, match=message):
        analyse(made(designs.matched).assign(**change), **roles)
