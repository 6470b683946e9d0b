"""How good the yes-or-no calls are, and whether acting on them or on the score would help."""

from __future__ import annotations

from dataclasses import asdict

import numpy as np
import pandas as pd

from analysis.calibration import calibration, calibration_bins, net_benefit
from analysis.proportions import Confusion, confusion, mcnemar, predictive_values, proportion
from analysis.study import Predictor, Study

_STEPS = np.arange(1, 101) / 100
_NOTHING = Confusion(0, 0, 0, 0, *[proportion(0, 0)] * 5)


def counts(study: Study, rows: pd.DataFrame, name: str) -> Confusion:
    return confusion(rows[study.plan.outcome], rows[name], cluster=study.patients(rows))


def _calls(study: Study) -> list[Predictor]:
    return [predictor for predictor in study.predictors if predictor.two_valued]


def performance_table(study: Study, aucs: pd.DataFrame) -> pd.DataFrame:
    """The cSCCNet paper's table: each call on the rows that have it."""
    table = [{"predictor": p.name} | counts(study, study.rows, p.name).row() for p in _calls(study)]
    table = pd.DataFrame(table, columns=["predictor", *_NOTHING.row()])
    table = table.merge(aucs[["predictor", "end", "auc", "complete_n", "complete_auc"]], on="predictor")
    empty = table[["sensitivity", "specificity", "ppv", "npv"]].isna()
    notes = [", ".join(empty.columns[row]) for row in empty.to_numpy(bool)]
    return table.assign(
        note=[note and f"Undefined, as no row is in the denominator: {note}." for note in notes]
    )


def mcnemar_table(study: Study) -> pd.DataFrame:
    """``only_predictor`` counts the rows that the model calls rightly and the comparator wrongly."""
    others = [p for p in _calls(study) if p.source] if study.call else []
    measures = (("sensitivity", 1), ("specificity", 0))
    return pd.DataFrame(
        {"predictor": study.call, "against": other.name, "end": other.end, "measure": measure}
        | _among(study, side, other.name)
        for other in others
        for measure, side in measures
    )


def _among(study: Study, side: int, other: str) -> dict[str, float]:
    """The call against another, among the rows whose outcome is ``side``."""
    rows = study.rows[study.rows[study.plan.outcome] == side].dropna(subset=[study.call, other])
    ours, theirs = rows[study.call] == side, rows[other] == side
    test = mcnemar(ours, theirs, cluster=study.patients(rows))
    rates = {"n": test.n, "events": test.n * side, "rate": ours.mean(), "rate_against": theirs.mean()}
    return rates | {"only_predictor": test.only_first, "only_against": test.only_second, "p": test.p}


def predictive_value_table(study: Study) -> pd.DataFrame:
    table = []
    for predictor in (p for p in _calls(study) if not p.end and study.plan.prevalences):
        own = counts(study, study.rows, predictor.name)
        known = {"predictor": predictor.name, "n": own.accuracy.n, "events": own.sensitivity.n}
        table += [known | asdict(predictive_values(own, value)) for value in study.plan.prevalences]
    return pd.DataFrame(table)


def reads_as_probability(study: Study) -> bool:
    score = study.scored[study.plan.score]
    return score.nunique() > 2 and score.between(0, 1).all()


def calibration_tables(study: Study) -> dict[str, pd.DataFrame]:
    rows = study.scored
    y, score, cluster = rows[study.plan.outcome], rows[study.plan.score], study.patients(rows)
    if not reads_as_probability(study) or y.nunique() < 2:
        return {}
    summary = {"predictor": study.plan.score} | asdict(calibration(y, score, cluster=cluster))
    return {
        "calibration": pd.DataFrame([summary]),
        "calibration_bins": calibration_bins(y, score, cluster=cluster),
    }


def net_benefit_table(study: Study) -> pd.DataFrame:
    """On the rows that every rule covers, at their own prevalence and at the first one stated.

    The score's thresholds mean nothing at another prevalence, so only calls are carried over to it.
    """
    main = (p for p in _calls(study) if not p.end and p.source not in study.regional)
    rules = [p.name for p in main if p.primary or not p.source]
    scores = [study.plan.score] if reads_as_probability(study) else []
    rows = study.rows.dropna(subset=[*scores, *rules])
    y = rows[study.plan.outcome]
    if y.nunique() < 2 or not (scores or study.call):
        return pd.DataFrame()
    # Few would wait for a risk far above the prevalence before acting, and few rows score that high.
    cases = [
        ("observed", y.mean(), _STEPS[: int(np.clip(10 * np.ceil(20 * y.mean()), 30, 90))], scores + rules)
    ]
    cases += [("stated", p, _STEPS * min(0.9, 10 * p), rules) for p in study.plan.prevalences[:1]]
    curves = [
        net_benefit(y, rows[name], thresholds, prevalence=prevalence).assign(
            predictor=name, setting=setting, prevalence=prevalence, n=len(y), events=int(y.sum())
        )
        for setting, prevalence, thresholds, names in cases
        for name in names
    ]
    columns = "predictor setting prevalence n events threshold net_benefit treat_all"
    return pd.concat(curves, ignore_index=True)[columns.split()]
