"""What to compare (`Plan`), and the rows and predictors that follow from it (`Sample`)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Literal

import numpy as np
import pandas as pd

from analysis import text
from analysis.regression import MAX_LEVELS, is_factor
from analysis.rows import binary, floats
from cohorts.errors import InputError

MAX_ROWS = 2_000_000
MAX_GROUPS = 200
UNKNOWN = "(unknown)"
ENDS = ("low", "high")


@dataclass(frozen=True)
class Comparator:
    """A column of numbers or an ordered categorical, in which higher means higher risk.

    ``cuts`` are levels at or above which it is positive. ``ends`` names two more columns, with the lowest and
    highest level that each row could have; ``column`` itself is then missing wherever they differ.
    A ``regional`` comparator applies to only some rows, so it does not narrow the complete cases.
    """

    column: str
    primary: bool = True
    cuts: tuple[str, ...] = ()
    ends: tuple[str, str] | None = None
    regional: bool = False


@dataclass(frozen=True)
class Plan:
    """Column names, by role. ``outcome``, ``call`` and ``death`` hold 0, 1 or nothing."""

    outcome: str
    score: str
    against: tuple[Comparator, ...] = ()
    call: str | None = None
    cutoff: float | None = None
    """Without ``call``: a score above this is positive."""
    patient: str | None = None
    centre: str | None = None
    fold: str | None = None
    """Which model scored the row."""
    tiles: str | None = None
    time: str | None = None
    """Time to the event, or else to the end of follow-up."""
    death: str | None = None
    adjust: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    subgroups: tuple[str, ...] = ()
    across: tuple[tuple[str, str], ...] = ()
    """Pairs of a measurement and a factor, for Kruskal-Wallis and Dunn's tests."""
    identifier: str | None = None
    exclude: str | None = None
    """Holds a reason for each row that must be left out."""
    prevalences: tuple[float, ...] = ()
    horizons: tuple[float, ...] = ()
    unit: str = "row"
    labels: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def predictors(self) -> list[str]:
        return [self.score, *(comparator.column for comparator in self.against)]

    @property
    def terms(self) -> list[str]:
        """The columns that are described, adjusted for or split by."""
        return [*self.adjust, *self.covariates, *self.subgroups]

    @property
    def inputs(self) -> list[str]:
        """Every column that is read, besides the outcome."""
        ends = [end for comparator in self.against for end in comparator.ends or ()]
        roles = [self.call, self.patient, self.centre, self.fold, self.tiles, self.time, self.death]
        named = [
            *self.predictors,
            *ends,
            *self.terms,
            *roles,
            *chain(*self.across),
            self.identifier,
            self.exclude,
        ]
        return list(dict.fromkeys(filter(None, named)))


@dataclass(frozen=True)
class Predictor:
    """A column of `Sample.rows`. ``source`` is its comparator; ``end`` is low, high or empty."""

    name: str
    kind: Literal["score", "call", "comparator", "cut", "size"]
    two_valued: bool = False
    source: str = ""
    primary: bool = False
    end: str = ""


@dataclass(frozen=True)
class Sample:
    """``rows`` all have an outcome. ``call`` is the model's 0/1 column, which may be the score itself."""

    plan: Plan
    rows: pd.DataFrame
    dropped: pd.DataFrame
    predictors: tuple[Predictor, ...]
    labels: Mapping[str, str]
    call: str | None
    size: str | None

    @cached_property
    def scored(self) -> pd.DataFrame:
        return self.rows[self.rows[self.plan.score].notna()]

    @cached_property
    def patients_by_outcome(self) -> tuple[int, int]:
        """How many scored patients have a row with the event, and how many a row without it."""
        event, who = self.scored[self.plan.outcome] == 1, self.patients(self.scored)
        return (event.sum(), (~event).sum()) if who is None else (who[event].nunique(), who[~event].nunique())

    @property
    def comparators(self) -> list[Predictor]:
        """Each comparator as it is: not cut, and not at an end of its range."""
        return [p for p in self.predictors if p.kind == "comparator" and not p.end]

    @property
    def regional(self) -> list[str]:
        return [comparator.column for comparator in self.plan.against if comparator.regional]

    @property
    def primaries(self) -> list[Predictor]:
        return [p for p in self.comparators if p.primary]

    @cached_property
    def folds_are_centres(self) -> bool:
        fold, centre = self.plan.fold, self.plan.centre
        return self._settles(centre, fold) and self._settles(fold, centre)

    def _settles(self, first: str | None, second: str | None) -> bool:
        return bool(first and second) and self.rows.groupby(first, observed=True)[second].nunique().max() == 1

    @cached_property
    def strata(self) -> tuple[str, ...]:
        """What every regression adjusts for: the centre, and the fold unless the centre settles it."""
        centre, fold = self.plan.centre, self.plan.fold
        names = (centre, None if self._settles(centre, fold) else fold)
        return tuple(name for name in names if name)

    def strata_beside(self, terms: Sequence[str]) -> list[str]:
        return [name for name in self.strata if name not in terms]

    def grouping(self, rows: pd.DataFrame, *, pooled: bool = False) -> dict[str, pd.Series | None]:
        """The ``cluster`` and ``fold`` arguments of a statistic on these rows."""
        return {"cluster": self.patients(rows), "fold": None if pooled else rows.get(self.plan.fold)}

    def patients(self, rows: pd.DataFrame) -> pd.Series | None:
        return rows.get(self.plan.patient)

    def label(self, name: str) -> str:
        return self.labels.get(name, name)


def left_out(rows: pd.DataFrame, plan: Plan, scope: str, reason: str | pd.Series) -> pd.DataFrame:
    """Rows of the ``dropped`` table."""
    names = rows[plan.identifier].astype(object) if plan.identifier else ""
    columns = {"row": rows.index, "id": names, "outcome": rows[plan.outcome].astype("Int64")}
    return pd.DataFrame(columns | {"left_out_of": scope, "reason": reason}, index=rows.index)


def prepare(frame: pd.DataFrame, plan: Plan) -> Sample:
    _check(frame, plan)
    frame = frame[[plan.outcome, *plan.inputs]]
    frame.attrs = {}  # pandas would copy them deeply at each of thousands of steps
    if not frame.index.is_unique:
        frame = frame.reset_index(drop=True)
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
    call = _add_call(rows, plan, labels)
    predictors = [Predictor(plan.score, "score", call == plan.score)]
    predictors += [Predictor(call, "call", True)] if call and call != plan.score else []
    for comparator in plan.against:
        predictors += _add_comparator(rows, comparator, labels)
    size = _add_size(rows, plan, labels)
    predictors += [Predictor(size, "size")] if size else []
    return Sample(plan, rows, dropped, tuple(predictors), labels, call, size)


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
    return replace(
        plan, patient=patient, fold=_grouping(rows, fold, "fold"), centre=_grouping(rows, centre, "centre")
    )


def _require(cells: pd.Series, role: str) -> None:
    if cells.hasnans:
        where = ", ".join(map(str, cells.index[cells.isna()][:8]))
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


def _add_call(rows: pd.DataFrame, plan: Plan, labels: dict[str, str]) -> str | None:
    """A cut-off is never fitted here: one chosen on these rows would flatter the score."""
    score = rows[plan.score]
    if plan.call:
        rows[plan.call] = np.where(score.notna(), binary(rows[plan.call], f"The call {plan.call!r}"), np.nan)
        return plan.call
    if plan.cutoff is None:
        return plan.score if _is_zero_one(score) else None
    name = _free_name(rows, "call")
    rows[name] = (score > plan.cutoff).astype(float).where(score.notna())
    labels[name] = f"{labels.get(plan.score, plan.score)} > {plan.cutoff:g}"
    return name


def _add_comparator(rows: pd.DataFrame, comparator: Comparator, labels: dict[str, str]) -> list[Predictor]:
    name = comparator.column
    columns, label = {"": name}, labels.get(name, name)
    if pd.api.types.is_bool_dtype(rows[name]):
        rows[name] = floats(rows[name])
    if comparator.ends and (rows[name].isna() & rows[comparator.ends[0]].notna()).any():
        columns |= dict(zip(ENDS, comparator.ends, strict=True))
    ranks = {end: pd.Series(floats(rows[column]), rows.index) for end, column in columns.items()}
    found = []
    for end, column in columns.items():
        labels[column] = f"{label}, {end} end" if end else label
        found.append(
            Predictor(column, "comparator", _is_zero_one(rows[column]), name, comparator.primary, end)
        )
    for cut in comparator.cuts:
        level = rows[name].cat.categories.get_loc(cut)
        sides = {end: (rank >= level).astype(float).where(rank.notna()) for end, rank in ranks.items()}
        if "low" in sides:
            # A range that lies wholly on one side of the cut settles the call.
            settled = sides["low"].where(sides["low"] == sides["high"])
            sides = {"": settled} if settled.count() == sides["low"].count() else sides | {"": settled}
        for end, side in sides.items():
            column = _free_name(rows, f"{name}>={cut}{'_' + end + '_end' if end else ''}")
            rows[column] = side
            labels[column] = f"{label} \N{GREATER-THAN OR EQUAL TO} {cut.replace('_', ' ')}"
            labels[column] += f", {end} end" if end else ""
            found.append(Predictor(column, "cut", True, name, comparator.primary, end))
    return found


def _add_size(rows: pd.DataFrame, plan: Plan, labels: dict[str, str]) -> str | None:
    if not plan.tiles:
        return None
    name, tiles = _free_name(rows, "log2_tiles"), pd.Series(floats(rows[plan.tiles]), rows.index)
    rows[name], labels[name] = np.log2(tiles.where(tiles > 0)), "Tile count (log2)"
    return name if rows[name].nunique() > 1 else None
