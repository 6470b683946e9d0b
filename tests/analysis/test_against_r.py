"""Every reference value from R, on public clinical tables. A convention that differs is pinned and named."""

import json
import re
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from scipy import special

from analysis.auc import auc, paired_difference, unpaired_difference
from analysis.calibration import calibration, net_benefit
from analysis.competing import cumulative_incidence, fine_gray, gray
from analysis.concordance import concordance, concordance_difference
from analysis.cox import cox
from analysis.groups import fisher, mann_whitney, pearson
from analysis.logistic import logistic
from analysis.pooling import pool_aucs
from analysis.proportions import RATES, confusion, mcnemar, predictive_values
from analysis.survival import kaplan_meier, log_rank

CHECKS = {}


def check(*kinds):
    def register(function):
        CHECKS.update(dict.fromkeys(kinds, function))

    return register


def columns(call):
    return re.findall(r"\b[da]\$([\w.]+)", call)


def pick(mapping, names):
    return [mapping[name] for name in names.split()]


def fields(result, names):
    return pick(vars(result), names)


def formula(d, call):
    """The response's columns, the terms, and the strata() and cluster() of an R formula."""
    left, right = re.search(r"(Surv\(.*?\)|\w+) ~ (.*?), d", call).groups()
    found = defaultdict(list)
    for wrapper, name in re.findall(r"(?:(\w+)\()?([\w.]+)", right):
        if wrapper == "factor":
            d[name] = d[name].astype("category")
        found[wrapper if wrapper in ("strata", "cluster") else "terms"].append(name)
    return re.findall(r"\w+", left.removeprefix("Surv")), found


def same_coefficients(same, fit, expected, ratio):
    ours = fit.coefficients
    theirs = [pick(row, f"coef se p {ratio}_low {ratio}_high") for row in expected["coefficients"]]
    same(np.c_[ours[["coef", "se", "p"]], np.exp(ours[["low", "high"]])], theirs)


@check("auc")
def _(d, call, expected, same):
    y, x = columns(call)
    ours = auc(d[y], d[x])
    same([ours.events, ours.n - ours.events], pick(expected, "n_events n_nonevents"))
    same(fields(ours, "auc variance ci_low ci_high"), [*pick(expected, "auc variance"), *expected["ci"]])
    same(fields(ours, "logit_low logit_high"), expected["ci_logit"] or [None, None])


@check("delong_paired")
def _(d, call, expected, same):
    ours = paired_difference(*(d[name] for name in columns(call)[:3]))
    same(
        fields(ours, "events first second difference z p"),
        pick(expected, "n_events auc1 auc2 difference z p"),
    )
    same(fields(ours, "ci_low ci_high"), expected["difference_ci"])
    same(ours.variance, expected["variance1"] + expected["variance2"] - 2 * expected["covariance"])


@check("delong_unpaired")
def _(d, call, expected, same):
    y, x = columns(call)[:2]
    parts = (d.query(condition) for condition in re.findall(r"subset\(d, (.*?)\)", call))
    ours = unpaired_difference(*(auc(part[y], part[x]) for part in parts))
    same(fields(ours, "first second z df p"), pick(expected, "auc1 auc2 statistic df p"))


@check("auc_clustered")
def _(d, call, expected, same):
    same(fields(auc(d.status, d.risk, cluster=d.id), "auc variance"), pick(expected, "auc variance"))
    same(auc(d.status, d.risk).variance, expected["variance_ignoring_clusters"])


@check("accuracy")
def _(d, call, expected, same):
    x, y = columns(call)
    ours = confusion(d[y], d[x])
    same(fields(ours, "tp fp fn tn"), pick(expected, "tp fp fn tn"))
    for name in RATES:  # Convention: Clopper-Pearson limits, not Wilson's.
        rate = expected[name]
        same(fields(getattr(ours, name), "x n estimate low high"), pick(rate, "x n estimate") + rate["exact"])


@check("predictive_values")
def _(d, call, expected, same):
    for row in expected:
        ours = predictive_values(confusion(d.metastasis, d.high_risk), row["prevalence"])
        same(fields(ours, " ".join(row)), list(row.values()))


@check("mcnemar")
def _(d, call, expected, same):
    rows = d.query(re.search(r"subset\(d, (.*?)\)", call)[1])
    calls = re.findall(r"factor\((?:as.integer\()?(.*?)\)?, 0:1", call)
    ours = mcnemar(*(rows.eval(name) for name in calls))  # Convention: the exact test, not chi-squared.
    same(
        fields(ours, "only_first only_second p"),
        pick(expected, "only_first_positive only_second_positive p_exact"),
    )


@check("logistic")
def _(d, call, expected, same):
    (y,), parts = formula(d, call.replace("binomial, ", ""))
    ours = logistic(d, y, parts["terms"], intercept=True)
    assert ours.method == "logistic"
    same(fields(ours, "n events log_likelihood"), pick(expected, "n n_events loglik"))
    same_coefficients(same, ours, expected, "or")
    theirs = [pick(row, "df wald_chisq wald_p lr_chisq lr_p") for row in expected["terms"]]
    same(ours.terms.drop(columns="term"), theirs)


@check("logistic_clustered")
def _(d, call, expected, same):
    same_coefficients(
        same, logistic(d, "status", ["trt", "risk"], cluster="id", intercept=True), expected, "or"
    )


@check("separation")
def _(d, call, expected, same):
    assert logistic(d, "HG", ["NV", "PI", "EH"]).method == "firth"
    rest = [name for name in ("NV", "PI", "EH") if name not in expected["separated_terms"]]
    assert logistic(d, "HG", rest).method == "logistic"


@check("firth")
def _(d, call, expected, same):
    (y,), parts = formula(d, call)
    rows = d.query("not (metastasis == 1 and high_risk == 0)") if "subset" in call else d
    ours = logistic(rows, y, parts["terms"], firth=True, intercept=True)
    same(fields(ours, "n log_likelihood"), pick(expected, "n penalised_loglik"))
    theirs = [pick(row, "coef se profile_low profile_high p") for row in expected["coefficients"]]
    same(ours.coefficients[["coef", "se", "low", "high", "p"]], theirs)


@check("cox")
def _(d, call, expected, same):
    response, parts = formula(d, call)
    options = {"strata": parts["strata"], "cluster": next(iter(parts["cluster"]), None)}
    options["ties"] = re.search(r'ties = "(\w+)"', call)[1]
    for transform in ("km", "rank", "identity"):
        ours = cox(d, *response, parts["terms"], transform=transform, **options)
        theirs = [pick(row, "df chisq p") for row in expected[f"zph_{transform}"]]
        same(ours.proportional_hazards.drop(columns="term"), theirs)
    same(fields(ours, "n events log_likelihood"), pick(expected, "n n_events loglik"))
    same_coefficients(same, ours, expected, "hr")
    same(ours.terms[["df", "wald", "p"]], [pick(row, "df wald_chisq wald_p") for row in expected["terms"]])
    if len(parts["terms"]) == 1:
        same(ours.terms.likelihood_ratio[0], expected["lr"]["chisq"])
    rows = d.dropna(subset=parts["terms"] + parts["strata"])
    risk = pd.get_dummies(rows[parts["terms"]], drop_first=True).astype(float)
    risk = sum(
        risk[f"{row.term}_{row.level}" if row.level else row.term] * row.coef
        for row in ours.coefficients.itertuples()
    )
    groups = {"cluster": rows.get(options["cluster"]), "fold": rows.get(next(iter(parts["strata"]), None))}
    index = concordance(*(rows[name] for name in response), risk, **groups)
    same(fields(index, "estimate se"), pick(expected, "concordance concordance_se"))


@check("kaplan_meier")
def _(d, call, expected, same):
    (time, event), parts = formula(d, call)
    (group,) = parts["terms"]
    curves = {f"{group}={level}": kaplan_meier(rows[time], rows[event]) for level, rows in d.groupby(group)}
    for row in expected["estimates"]:  # Convention: log-log limits, not R's default log limits.
        ours = curves[row["group"]].at([row["time"]]).iloc[0]
        same(
            pick(ours, "n_risk estimate se ci_low ci_high"),
            pick(row, "n_risk survival se loglog_low loglog_high"),
        )


@check("logrank")
def _(d, call, expected, same):
    response, parts = formula(d, call)
    ours = log_rank(*(d[name] for name in response + parts["terms"]))
    same(fields(ours, "chi_squared df p"), pick(expected, "chisq df p"))


@check("harrell_c")
def _(d, call, expected, same):
    response, parts = formula(d, call)
    ours = concordance(*(d[name] for name in response + parts["terms"]))
    same(fields(ours, "n estimate se"), pick(expected, "n c se"))


@check("harrell_c_paired")
def _(d, call, expected, same):
    ours = concordance_difference(d.rfstime, d.status, d.risk_3y, d.nodes)
    same(fields(ours, "estimate se p"), pick(expected, "difference se p"))


def with_first(cause, wanted):
    return cause.map({0: 0, wanted: 1, 3 - wanted: 2})


@check("cumulative_incidence")
def _(d, call, expected, same):
    for row in expected:  # Convention: survfit's variance, not cmprsk's.
        ours = cumulative_incidence(d.time, with_first(d.cause, row["cause"])).at([row["time"]]).iloc[0]
        same(pick(ours, "estimate se"), pick(row, "incidence se_survfit"))


@check("cumulative_incidence_groups")
def _(d, call, expected, same):
    for row in expected["at_1826"]:
        rows = d[d.ulcer == row["group"]]
        ours = cumulative_incidence(rows.time, with_first(rows.cause, row["cause"])).at([1826]).iloc[0]
        same(ours["estimate"], row["incidence"])
        assert 0.97 < ours["se"] ** 2 / row["variance"] < 1  # cmprsk's variance is slightly larger
    for row in expected["gray"]:
        same(
            fields(gray(d.time, with_first(d.cause, row["cause"]), d.ulcer), "chi_squared df p"),
            pick(row, "chisq df p"),
        )


@check("fine_gray")
def _(d, call, expected, same):
    same_coefficients(same, fine_gray(d, "time", "cause", ["thickness", "ulcer", "sex"]), expected, "shr")


@check("calibration")
def _(d, call, expected, same):
    names = "n intercept intercept_se slope slope_se observed_over_expected brier brier_scaled"
    same(fields(calibration(d.event_3y, d.risk_3y), names), pick(expected, names))


@check("net_benefit")
def _(d, call, expected, same):
    theirs, prevalence = pd.DataFrame(expected), 0.02 if "prevalence = 0.02" in call else None
    same(net_benefit(*(d[name] for name in columns(call)), theirs.threshold, prevalence=prevalence), theirs)


@check("pooled_auc")
def _(d, call, expected, same):
    y, x, centre = columns(call)[:3]
    centres = [auc(rows[y], rows[x]) for _, rows in d.dropna(subset=[y, x]).groupby(centre)]
    method = "dersimonian_laird" if '"DL"' in call else "reml"
    ours = pool_aucs(centres, method=method, interval="hartung_knapp" if "knha" in call else "normal")
    same(fields(ours, "k auc logit_se tau2 q q_p"), pick(expected, "k auc se tau2 q q_p"))
    limits = expected["ci"] + expected["prediction_interval_t_k_minus_2"]
    same(fields(ours, "ci_low ci_high prediction_low prediction_high"), limits)
    same([100 * ours.i2, special.logit(ours.auc)], pick(expected, "i2_percent logit_auc"))


@check("pearson")
def _(d, call, expected, same):
    ours = pearson(*(d[name] for name in columns(call)))
    same(fields(ours, "n r p ci_low ci_high"), pick(expected, "n r p") + expected["ci"])


@check("mann_whitney")
def _(d, call, expected, same):
    groups = (d.loc[d.poor == side, columns(call)[0]].head(5 if "head" in call else None) for side in (1, 0))
    same(fields(mann_whitney(*groups, continuity="correct = TRUE" in call), "u p"), pick(expected, "u p"))


@check("fisher")
def _(d, call, expected, same):
    same(fisher(pd.crosstab(*(d[name] for name in columns(call)))).p, expected["p"])


@pytest.fixture(scope="module")
def entries(shared):
    return json.loads((shared / "stats" / "expected.json").read_text())["entries"]


def test_every_kind_of_reference_has_a_check(entries):
    assert {entry["kind"] for entry in entries} == set(CHECKS)


@pytest.mark.parametrize("kind", CHECKS)
def test_matches_r(kind, entries, shared):
    for entry in (entry for entry in entries if entry["kind"] == kind):

        def same(ours, theirs, entry=entry):
            ours, theirs = np.asarray(ours, dtype=float), np.asarray(theirs, dtype=float)
            np.testing.assert_allclose(ours, theirs, rtol=entry["rtol"], atol=1e-9, err_msg=entry["id"])

        table = pd.read_csv(shared / "stats" / entry["data"], float_precision="round_trip")
        CHECKS[kind](table, entry["call"], entry["expected"], same)
