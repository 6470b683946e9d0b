"""The primary tests again, with missing pathology imputed and the tumours staged afresh."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from analysis.imputation import impute, rubin
from analysis.plan import Comparator
from analysis.planning.stages import COMPUTED, scale_ends
from analysis.regression import as_factor, is_factor
from analysis.rows import floats
from analysis.sample import Sample
from analysis.survival import tail_sums
from analysis.tables.estimates import fit, ranking
from cohorts.bounds import measurement_ends
from cohorts.schema import COLUMNS, STAGING_INPUTS
from cohorts.stages import OUT_OF_SCOPE, SYSTEMS
from cohorts.staging import ABSENT, contradictions, stage_table

# Every imputation is a copy of the rows.
MOST_ROWS = 100_000
_FEWEST_DONORS = 10
# These have no order for a regression to follow.
_UNORDERED = ("site", "subtype", "immunosuppression")
# These describe an involved nerve, so most tumours rightly have none.
_NERVE = ["nerve_diameter_mm", "nerve_deep_or_named", "named_nerve"]


def _as_numbers(column: pd.Series) -> np.ndarray | None:
    if not is_factor(column):
        return floats(column)
    factor = pd.Categorical(column)
    return (
        np.where(factor.codes < 0, np.nan, factor.codes)
        if factor.ordered or len(factor.categories) == 2
        else None
    )


def _typed_findings(sample: Sample, findings: pd.DataFrame) -> dict[str, pd.Series]:
    assumed = ABSENT if sample.plan.variants.unreported == "absent" else ()
    names = [c.name for c in STAGING_INPUTS if c.name in findings and c.name not in (*_UNORDERED, *assumed)]
    scales = {name: pd.CategoricalDtype(list(COLUMNS[name].choices), ordered=True) for name in names}
    return {name: findings[name].astype(scales[name] if COLUMNS[name].choices else float) for name in names}


def _predictors(sample: Sample, rows: pd.DataFrame) -> np.ndarray:
    """The outcome and the score, without which imputing would weaken the stage; and the large strata."""
    plan = sample.plan
    columns = [floats(rows[plan.outcome]), floats(rows[plan.score].rank())]
    if sample.timed:
        # White and Royston (Stat Med 2009): the cumulative hazard stands for the time.
        index = np.unique(rows[plan.time], return_inverse=True)[1]
        columns.append(np.cumsum(np.bincount(index, columns[0]) / tail_sums(np.bincount(index)))[index])
    columns += [np.log(floats(rows[plan.weights]))] if plan.weights else []
    large = [name for name in sample.strata if name != sample.sets]
    return np.column_stack(
        [*columns, *(pd.get_dummies(as_factor(rows[name]), drop_first=True) for name in large)]
    ).astype(float)


def _completed(sample: Sample, rows: pd.DataFrame, columns: dict[str, pd.Series]) -> pd.DataFrame:
    """The copies, one below the other, of those columns that can be imputed."""
    numbers = {
        name: values
        for name, column in columns.items()
        if column.count() >= _FEWEST_DONORS
        and column.nunique() > 1
        and (values := _as_numbers(column)) is not None
    }
    if not any(np.isnan(values).any() for values in numbers.values()):
        return pd.DataFrame()
    copies = impute(
        np.column_stack(list(numbers.values())), _predictors(sample, rows), sample.plan.imputations
    )
    completed = pd.DataFrame(np.concatenate(copies), columns=list(numbers))
    for name in (name for name in numbers if is_factor(columns[name])):
        completed[name] = pd.Categorical.from_codes(
            completed[name].astype(int), dtype=pd.Categorical(columns[name]).dtype
        )
    return completed


def _restaged(sample: Sample, findings: pd.DataFrame, completed: pd.DataFrame) -> pd.DataFrame:
    """The stages of findings whose gaps are filled from ``completed``. What was reported always stands."""
    filled = findings.copy()
    for name in completed.columns.intersection(findings.columns.difference(list(SYSTEMS))):
        numbers = not is_factor(completed[name])
        filled[name] = (
            completed[name].clip(*measurement_ends(findings, name))
            if numbers
            else completed[name].astype(object)
        )
    nerve, spared = (
        filled.columns.intersection(_NERVE),
        filled.get("pni", pd.Series(None, filled.index)) != "yes",
    )
    filled.loc[spared, nerve] = findings.loc[spared, nerve]
    impossible = list({row for problem in contradictions(filled) for row in problem.rows})
    filled.loc[impossible] = findings.loc[impossible]
    return stage_table(filled.drop(columns=list(SYSTEMS), errors="ignore"), sample.plan.variants)


def _fill(copies: pd.DataFrame, comparator: Comparator, found: pd.Series) -> None:
    """Put imputed ranks into a comparator's column, within the range that each row allows."""
    low, high = (
        pd.Series(floats(copies[end]), copies.index) for end in comparator.ends or [comparator.column] * 2
    )
    values, column = found.reindex(copies.index).clip(low, high).fillna(low), copies[comparator.column]
    if is_factor(column):
        values = pd.Categorical.from_codes(values.fillna(-1).astype(int), dtype=column.dtype)
    copies[comparator.column] = values


def completed_copies(sample: Sample) -> list[pd.DataFrame]:
    """The scored rows, once for each imputation; nothing if no value can be imputed."""
    plan = sample.plan
    rows = sample.scored.dropna(subset=[plan.time] if sample.timed else [])
    findings = pd.DataFrame(index=rows.index) if plan.findings is None else plan.findings.loc[rows.index]
    columns, primary = _typed_findings(sample, findings), [own for own in plan.against if own.primary]
    # A stage that came ready-made is imputed itself, from the rows where it is determined.
    derived = [
        own for own in primary if own.column in COMPUTED and len(columns) > 1 and own.column not in findings
    ]
    for own in (own for own in primary if own not in derived):
        columns.setdefault(
            own.column,
            rows[own.column].where(rows[own.ends[0]] == rows[own.ends[1]]) if own.ends else rows[own.column],
        )
    completed = _completed(sample, rows, {name: rows[name] for name in plan.adjust} | columns)
    if completed.empty:
        return []
    ends = [end for own in primary for end in own.ends or ()]
    used = [
        plan.outcome,
        plan.score,
        plan.time,
        plan.patient,
        plan.weights,
        plan.fold,
        *sample.strata,
        *plan.adjust,
    ]
    each = np.tile(np.arange(len(rows)), plan.imputations)
    copies = rows[list(dict.fromkeys(filter(None, [*used, *ends, *(own.column for own in primary)])))].iloc[
        each
    ]
    copies = copies.reset_index(drop=True)
    open_rows = np.zeros(len(copies), bool)
    for low, high in (own.ends for own in derived if own.ends):
        open_rows |= floats(copies[low]) != floats(copies[high])
    lacking = findings.iloc[each[open_rows]].set_axis(np.flatnonzero(open_rows))
    staged = _restaged(sample, lacking, completed[open_rows]) if len(lacking) else None
    for own in primary:
        if own in derived and staged is not None:
            _fill(copies, own, scale_ends(staged, own.column, plan.variants)["low"])
        elif own.column in completed:
            inside = (findings.get(own.column, pd.Series("", rows.index)) != OUT_OF_SCOPE).to_numpy()[each]
            _fill(copies, own, pd.Series(floats(completed[own.column])).where(inside))
    for name in completed.columns.intersection(plan.adjust).difference(plan.predictors):
        copies[name] = completed[name]
    return [copies.iloc[start : start + len(rows)] for start in range(0, len(copies), len(rows))]


def _pooled(
    sample: Sample, copies: list[pd.DataFrame], others: tuple[str, ...], ranked: bool
) -> list[dict[str, Any]]:
    score, values = sample.plan.score, pd.concat([copy[list(others)] for copy in copies], ignore_index=True)
    kinds = values.groupby(np.arange(len(values)) % len(copies[0])).nunique().max(axis=1)
    if not (varying := int((kinds > 1).sum())):
        return []
    found: dict[str, list[tuple[float, float]]] = {}
    for copy in copies:
        for measure, own in (
            (("comparator", (others[0],)), ("difference", (score, others[0]))) if ranked else ()
        ):
            result = ranking(sample, copy, *own)
            found.setdefault(measure, []).append((result.estimate, result.se**2))
        model = fit(sample, copy, (score, *others), sample.timed, tests=False)
        coef, se = model.coefficients.iloc[0][["coef", "se"]] if len(model.coefficients) else (np.nan, np.nan)
        found.setdefault("log_ratio", []).append((coef, se**2))
    known = {"against": "+".join(others), "n": model.n, "events": model.events, "imputed_rows": varying}
    # Events, not rows, carry the information.
    pooled = {
        measure: vars(rubin([q for q, _ in pairs], [u for _, u in pairs], max(model.events - 1, 1)))
        for measure, pairs in found.items()
    }
    return [
        known | {"measure": measure} | row | ({"p": np.nan} if measure == "comparator" else {})
        for measure, row in pooled.items()
    ]


def imputed_table(sample: Sample) -> pd.DataFrame:
    """``measure`` is the comparator's AUC or C-index, the score's lead, or its log ratio beside it."""
    plan = sample.plan
    copies = completed_copies(sample) if plan.imputations > 1 and 0 < len(sample.scored) <= MOST_ROWS else []
    models: list[tuple[tuple[str, ...], bool]] = [((p.name,), True) for p in sample.primaries]
    models += [(plan.adjust, False)] if plan.adjust and (plan.adjust, True) not in models else []
    return pd.DataFrame(
        row for others, ranked in models if copies for row in _pooled(sample, copies, others, ranked)
    )
