"""Whether the score adds to what is already known: the logistic regressions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from analysis.logistic import logistic
from analysis.regression import Regression, is_factor, ratios
from analysis.sample import Sample

UNIVARIATE = "univariate"
_COLUMNS = (
    "model term n {ratio} ci_low ci_high wald df p p_likelihood_ratio method events adjusted_for "
    "variable level reference level_n level_events step log_ratio log_low log_high note"
)


def readable_step(column: pd.Series) -> float:
    """A power of ten near the spread, such as 0.1 for a probability or 10 for an age."""
    if is_factor(column) or column.nunique() < 2 or column.dropna().isin([0, 1]).all():
        return 1.0
    step = 10.0 ** math.floor(math.log10(2 * column.std()))
    return max(step, 1.0) if (column.dropna() % 1 == 0).all() else step


def regression_table(
    rows: pd.DataFrame, fits: Sequence[tuple[str, Sequence[str], Sequence[str], Regression]], ratio: str
) -> pd.DataFrame:
    """Fits, each with its name, terms and strata, as one table. Ratios are per unit.

    A factor of three or more levels has a row for its joint test, then a row ``factor=level`` for each level.
    """
    steps = {term: readable_step(rows[term]) for term in {term for _, terms, _, _ in fits for term in terms}}
    table = []
    for model, terms, strata, fit in fits:
        shared = {"model": model, "n": fit.n, "events": fit.events, "method": fit.method, "note": fit.note}
        shared |= {"adjusted_for": "+".join(strata), "level": "", "reference": ""}
        found = _term_rows(fit, ratio)
        for term in terms:
            known = shared | {"term": term, "variable": term, "step": steps[term]}
            table += [known | row for row in found.get(term, [{}])]
    frame = pd.DataFrame(table, columns=_COLUMNS.format(ratio=ratio).split())
    return frame.astype(dict.fromkeys(("df", "level_n", "level_events"), "Int64"))


def _term_rows(fit: Regression, ratio: str) -> dict[str, list[dict[str, Any]]]:
    coefficients, found = fit.coefficients.to_dict("records"), {}
    for test in fit.terms.to_dict("records"):
        joint = {name: test[name] for name in ("term", "wald", "df", "p", "p_likelihood_ratio")}
        levels = [_level_row(row, ratio) for row in coefficients if row["term"] == test["term"]]
        found[test["term"]] = [levels[0] | joint] if len(levels) == 1 else [joint, *levels]
    return found


def _level_row(row: dict[str, Any], ratio: str) -> dict[str, Any]:
    logs = {"log_ratio": row["coef"], "log_low": row["low"], "log_high": row["high"]}
    test = {"wald": (row["coef"] / row["se"]) ** 2, "df": 1, "p": row["p"]}
    level = {"term": f"{row['term']}={row['level']}", "level": row["level"], "reference": row["reference"]}
    level |= {"level_n": row["n"], "level_events": row["events"]}
    return (
        level
        | test
        | logs
        | dict(zip((ratio, "ci_low", "ci_high"), ratios(list(logs.values())), strict=True))
    )


def _term_lists(sample: Sample) -> list[tuple[str, ...]]:
    plan, size = sample.plan, (sample.size,) if sample.size else ()
    single = [*(p.name for p in sample.predictors if not p.end), *plan.covariates, *plan.adjust]
    lists: list[tuple[str, ...]] = [(name,) for name in single if name not in (plan.centre, plan.fold)]
    lists += [(plan.score, p.name) for p in sample.predictors if p.kind == "comparator"]
    if size:
        stages = [p.name for p in sample.predictors if p.kind == "comparator" and p.primary]
        lists += [(plan.score, name, *size) for name in stages] or [(plan.score, *size)]
    if call := sample.call:
        lists += [(call, p.name) for p in sample.predictors if p.primary and p.two_valued and not p.end]
    return list(dict.fromkeys([*lists, (plan.score, *plan.adjust)]))


def model_name(terms: Sequence[str]) -> str:
    return "+".join(terms) if len(terms) > 1 else UNIVARIATE


def logistic_table(sample: Sample) -> pd.DataFrame:
    fits = []
    for terms in _term_lists(sample):
        strata = sample.strata_beside(terms)
        fit = logistic(sample.rows, sample.plan.outcome, terms, strata=strata, cluster=sample.plan.patient)
        fits.append((model_name(terms), terms, strata, fit))
    return regression_table(sample.rows, fits, "odds_ratio")
