"""How good the yes-or-no calls are, and whether acting on them or on the score would help."""

from __future__ import annotations

from dataclasses import asdict

import numpy as np
import pandas as pd

from analysis.calibration import calibration, calibration_bins, net_benefit
from analysis.proportions import Confusion, confusion, mcnemar, predictive_values, proportion, share
from analysis.sample import Predictor, Sample

_STEPS = np.arange(1, 101) / 100
_NOTHING = Confusion(0, 0, 0, 0, *[proportion(0, 0)] * 5)


def counts(sample: Sample, rows: pd.DataFrame, name: str) -> Confusion:
    return confusion(rows[sample.plan.outcome], rows[name], **sample.sampling(rows))


def _calls(sample: Sample) -> list[Predictor]:
    return [predictor for predictor in sample.predictors if predictor.two_valued]


def performance_table(sample: Sample, aucs: pd.DataFrame) -> pd.DataFrame:
    """The cSCCNet paper's table: each call on the rows that have it."""
    table = [{"predictor": p.name} | counts(sample, sample.rows, p.name).row() for p in _calls(sample)]
    table = pd.DataFrame(table, columns=["predictor", *_NOTHING.row()])
    table = table.merge(aucs[["predictor", "end", "auc", "complete_n", "complete_auc"]], on="predictor")
    empty = table[["sensitivity", "specificity", "ppv", "npv"]].isna()
    notes = [", ".join(empty.columns[row]) for row in empty.to_numpy(bool)]
    return table.assign(
        note=[note and f"Undefined, as no row is in the denominator: {note}." for note in notes]
    )


def mcnemar_table(sample: Sample) -> pd.DataFrame:
    """``only_predictor`` counts the rows that the model calls rightly and the comparator wrongly."""
    others = [p for p in _calls(sample) if p.source] if sample.call else []
    measures = (("sensitivity", 1), ("specificity", 0))
    return pd.DataFrame(
        {"predictor": sample.call, "against": other.name, "end": other.end, "measure": measure}
        | _among(sample, side, other.name)
        for other in others
        for measure, side in measures
    )


def _among(sample: Sample, side: int, other: str) -> dict[str, float]:
    """The call against another, among the rows whose outcome is ``side``."""
    rows = sample.rows[sample.rows[sample.plan.outcome] == side].dropna(subset=[sample.call, other])
    ours, theirs = rows[sample.call] == side, rows[other] == side
    test = mcnemar(ours, theirs, **sample.sampling(rows))
    rates: dict[str, float] = {
        "n": test.n,
        "events": test.n * side,
    }
    for name, right in (("rate", ours), ("rate_against", theirs)):
        rates[name] = share(right, **sample.sampling(rows)).estimate
    return rates | {"only_predictor": test.only_first, "only_against": test.only_second, "p": test.p}


def predictive_value_table(sample: Sample) -> pd.DataFrame:
    table = []
    for predictor in (p for p in _calls(sample) if not p.end and sample.plan.prevalences):
        own = counts(sample, sample.rows, predictor.name)
        known = {"predictor": predictor.name, "n": own.accuracy.n, "events": own.sensitivity.n}
        table += [known | asdict(predictive_values(own, value)) for value in sample.plan.prevalences]
    return pd.DataFrame(table)


def event_rate(sample: Sample, rows: pd.DataFrame) -> float:
    """The share with the event, in the population if there are weights."""
    return float(np.average(rows[sample.plan.outcome], weights=rows.get(sample.plan.weights)))


def _reads_as_probability(score: pd.Series) -> bool:
    return score.nunique() > 2 and score.dropna().between(0, 1).all()


def risk_column(sample: Sample) -> str | None:
    """The column that gives the score as a probability, on one scale for all rows."""
    plan = sample.plan
    return plan.probability or (
        plan.score if not plan.fold and _reads_as_probability(sample.rows[plan.score]) else None
    )


def thresholds_for(rate: float) -> np.ndarray:
    """Few would wait for a risk far above the prevalence before acting, and few rows score that high."""
    return _STEPS[: int(np.clip(10 * np.ceil(20 * rate), 30, 90))]


def calibration_tables(sample: Sample) -> dict[str, pd.DataFrame]:
    """Of all rows together; or of each fold, if each has probabilities on a scale of its own."""
    plan, rows, risk = sample.plan, sample.scored, risk_column(sample)
    if rows[plan.outcome].nunique() < 2 or (sample.timed and plan.risk_horizon):
        return {}

    def summary(part: pd.DataFrame, name: str) -> dict[str, object]:
        return {"predictor": plan.score} | asdict(
            calibration(part[plan.outcome], part[name], **sample.sampling(part))
        )

    if risk:
        bins = calibration_bins(rows[plan.outcome], rows[risk], **sample.sampling(rows))
        return {"calibration": pd.DataFrame([summary(rows, risk)]), "calibration_bins": bins}
    if not _reads_as_probability(rows[sample.raw]):
        return {}
    folds = rows.groupby(plan.fold, observed=True)
    return {"calibration": pd.DataFrame(summary(part, sample.raw) | {"fold": fold} for fold, part in folds)}


def decision_rules(sample: Sample) -> list[str]:
    """The model's call, and the cuts of the primary comparators that apply to every row."""
    main = (p for p in _calls(sample) if not p.end and p.source not in sample.regional)
    return [p.name for p in main if p.primary or not p.source]


def net_benefit_table(sample: Sample) -> pd.DataFrame:
    """On the rows that every rule covers, at their own prevalence and at the first one stated.

    The score's thresholds mean nothing at another prevalence, so only calls are carried over to it.
    """
    plan, rules = sample.plan, decision_rules(sample)
    risk = None if sample.timed and plan.risk_horizon else risk_column(sample)
    scores = {plan.score: risk} if risk else {}
    rows = sample.rows.dropna(subset=[*scores, *rules])
    y, weights = rows[plan.outcome], rows.get(plan.weights)
    if y.nunique() < 2 or not (scores or sample.call):
        return pd.DataFrame()
    rate = event_rate(sample, rows)
    cases = [("observed", rate, thresholds_for(rate), [*scores, *rules])]
    cases += [("stated", p, _STEPS * min(0.9, 10 * p), rules) for p in sample.plan.prevalences[:1]]
    curves = [
        net_benefit(
            y, rows[scores.get(name, name)], thresholds, prevalence=prevalence, weights=weights
        ).assign(predictor=name, setting=setting, prevalence=prevalence, n=len(y), events=int(y.sum()))
        for setting, prevalence, thresholds, names in cases
        for name in names
    ]
    columns = "predictor setting prevalence n events threshold net_benefit treat_all"
    return pd.concat(curves, ignore_index=True)[columns.split()]
