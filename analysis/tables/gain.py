"""What adding the score to a stage gains, in rows that the combined model was not fitted to."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special

from analysis.horizon import followed_to
from analysis.regression import Regression, is_factor
from analysis.rows import floats, sampling_weights
from analysis.sample import Sample
from analysis.strata import SMALL, strata_of
from analysis.tables.estimates import fit, ranking
from analysis.tables.follow_up import horizons_of

PARTS = 5
_FEWEST_EVENTS = 2 * PARTS
_ALONE, _COMBINED = "(alone)", "(combined)"


def deal(sample: Sample, rows: pd.DataFrame) -> np.ndarray:
    """Each row's part in the cross-validation. Patients stay whole, as do strata too small to share out."""
    strata = strata_of(np.ones(len(rows), bool), **sample.grouping(rows))
    small = strata.patients_in(strata.number, strata.count) < SMALL * PARTS
    small &= len(np.unique(strata.units(small)[small[strata.number]])) >= PARTS
    unit = pd.factorize(strata.units(small))[0]
    home = np.zeros(unit.max() + 1, int)
    home[unit] = np.where(small[strata.number], -1, strata.number)
    events = np.bincount(unit, rows[sample.plan.outcome])
    order = np.lexsort((np.random.default_rng(0).random(len(home)), home, events))
    return (np.argsort(order) % PARTS)[unit]


def linear_predictor(model: Regression, rows: pd.DataFrame, terms: list[str]) -> np.ndarray:
    """A stage that the model never saw is taken to be like the one below it."""
    total, coefficients = np.zeros(len(rows)), list(model.coefficients.itertuples())
    for term in terms:
        own = {row.level: row.coef for row in coefficients if row.term == term}
        if is_factor(rows[term]):
            steps = pd.Series([own.get(str(level)) for level in rows[term].cat.categories], dtype=float)
            total += steps.ffill().fillna(0).to_numpy()[rows[term].cat.codes]
        else:
            total += own.get("", 0) * floats(rows[term])
    return total


def predictors_by_part(
    sample: Sample, rows: pd.DataFrame, terms: list[str], part: np.ndarray
) -> np.ndarray | None:
    """For each part, every row's linear predictor from the model fitted without that part."""
    models = [fit(sample, rows[part != own], terms, sample.timed, tests=False) for own in range(PARTS)]
    if sample.plan.score in terms and any(model.coefficients.empty for model in models):
        return None
    return np.array([linear_predictor(model, rows, terms) for model in models])


@dataclass(frozen=True)
class _Events:
    """Who had the event, by ``horizon`` if it is timed. ``known`` weighs the rows whose state is known."""

    case: np.ndarray
    weight: np.ndarray
    known: np.ndarray
    horizon: float

    def rate(self, among: np.ndarray) -> float:
        return float(np.average(self.case, weights=self.known * among)) if self.known[among].any() else np.nan


def _events(sample: Sample, rows: pd.DataFrame) -> _Events:
    plan = sample.plan
    weight = sampling_weights(rows.get(plan.weights), np.ones(len(rows), bool))
    if not sample.timed:
        return _Events(rows[plan.outcome].to_numpy() == 1, weight, weight, np.nan)
    time = rows[plan.time]
    horizon = horizons_of(
        time, plan.judged_at or [own for own in plan.horizons if own <= time.quantile(0.8)]
    )[-1]
    followed, _ = followed_to(time, sample.cause[rows.index], horizon, [], weights=weight)
    return _Events(followed.case, weight, followed.weight, horizon)


def _risks(predictors: np.ndarray, part: np.ndarray, events: _Events) -> np.ndarray:
    """Each row's risk from the model that left it out, set to the event rate of that model's own rows."""

    def risk(eta: np.ndarray) -> np.ndarray:
        return special.expit(eta) if np.isnan(events.horizon) else -np.expm1(-np.exp(eta.clip(-50, 50)))

    def excess(shift: float, eta: np.ndarray, trained: np.ndarray, rate: float) -> float:
        return np.average(risk(eta + shift), weights=events.weight * trained) - rate

    risks = np.empty(len(part))
    for own, eta in enumerate(predictors):
        rate, reach = np.clip(events.rate(part != own), 1e-6, 1 - 1e-6), np.abs(eta).max() + 50
        shift = optimize.brentq(excess, -reach, reach, (eta, part != own, rate), xtol=1e-8)
        risks[part == own] = risk(eta + shift)[part == own]
    return risks


def _reclassify(
    sample: Sample, rows: pd.DataFrame, predictors: list[np.ndarray], part: np.ndarray
) -> tuple[list[dict[str, Any]], dict[str, float]]:
    """The rows in each pair of risk bands, and the net shares that move the right way."""
    events = _events(sample, rows)
    if not all(0 < events.rate(part != own) < 1 for own in range(PARTS)):
        return [], {}
    usual = special.expit(special.logit(events.rate(part >= 0)) + np.log([0.5, 2]))
    cuts = sorted(set(sample.plan.risk_thresholds or (float(f"{value:.2g}") for value in usual)))
    alone, combined = (np.digitize(_risks(own, part, events), cuts) for own in predictors)
    edges, table = [0, *cuts, 1], []
    for before, after in product(range(len(cuts) + 1), repeat=2):
        inside = (alone == before) & (combined == after)
        row = {"horizon": events.horizon, "alone_from": edges[before], "alone_to": edges[before + 1]}
        row |= {"combined_from": edges[after], "combined_to": edges[after + 1]}
        row |= {"n": int(inside.sum()), "events": int(events.case[inside].sum()), "risk": events.rate(inside)}
        table.append(row)
    moved = np.sign(combined - alone)
    net = {"nri_events": np.average(moved, weights=events.known * events.case)}
    return table, net | {"nri_others": np.average(-moved, weights=events.known * ~events.case)}


def cross_validated_gain(
    sample: Sample, rows: pd.DataFrame, name: str, part: np.ndarray
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """A row of the table of gains, and the rows of the reclassification."""
    plan = sample.plan
    alone, combined = (
        predictors_by_part(sample, rows, terms, part) for terms in ([name], [plan.score, name])
    )
    if alone is None or combined is None:
        return {}, []
    each = np.arange(len(rows))
    rows = rows.assign(**{_ALONE: alone[part, each], _COMBINED: combined[part, each]})
    # Each part has a model of its own, so its rows are ranked only against each other.
    grouping = sample.grouping(rows)
    fold = grouping["fold"]
    grouping["fold"] = part if fold is None else part + PARTS * pd.factorize(fold)[0]
    stage, gain = (
        ranking(sample, rows, _ALONE, None, grouping),
        ranking(sample, rows, _COMBINED, _ALONE, grouping),
    )
    row = {
        "against": name,
        "measure": gain.measure,
        "n": gain.n,
        "events": gain.events,
        "alone": stage.estimate,
    }
    row |= {
        "combined": stage.estimate + gain.estimate,
        "gain": gain.estimate,
        "ci_low": gain.low,
        "ci_high": gain.high,
    }
    # Matched sets say nothing of absolute risk.
    table, net = ([], {}) if plan.matched else _reclassify(sample, rows, [alone, combined], part)
    return row | net, [{"against": name} | cell for cell in table]


def gain_tables(sample: Sample) -> dict[str, pd.DataFrame]:
    plan, gains, moves = sample.plan, list[dict[str, Any]](), list[dict[str, Any]]()
    for name in (p.name for p in sample.primaries):
        needed = [plan.score, name, *([str(plan.time)] if sample.timed else [])]
        others = filter(None, [plan.outcome, *sample.strata, plan.fold, plan.patient, plan.weights])
        # Sorted, so that the parts do not depend on the order of the table's rows.
        used = list(dict.fromkeys([*needed, *others]))
        rows = sample.rows[used].dropna(subset=needed).sort_values(used)
        events = rows[plan.outcome].sum()
        if min(events, events if sample.timed else len(rows) - events) >= _FEWEST_EVENTS:
            gain, table = cross_validated_gain(sample, rows, name, deal(sample, rows))
            gains, moves = gains + [gain] * bool(gain), moves + table
    return {"gain": pd.DataFrame(gains), "reclassification": pd.DataFrame(moves)}
