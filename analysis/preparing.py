"""Checking a table against its plan, and deriving the rows and predictors to analyse."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from analysis import text
from analysis.plan import Comparator, Plan
from analysis.regression import MAX_LEVELS, is_factor
from analysis.rows import binary, floats
from analysis.sample import UNKNOWN, Predictor, Sample, left_out
from analysis.survival import durations
from cohorts.errors import InputError

MAX_ROWS = 2_000_000
MAX_GROUPS = 200
_END_LABELS = {"": "", "low": ", low end", "high": ", high end", "determined": ", where determined"}


def prepare(frame: pd.DataFrame, plan: Plan) -> Sample:
    _check(frame, plan)
    frame = frame[[plan.outcome, *plan.inputs]]
    frame.attrs = {}  # pandas would copy them deeply at each of thousands of steps
    if not frame.index.is_unique:
        frame = frame.reset_index(drop=True)
        plan = replace(plan, findings=None if plan.findings is None else plan.findings.set_axis(frame.index))
    frame = frame.assign(**{plan.outcome: binary(frame[plan.outcome], f"The outcome {plan.outcome!r}")})
    reasons = frame[plan.exclude].astype(object) if plan.exclude else pd.Series(None, frame.index, object)
    reasons = reasons.mask(reasons.isna() & frame[plan.outcome].isna(), f"{plan.outcome} is unknown")
    dropped = left_out(frame[reasons.notna()], plan, "everything", reasons.dropna())
    rows = frame[reasons.isna()].copy()
    if not len(rows):
        raise InputError(f"No row can be analysed: {text.listing(reasons.unique()) or 'the table is empty'}.")
    rows[plan.score] = floats(rows[plan.score])
    plan = _settle_groups(rows, plan)
    labels = dict(plan.labels)
    if plan.time:
        rows[plan.time] = durations(rows[plan.time])
    plan = _check_probability(rows, plan)
    call = _add_call(rows, plan, labels)
    raw = _on_one_scale(rows, plan)
    predictors = [Predictor(plan.score, "score", call == plan.score)]
    predictors += [Predictor(call, "call", True)] if call and call != plan.score else []
    for comparator in plan.against:
        predictors += _add_comparator(rows, comparator, labels)
    size = _add_size(rows, plan, labels)
    predictors += [Predictor(size, "size")] if size else []
    return Sample(plan, rows, dropped, tuple(predictors), labels, call, size, raw)


def _check(frame: pd.DataFrame, plan: Plan) -> None:
    if len(frame) > MAX_ROWS:
        raise InputError(f"The table has {len(frame):,} rows; the limit is {MAX_ROWS:,}.")
    for name in (plan.outcome, *plan.inputs):
        if name not in frame:
            raise InputError(f"The table has no column {name!r}.")
    if plan.outcome in plan.inputs:
        raise InputError(f"{plan.outcome!r} is the outcome, so it cannot have another role as well.")
    if len(set(plan.predictors)) < len(plan.predictors) or plan.score in plan.adjust:
        raise InputError("A column is named twice among the score, its comparators and its adjustments.")
    for name in plan.predictors:
        if frame[name].dtype == object and frame[name].notna().any():
            raise InputError(
                f"{name!r} holds text, which has no order. Give it as numbers, higher for higher risk."
            )
        if np.isinf(floats(frame[name])).any():
            raise InputError(f"{name!r} holds an infinite value. Correct it, or empty the cell.")
    for name in plan.terms:
        if is_factor(frame[name]) and (levels := frame[name].nunique()) > MAX_LEVELS:
            raise InputError(f"{name!r} has {levels:,} different values; a category may have {MAX_LEVELS}.")


def _settle_groups(rows: pd.DataFrame, plan: Plan) -> Plan:
    """Check the patient, fold and centre columns, and forget those that group nothing.

    They become categories, since hundreds of statistics group by them.
    """
    patient, fold, centre = (
        name if name and rows[name].notna().any() else None for name in (plan.patient, plan.fold, plan.centre)
    )
    if patient:
        _require(rows[patient], "patient")
        rows[patient] = rows[patient].astype("category")
        patient = patient if rows[patient].duplicated().any() else None
    if fold:
        _require(rows[fold][rows[plan.score].notna()], "fold")
    if plan.matched:
        _require(rows[plan.matched], "matched set")
        rows[plan.matched] = rows[plan.matched].astype("category")
    if plan.weights:
        _require(rows[plan.weights], "sampling weight")
        if len(wrong := rows.index[~rows[plan.weights].between(0, np.inf, "neither")]):
            raise InputError(
                f"Row {_some(wrong)}: {plan.weights!r} must be above 0. Correct it, or remove the row."
            )
    centre = None if centre == plan.matched else _grouping(rows, centre, "centre")
    return replace(plan, patient=patient, fold=_grouping(rows, fold, "fold"), centre=centre)


def _some(rows: pd.Index) -> str:
    return ", ".join(map(str, rows[:8]))


def _require(cells: pd.Series, role: str) -> None:
    if cells.hasnans:
        where = _some(cells.index[cells.isna()])
        raise InputError(f"Row {where}: {cells.name!r} is empty, so the {role} is unknown. Fill it in.")


def _grouping(rows: pd.DataFrame, name: str | None, role: str) -> str | None:
    if name is None:
        return None
    if (count := rows[name].nunique()) > MAX_GROUPS:
        raise InputError(f"{name!r} has {count:,} different values; the limit for a {role} is {MAX_GROUPS}.")
    rows[name] = rows[name].astype(object).where(rows[name].notna(), UNKNOWN).astype(str).astype("category")
    return name if count > 1 else None


def _free_name(rows: pd.DataFrame, name: str) -> str:
    return name if name not in rows else _free_name(rows, f"{name}_")


def _is_zero_one(column: pd.Series) -> bool:
    return not is_factor(column) and column.notna().any() and column.dropna().isin([0, 1]).all()


def _check_probability(rows: pd.DataFrame, plan: Plan) -> Plan:
    """A probability stands in for the score only if it ranks each fold's rows as the score does."""
    if not plan.probability:
        return plan
    risk = rows[plan.probability] = rows[plan.probability].where(rows[plan.score].notna())
    fold = rows[plan.fold] if plan.fold else np.zeros(len(rows))
    ranks = rows[[plan.score, plan.probability]].groupby(fold, observed=True).rank().dropna(how="all")
    # A few of the highest scores may share a probability that has run out of digits.
    if risk.dropna().between(0, 1).all() and (ranks.nunique(axis=1, dropna=False) > 1).mean() < 0.05:
        return plan
    warning = (
        f"{plan.probability!r} was not used: it is not a risk from 0 to 1 that rises with {plan.score!r}."
    )
    return replace(plan, probability=None, risk_horizon=None, warnings=(*plan.warnings, warning))


def _on_one_scale(rows: pd.DataFrame, plan: Plan) -> str:
    """Each fold's model has a scale of its own. Returns the column that keeps the scores as given."""
    score = rows[plan.score]
    if not plan.fold or score.nunique() <= 2:
        return plan.score
    raw = _free_name(rows, "raw_score")
    rows[raw] = score
    if plan.probability:
        rows[plan.score] = rows[plan.probability]
    else:
        folds = score.groupby(rows[plan.fold], observed=True)
        rows[plan.score] = (folds.rank() - 0.5) / folds.transform("count")
    return raw


def _add_call(rows: pd.DataFrame, plan: Plan, labels: dict[str, str]) -> str | None:
    """A cut-off is never fitted here: one chosen on these rows would flatter the score."""
    score = rows[plan.score]
    if plan.call:
        rows[plan.call] = np.where(score.notna(), binary(rows[plan.call], f"The call {plan.call!r}"), np.nan)
        return plan.call
    if plan.cutoff is None:
        return plan.score if _is_zero_one(score) else None
    name = _free_name(rows, "call")
    cut = plan.probability if plan.fold and plan.probability else plan.score
    rows[name] = (rows[cut] > plan.cutoff).astype(float).where(score.notna())
    labels[name] = f"{labels.get(cut, cut)} > {plan.cutoff:g}"
    return name


def _add_comparator(rows: pd.DataFrame, comparator: Comparator, labels: dict[str, str]) -> list[Predictor]:
    name = comparator.column
    columns, label = {"": name}, labels.get(name, name)
    if pd.api.types.is_bool_dtype(rows[name]):
        rows[name] = floats(rows[name])
    if comparator.ends:
        low, high = (rows[end] for end in comparator.ends)
        if (ranged := low.notna() & (low != high)).any():
            determined = _free_name(rows, f"{name}_determined")
            columns |= {"low": comparator.ends[0], "high": comparator.ends[1], "determined": determined}
            rows[name], rows[determined] = rows[name].fillna(low), low.mask(ranged)
    found = []
    for end, column in columns.items():
        labels[column] = label + _END_LABELS[end]
        found.append(
            Predictor(column, "comparator", _is_zero_one(rows[column]), name, comparator.primary, end)
        )
    ranks = {end: pd.Series(floats(rows[columns[end]]), rows.index) for end in columns if end != "determined"}
    for cut in comparator.cuts:
        level = rows[name].cat.categories.get_loc(cut)
        sides = {end: (rank >= level).astype(float).where(rank.notna()) for end, rank in ranks.items()}
        if "low" in sides and sides["low"].equals(sides["high"]):
            # A range that lies wholly on one side of the cut settles the call.
            sides = {"": sides[""]}
        for end, side in sides.items():
            column = _free_name(rows, f"{name}>={cut}{'_' + end + '_end' if end else ''}")
            rows[column] = side
            labels[column] = f"{label} \N{GREATER-THAN OR EQUAL TO} {cut.replace('_', ' ')}{_END_LABELS[end]}"
            found.append(Predictor(column, "cut", True, name, comparator.primary, end))
    return found


def _add_size(rows: pd.DataFrame, plan: Plan, labels: dict[str, str]) -> str | None:
    if not plan.tiles:
        return None
    name, tiles = _free_name(rows, "log2_tiles"), pd.Series(floats(rows[plan.tiles]), rows.index)
    rows[name], labels[name] = np.log2(tiles.where(tiles > 0)), "Tile count (log2)"
    return name if rows[name].nunique() > 1 else None
