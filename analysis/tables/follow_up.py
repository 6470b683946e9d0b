"""The analyses that use time to the event."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from analysis.competing import cumulative_incidence, fine_gray, gray
from analysis.concordance import concordance, concordance_difference
from analysis.cox import cox
from analysis.sample import Sample
from analysis.survival import Curve, durations, kaplan_meier, log_rank
from analysis.tables.breakdown import groups_of
from analysis.tables.models import model_name, regression_table

_CAUSE = "(cause)"


@dataclass(frozen=True)
class FollowUp:
    """``curves`` holds the cumulative incidence of each level of each grouping."""

    tables: dict[str, pd.DataFrame]
    curves: dict[str, dict[str, Curve]]
    deaths: int


def _groupings(sample: Sample, rows: pd.DataFrame) -> dict[str, pd.Series]:
    plan = sample.plan
    if sample.call:
        own = pd.cut(rows[sample.call], [-1, 0, 1], labels=["low risk", "high risk"])
    else:
        # Thirds are taken within each fold, because each has its own scale.
        fold = rows[plan.fold] if plan.fold else np.zeros(len(rows))
        share = rows[plan.score].groupby(fold, observed=True).rank(pct=True)
        own = pd.cut(share, [0, 1 / 3, 2 / 3, 1], labels=["lowest third", "middle third", "highest third"])
    found = {sample.call or plan.score: pd.Series(own, rows.index)}
    known = [p.name for p in sample.primaries if p.name not in sample.regional and rows[p.name].notna().any()]
    return found | {name: groups_of(rows[name].dropna()).reindex(rows.index) for name in known}


def _horizons(time: pd.Series, stated: Sequence[float]) -> list[float]:
    reached = [horizon for horizon in stated if horizon <= time.max()]
    return reached or sorted({float(f"{value:.2g}") for value in time.quantile([0.25, 0.5, 0.75])})


def _estimates(free: Curve, incidence: Curve, horizons: list[float]) -> list[dict[str, Any]]:
    table = free.at(horizons)[["time", "n_risk"]].assign(n=len(free.times), events=free.events)
    for name, curve in (("survival", free), ("incidence", incidence)):
        table[[name, f"{name}_low", f"{name}_high"]] = curve.at(horizons)[["estimate", "ci_low", "ci_high"]]
    return table.to_dict("records")


def _concordance_table(sample: Sample, rows: pd.DataFrame) -> pd.DataFrame:
    plan, design = sample.plan, sample.grouping(rows)
    response, table = (rows[plan.time], rows[plan.outcome]), []
    for name in [plan.score, *(p.name for p in sample.comparators)]:
        table.append(
            {"predictor": name, "against": ""} | asdict(concordance(*response, rows[name], **design))
        )
    for other in (p for p in sample.predictors if p.kind == "comparator"):
        change = concordance_difference(*response, rows[plan.score], rows[other.name], **design)
        table.append({"predictor": plan.score, "against": other.name} | asdict(change))
    return pd.DataFrame(table)


def _model_tables(sample: Sample, rows: pd.DataFrame, competing: bool) -> dict[str, pd.DataFrame]:
    plan, time = sample.plan, str(sample.plan.time)
    lists = [(plan.score,), (sample.call or plan.score,), *((plan.score, p.name) for p in sample.primaries)]
    hazards, shares, checks = [], [], []
    for terms in dict.fromkeys([*lists, (plan.score, *plan.adjust)]):
        name, strata = model_name(terms), sample.strata_beside(terms)
        fit = cox(rows, time, plan.outcome, terms, strata=strata, cluster=plan.patient)
        hazards.append((name, terms, strata, fit))
        tests = fit.proportional_hazards.head(len(terms) + (len(terms) > 1)).to_dict("records")
        checks += [{"model": name, "n": fit.n, "events": fit.events} | test for test in tests]
        if competing:
            share = fine_gray(rows, time, _CAUSE, terms, adjust=strata, cluster=plan.patient)
            shares.append((name, terms, strata, share))
    return {
        "cox": regression_table(rows, hazards, "hazard_ratio"),
        "proportional_hazards": pd.DataFrame(checks),
        "fine_gray": regression_table(rows, shares, "subhazard_ratio"),
    }


def follow_up(sample: Sample) -> FollowUp | None:
    """None if no scored row with a time has the event."""
    plan = sample.plan
    rows = sample.rows.assign(**{str(plan.time): durations(sample.rows[plan.time])}).dropna(subset=plan.time)
    if not rows[plan.outcome][rows[sample.call or plan.score].notna()].any():
        return None
    died = rows[plan.death].isin([1]).to_numpy(bool) if plan.death else False
    rows[_CAUSE] = np.where(rows[plan.outcome] == 1, 1, 2 * died)
    time, deaths = rows[plan.time], int((rows[_CAUSE] == 2).sum())
    horizons, estimates, tests = _horizons(time, plan.horizons), [], []
    curves: dict[str, dict[str, Curve]] = {}
    for name, groups in _groupings(sample, rows).items():
        for level, part in rows.groupby(groups, observed=True):
            free = kaplan_meier(part[plan.time], part[plan.outcome])
            incidence = cumulative_incidence(part[plan.time], part[_CAUSE]) if deaths else free.complement()
            curves.setdefault(name, {})[level] = incidence
            estimates += [
                {"variable": name, "level": level} | row for row in _estimates(free, incidence, horizons)
            ]
        found = [log_rank(time, rows[plan.outcome], groups)]
        found += [gray(time, rows[_CAUSE], groups)] if deaths else []
        tests += [{"variable": name} | asdict(test) for test in found]
    tables = {
        "survival": pd.DataFrame(estimates),
        "survival_tests": pd.DataFrame(tests).rename(columns={"name": "test"}),
    }
    tables |= {"concordance": _concordance_table(sample, rows)} | _model_tables(sample, rows, deaths > 0)
    return FollowUp(tables, curves, deaths)
