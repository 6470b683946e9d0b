"""The score as a prediction of the event by each stated time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from analysis.calibration import BINS, calibration, risk_groups
from analysis.competing import cumulative_incidence
from analysis.concordance import Concordance, concordance
from analysis.horizon import brier, followed_to, net_benefit_by, time_auc, uno_concordance
from analysis.rows import Z
from analysis.sample import Sample
from analysis.tables.calls import decision_rules, risk_column, thresholds_for

_DRIFT = "Censoring depends on the score, which biases one curve for all: use the banded result."


def _censoring_follows_score(sample: Sample) -> bool:
    rows, plan = sample.rows, sample.plan
    found = concordance(rows[plan.time], sample.cause == 0, rows[plan.score], **sample.grouping(rows))
    return found.ci_low > 0.5 or found.ci_high < 0.5


def _measure(
    sample: Sample, statistic: Callable[..., Concordance], name: str, horizon: float, **more: Any
) -> Concordance:
    rows = sample.rows
    return statistic(
        rows[sample.plan.time], sample.cause, rows[name], horizon, **sample.grouping(rows), **more
    )


def _banded(sample: Sample, column: str, name: str, horizon: float, **more: Any) -> dict[str, float]:
    """With a curve of censoring for each band of the score."""
    found = _measure(sample, time_auc, name, horizon, censoring=sample.rows[sample.plan.score], **more)
    values = {column: found.estimate, "low": found.ci_low, "high": found.ci_high} | (
        {"p": found.p} if more else {}
    )
    return {f"banded_{key}": value for key, value in values.items()}


def _auc_tables(sample: Sample, horizon: float, drift: bool) -> dict[str, list[dict[str, Any]]]:
    """``ci_*`` are plain limits, as R gives them; ``low`` and ``high`` are on the logit scale."""
    score, rows = sample.plan.score, sample.rows
    areas, indices, changes = [], [], []
    for name in [score, *(p.name for p in sample.comparators)]:
        known = {"predictor": name, "horizon": horizon}
        own, uno = (_measure(sample, statistic, name, horizon) for statistic in (time_auc, uno_concordance))
        low, high = np.clip(own.estimate + np.array([-Z, Z]) * own.se, 0, 1)
        row = known | {
            "auc": own.estimate,
            "ci_low": low,
            "ci_high": high,
            "low": own.ci_low,
            "high": own.ci_high,
        }
        row |= {"se": own.se, "n": own.n, "events": own.events, "note": own.note or _DRIFT * drift}
        row |= _banded(sample, "auc", name, horizon) if drift else {}
        areas.append(row)
        indices.append(known | {"against": ""} | asdict(uno))
        if name != score:
            known = {"predictor": score, "horizon": horizon, "against": name}
            change = asdict(_measure(sample, time_auc, score, horizon, minus=rows[name]))
            change |= _banded(sample, "difference", score, horizon, minus=rows[name]) if drift else {}
            changes.append(known | {"difference": change.pop("estimate")} | change)
            indices.append(
                known | asdict(_measure(sample, uno_concordance, score, horizon, minus=rows[name]))
            )
    return {"time_auc": areas, "time_auc_differences": changes, "uno": indices}


def _calibration_tables(sample: Sample, horizon: float, column: str) -> dict[str, list[dict[str, Any]]]:
    plan = sample.plan
    rows = sample.rows.dropna(subset=[column, plan.time])
    time, cause = rows[plan.time], sample.cause[rows.index]
    followed, (risk,) = followed_to(time, cause, horizon, [rows[column]], **sample.sampling(rows))
    observed, weight = followed.incidence(), followed.strata.weight
    if not followed.reached or not observed:
        return {}
    known = {"predictor": plan.score, "horizon": horizon}
    outcome = np.where(followed.weight > 0, followed.case, np.nan)
    line = asdict(calibration(outcome, risk, cluster=rows.get(plan.patient), weights=followed.weight))
    (error, se), expected = brier(followed, risk), np.average(risk, weights=weight)
    line |= {
        "n": len(rows),
        "observed": observed,
        "expected": expected,
        "observed_over_expected": observed / expected,
    }
    line |= {"brier": error, "brier_se": se, "brier_scaled": 1 - error / (observed * (1 - observed))}
    bins = []
    for own in risk_groups(risk):
        curve = cumulative_incidence(time[own], cause[own], weights=weight[own]).at([horizon]).iloc[0]
        counts = int(own.sum()), int(followed.case[own].sum()), np.average(risk[own], weights=weight[own])
        bins.append(
            known | dict(zip(BINS, (*counts, *curve[["estimate", "ci_low", "ci_high"]]), strict=True))
        )
    return {"time_calibration": [known | line], "time_calibration_bins": bins}


def _net_benefit(sample: Sample, horizon: float, column: str | None) -> list[dict[str, Any]]:
    """On the rows that every rule covers."""
    plan, rows = sample.plan, sample.rows
    rules = ({plan.score: column} if column else {}) | {name: name for name in decision_rules(sample)}
    columns = [rows[name] for name in rules.values()]
    followed, risks = followed_to(rows[plan.time], sample.cause, horizon, columns, **sample.sampling(rows))
    if not (column or sample.call) or not followed.reached or not (rate := followed.incidence()):
        return []
    known = {
        "horizon": horizon,
        "prevalence": rate,
        "n": len(followed.time),
        "events": int(followed.case.sum()),
    }
    return [
        {"predictor": name} | known | row
        for name, risk in zip(rules, risks, strict=True)
        for row in net_benefit_by(followed, risk, thresholds_for(rate)).to_dict("records")
    ]


def horizon_tables(sample: Sample) -> dict[str, pd.DataFrame]:
    plan = sample.plan
    if not (sample.timed and plan.judged_at):
        return {}
    tables: dict[str, list[dict[str, Any]]] = {}
    drift = _censoring_follows_score(sample)
    for horizon in plan.judged_at:
        # A probability that was fitted for one horizon says nothing of another.
        column = risk_column(sample) if plan.risk_horizon in (None, horizon) else None
        found = _auc_tables(sample, horizon, drift) | {
            "time_net_benefit": _net_benefit(sample, horizon, column)
        }
        for name, rows in (
            found | (_calibration_tables(sample.distinct, horizon, column) if column else {})
        ).items():
            tables.setdefault(name, []).extend(rows)
    return {name: pd.DataFrame(rows) for name, rows in tables.items()}
