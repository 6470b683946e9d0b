"""How good the yes-or-no calls are, and whether acting on them or on the score would help."""

from __future__ import annotations

from dataclasses import asdict

import numpy as np
import pandas as pd

from analysis.calibration import calibration, calibration_bins, net_benefit
from analysis.proportions import Confusion, confusion, mcnemar, predictive_values, proportion
from analysis.sample import Predictor, Sample

_STEPS = np.arange(1, 101) / 100
_NOTHING = Confusion(0, 0, 0, 0, *[proportion(0, 0)] * 5)


def counts(sample: Sample, rows: pd.DataFrame, name: str) -> Confusion:
    return confusion(rows[sample.plan.outcome], rows[name], cluster=sample.patients(rows))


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
    test = mcnemar(ours, theirs, cluster=sample.patients(rows))
    rates = {"n": test.n, "events": test.n * side, "rate": ours.mean(), "rate_against": theirs.mean()}
    return rates | {"only_predictor": test.only_first, "only_against": test.only_second, "p": test.p}


def predictive_value_table(sample: Sample) -> pd.DataFrame:
    table = []
    for predictor in (p for p in _calls(sample) if not p.end and sample.plan.prevalences):
        own = counts(sample, sample.rows, predictor.name)
        known = {"predictor": predictor.name, "n": own.accuracy.n, "events": own.sensitivity.n}
        table += [known | asdict(predictive_values(own, value)) for value in sample.plan.prevalences]
    return pd.DataFrame(table)


def reads_as_probability(sample: Sample) -> bool:
    score = sample.scored[sample.plan.score]
    return score.nunique() > 2 and score.between(0, 1).all()


def calibration_tables(sample: Sample) -> dict[str, pd.DataFrame]:
    rows = sample.scored
    y, score, cluster = rows[sample.plan.outcome], rows[sample.plan.score], sample.patients(rows)
    if not reads_as_probability(sample) or y.nunique() < 2:
        return {}
    summary = {"predictor": sample.plan.score} | asdict(calibration(y, score, cluster=cluster))
    return {
        "calibration": pd.DataFrame([summary]),
        "calibration_bins": calibration_bins(y, score, cluster=cluster),
    }


def net_benefit_table(sample: Sample) -> pd.DataFrame:
    """On the rows that every rule covers, at their own prevalence and at the first one stated.

    The score's thresholds mean nothing at another prevalence, so only calls are carried over to it.
    """
    main = (p for p in _calls(sample) if not p.end and p.source not in sample.regional)
    rules = [p.name for p in main if p.primary or not p.source]
    scores = [sample.plan.score] if reads_as_probability(sample) else []
    rows = sample.rows.dropna(subset=[*scores, *rules])
    y = rows[sample.plan.outcome]
    if y.nunique() < 2 or not (scores or sample.call):
        return pd.DataFrame()
    # Few would wait for a risk far above the prevalence before acting, and few rows score that high.
    cases = [
        ("observed", y.mean(), _STEPS[: int(np.clip(10 * np.ceil(20 * y.mean()), 30, 90))], scores + rules)
    ]
    cases += [("stated", p, _STEPS * min(0.9, 10 * p), rules) for p in sample.plan.prevalences[:1]]
    curves = [
        net_benefit(y, rows[name], thresholds, prevalence=prevalence).assign(
            predictor=name, setting=setting, prevalence=prevalence, n=len(y), events=int(y.sum())
        )
        for setting, prevalence, thresholds, names in cases
        for name in names
    ]
    columns = "predictor setting prevalence n events threshold net_benefit treat_all"
    return pd.concat(curves, ignore_index=True)[columns.split()]
