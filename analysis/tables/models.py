"""Whether the score adds to what is already known: the logistic and Cox regressions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from analysis.regression import Regression, is_factor, ratios
from analysis.sample import Sample, remembered
from analysis.tables.estimates import family, fitted, holm_by_family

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


def _term_lists(sample: Sample, timed: bool) -> list[tuple[str, ...]]:
    plan, size = sample.plan, sample.size
    # The main analysis is the low end, and Cox models have one for each stage but none for each cut.
    used = [p for p in sample.predictors if not timed or (p.end != "low" and p.kind != "cut")]
    single = [*(p.name for p in used if not p.end), *plan.covariates, *plan.adjust]
    lists: list[tuple[str, ...]] = [
        (name,) for name in single if name not in (plan.centre, plan.fold, plan.matched)
    ]
    lists += [(plan.score, p.name) for p in used if p.kind == "comparator"]
    stages = [p.name for p in used if p.kind == "comparator" and p.primary]
    for check in filter(None, (size, plan.exposure)):
        lists += [(plan.score, name, check) for name in stages] or [(plan.score, check)]
    if call := sample.call:
        lists += [(call, p.name) for p in used if p.primary and p.two_valued and not p.end]
    return list(dict.fromkeys([*lists, (plan.score, *plan.adjust)]))


def model_name(terms: Sequence[str]) -> str:
    return "+".join(terms) if len(terms) > 1 else UNIVARIATE


def score_test(sample: Sample, timed: bool, *others: str) -> dict[str, Any]:
    """The score's likelihood-ratio test beside these columns, and its coefficient."""
    fit = fitted(sample, (sample.plan.score, *others), timed)
    row = {"n": fit.n, "events": fit.events, "method": fit.method, "note": fit.note}
    if fit.terms.empty:
        return row | dict.fromkeys(("coef", "low", "high", "p"), math.nan)
    own = {name: fit.coefficients[name].iloc[0] for name in ("coef", "low", "high")}
    return row | own | {"p": fit.terms["p_likelihood_ratio"].iloc[0]}


@remembered
def addition_tests(sample: Sample, timed: bool, *more: str) -> pd.DataFrame:
    """Does the score add to each comparator? With ``more`` columns in the model, to each primary one."""
    others = [
        p for p in sample.predictors if p.kind == "comparator" and p.end != "low" and (p.primary or not more)
    ]
    table = pd.DataFrame(
        {"against": p.name, "family": family(p), "end": p.end} | score_test(sample, timed, p.name, *more)
        for p in others
    )
    return table.assign(p_holm=holm_by_family(table)) if others else table


def fits_of(sample: Sample, timed: bool) -> list[tuple[str, Sequence[str], Sequence[str], Regression]]:
    return [
        (model_name(terms), terms, sample.strata_beside(terms), fitted(sample, terms, timed))
        for terms in _term_lists(sample, timed)
    ]


def model_table(sample: Sample, timed: bool) -> pd.DataFrame:
    """The Cox or the logistic regressions. ``p_holm`` is for adding the score to a comparator."""
    table = regression_table(sample.rows, fits_of(sample, timed), "hazard_ratio" if timed else "odds_ratio")
    score, tests = sample.plan.score, addition_tests(sample, timed).itertuples()
    adjusted = table["model"].map({model_name([score, test.against]): test.p_holm for test in tests})
    return table.assign(p_holm=adjusted.where(table["term"] == score).astype(float))
