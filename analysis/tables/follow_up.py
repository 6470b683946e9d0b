"""The analyses that use time to the event."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import pandas as pd

from analysis.competing import cumulative_incidence, fine_gray, gray, weighted_survival
from analysis.cox import Cox
from analysis.regression import Regression
from analysis.sample import Sample
from analysis.survival import Curve, GroupTest, kaplan_meier, log_rank
from analysis.tables.breakdown import groups_of, score_groups
from analysis.tables.discrimination import concordance_table
from analysis.tables.estimates import group_fit
from analysis.tables.models import fits_of, model_name, model_table, regression_table

_CAUSE = "(cause)"
DESIGN_TEST = "Cox"
_TOO_MANY = "Fine and Gray's model cannot allow for so many small groups of {}."


@dataclass(frozen=True)
class FollowUp:
    """``curves`` holds the cumulative incidence of each level of each grouping."""

    tables: dict[str, pd.DataFrame]
    curves: dict[str, dict[str, Curve]]
    deaths: int


def _groupings(sample: Sample, rows: pd.DataFrame) -> dict[str, pd.Series]:
    found = {sample.call or sample.plan.score: score_groups(sample)[rows.index]}
    known = [p.name for p in sample.primaries if p.name not in sample.regional and rows[p.name].notna().any()]
    return found | {name: groups_of(rows[name].dropna()).reindex(rows.index) for name in known}


def horizons_of(time: pd.Series, stated: Sequence[float]) -> list[float]:
    reached = [horizon for horizon in stated if horizon <= time.max()]
    return reached or sorted({float(f"{value:.2g}") for value in time.quantile([0.25, 0.5, 0.75])})


def _estimates(free: Curve, incidence: Curve, horizons: list[float]) -> list[dict[str, Any]]:
    table = free.at(horizons)[["time", "n_risk"]].assign(n=len(free.times), events=free.events)
    for name, curve in (("survival", free), ("incidence", incidence)):
        table[[name, f"{name}_low", f"{name}_high"]] = curve.at(horizons)[["estimate", "ci_low", "ci_high"]]
    return table.to_dict("records")


def _hazard_checks(sample: Sample) -> pd.DataFrame:
    return pd.DataFrame(
        {"model": name, "n": fit.n, "events": fit.events} | test
        for name, terms, _, fit in fits_of(sample, True)
        if isinstance(fit, Cox)
        for test in fit.proportional_hazards.head(len(terms) + (len(terms) > 1)).to_dict("records")
    )


def _fine_gray_table(sample: Sample, rows: pd.DataFrame) -> pd.DataFrame:
    plan, fits = sample.plan, []
    lists = [(plan.score,), (sample.call or plan.score,), *((plan.score, p.name) for p in sample.primaries)]
    for terms in dict.fromkeys([*lists, (plan.score, *plan.adjust)]):
        strata = sample.strata_beside(terms)
        if sample.sets in strata:
            fit = Regression(len(rows), int(rows[plan.outcome].sum()), note=_TOO_MANY.format(sample.sets))
        else:
            fit = fine_gray(
                rows, str(plan.time), _CAUSE, terms, adjust=strata, cluster=plan.patient, weights=plan.weights
            )
        fits.append((model_name(terms), terms, strata, fit))
    return regression_table(rows, fits, "subhazard_ratio")


def _curves(sample: Sample, rows: pd.DataFrame, competing: bool) -> tuple[Curve, Curve]:
    """The share free of the event, and its cumulative incidence."""
    time, event, weights = rows[sample.plan.time], rows[sample.plan.outcome], rows.get(sample.plan.weights)
    free = kaplan_meier(time, event) if weights is None else weighted_survival(time, event, weights)
    return free, cumulative_incidence(time, rows[_CAUSE], weights=weights) if competing else free.complement()


def _group_tests(sample: Sample, rows: pd.DataFrame, groups: pd.Series, competing: bool) -> list[GroupTest]:
    """The log-rank and Gray's test ignore strata, patients and weights, so Cox's test then joins them."""
    plan, tests = sample.plan, []
    if not plan.weights:
        tests.append(log_rank(rows[plan.time], rows[plan.outcome], groups))
        tests += [gray(rows[plan.time], rows[_CAUSE], groups)] if competing else []
    if sample.strata or plan.patient or plan.weights:
        fit = group_fit(sample.population, groups)
        found = fit.terms.iloc[0][["likelihood_ratio", "df", "p_likelihood_ratio"]] if len(fit.terms) else ()
        tests.append(replace(GroupTest(DESIGN_TEST, fit.n, fit.events, *found), note=fit.note))
    return tests


def follow_up(whole: Sample) -> FollowUp:
    sample = whole.distinct
    plan = sample.plan
    rows = sample.rows.assign(**{_CAUSE: sample.cause}).dropna(subset=plan.time)
    deaths, horizons = int((rows[_CAUSE] == 2).sum()), horizons_of(rows[plan.time], plan.horizons)
    curves: dict[str, dict[str, Curve]] = {}
    estimates, tests = [], []
    for name, groups in _groupings(sample, rows).items():
        for level, part in rows.groupby(groups, observed=True):
            free, incidence = _curves(sample, part, deaths > 0)
            curves.setdefault(name, {})[level] = incidence
            estimates += [
                {"variable": name, "level": level} | row for row in _estimates(free, incidence, horizons)
            ]
        tests += [
            {"variable": name} | asdict(test) for test in _group_tests(sample, rows, groups, deaths > 0)
        ]
    tables = {
        "survival": pd.DataFrame(estimates),
        "survival_tests": pd.DataFrame(tests).rename(columns={"name": "test"}),
        "concordance": concordance_table(whole),
        "cox": model_table(whole, True),
        "proportional_hazards": _hazard_checks(sample),
        "fine_gray": _fine_gray_table(sample.population, rows) if deaths else pd.DataFrame(),
    }
    return FollowUp(tables, curves, deaths)
