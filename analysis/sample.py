"""The rows and predictors of a comparison, and the design that they show."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar

import numpy as np
import pandas as pd

from analysis.plan import Plan
from analysis.strata import Grouping

UNKNOWN = "(unknown)"
# With this many strata of fewer rows on average, an intercept for each would bias every odds ratio.
_MANY_INTERCEPTS, _ROWS_PER_INTERCEPT = 10, 20
# In sets so large, conditioning is slow, and an intercept for each gives the same ratios.
_ROWS_PER_HUGE_SET = 500
P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Predictor:
    """A column of `Sample.rows`. ``source`` is its comparator.

    ``end`` says how stages known only as a range are taken: low, high, determined (left out), or empty for
    the main analysis.
    """

    name: str
    kind: Literal["score", "call", "comparator", "cut", "size"]
    two_valued: bool = False
    source: str = ""
    primary: bool = False
    end: str = ""


@dataclass(frozen=True)
class Sample:
    """``rows`` all have an outcome. ``call`` is the model's 0/1 column, which may be the score itself.

    With folds, the score's column is on one scale, and ``raw`` names what each fold's model gave.
    """

    plan: Plan
    rows: pd.DataFrame
    dropped: pd.DataFrame
    predictors: tuple[Predictor, ...]
    labels: Mapping[str, str]
    call: str | None
    size: str | None
    raw: str
    results: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def scored(self) -> pd.DataFrame:
        return self.rows[self.rows[self.plan.score].notna()]

    @cached_property
    def timed(self) -> bool:
        """Whether the claims rest on time to the event. It takes a scored event with a time."""
        plan = self.plan
        return bool(plan.time and self.scored[plan.outcome][self.scored[plan.time].notna()].any())

    @cached_property
    def untimed(self) -> Sample:
        """The sample with the outcome as recorded."""
        return replace(self, plan=replace(self.plan, time=None)) if self.plan.time else self

    @cached_property
    def distinct(self) -> Sample:
        """Each tumour once, from the first fold that scored it: for statistics that cannot take clusters."""
        plan = self.plan
        if not plan.retested:
            return self
        scored_first = self.rows.sort_values(plan.score, key=pd.Series.isna, kind="stable")
        rows = self.rows[~scored_first[plan.retested].duplicated().reindex(self.rows.index)]
        patient = plan.patient if plan.patient and rows[plan.patient].duplicated().any() else None
        return replace(self, rows=rows, plan=replace(plan, retested=None, patient=patient))

    @cached_property
    def cause(self) -> pd.Series:
        """1 for the event, 2 for death without it, and otherwise 0."""
        plan, rows = self.plan, self.rows
        died = rows[plan.death].isin([1]).to_numpy(bool) if plan.death else False
        return pd.Series(np.where(rows[plan.outcome] == 1, 1, 2 * died), rows.index)

    @cached_property
    def population(self) -> Sample:
        """The sample for estimates that describe a population. Weights undo the matching there."""
        return (
            replace(self, plan=replace(self.plan, matched=None))
            if self.plan.matched and self.plan.weights
            else self
        )

    @cached_property
    def patients_by_outcome(self) -> tuple[int, int]:
        """How many scored patients have a row with the event, and how many a row without it."""
        event, who = self.scored[self.plan.outcome] == 1, self.scored.get(self.plan.patient)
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
        """Rows are compared only within these: matched set, centre and fold, unless an earlier settles it."""
        found: list[str] = []
        for name in filter(None, (self.plan.matched, self.plan.centre, self.plan.fold)):
            if not any(self._settles(earlier, name) for earlier in found):
                found.append(name)
        return tuple(found)

    @cached_property
    def within(self) -> list[str]:
        """What the strata are called."""
        nouns = {self.plan.fold: "fold", self.plan.centre: "centre", self.plan.matched: "matched set"}
        return [nouns[name] for name in self.strata]

    @cached_property
    def sets(self) -> str | None:
        """What a logistic regression conditions on: the matched set, or a grouping into many small strata."""
        if matched := self.plan.matched:
            return matched if len(self.rows) < _ROWS_PER_HUGE_SET * self.rows[matched].nunique() else None
        for name in self.strata:
            tally = self.rows.groupby(name, observed=True)[self.plan.outcome].agg(["size", "mean"])
            sizes = tally["size"][tally["mean"].between(0, 1, "neither")]
            if len(sizes) >= _MANY_INTERCEPTS and sizes.mean() < _ROWS_PER_INTERCEPT:
                return name
        return None

    def strata_beside(self, terms: Sequence[str]) -> list[str]:
        return [name for name in self.strata if name not in terms]

    def grouping(self, rows: pd.DataFrame, *, pooled: bool = False) -> Grouping:
        """The keywords of a ranking statistic. Comparisons within a matched set need no weights."""
        plan = self.plan
        if pooled:
            return {"cluster": rows.get(plan.patient), "weights": rows.get(plan.weights)}
        fold, centre, sets = (
            rows[name] if name in self.strata else None for name in (plan.fold, plan.centre, plan.matched)
        )
        weights = None if plan.matched else rows.get(plan.weights)
        return {
            "cluster": rows.get(plan.patient),
            "fold": fold,
            "centre": centre,
            "sets": sets,
            "weights": weights,
        }

    def sampling(self, rows: pd.DataFrame) -> dict[str, pd.Series | None]:
        """The keywords of a rate."""
        return {"cluster": rows.get(self.plan.patient), "weights": rows.get(self.plan.weights)}

    def pooled(self, name: str) -> str:
        """The column that stands for a predictor when the strata are ignored."""
        return self.raw if name == self.plan.score and not self.plan.probability else name

    def label(self, name: str) -> str:
        return self.labels.get(name, name)


def left_out(rows: pd.DataFrame, plan: Plan, scope: str, reason: str | pd.Series) -> pd.DataFrame:
    """Rows of the ``dropped`` table."""
    names = rows[plan.identifier].astype(object) if plan.identifier else ""
    columns = {"row": rows.index, "id": names, "outcome": rows[plan.outcome].astype("Int64")}
    return pd.DataFrame(columns | {"left_out_of": scope, "reason": reason}, index=rows.index)


def remembered(function: Callable[Concatenate[Sample, P], T]) -> Callable[Concatenate[Sample, P], T]:
    """For a result that several tables need: it is worked out once for each sample."""

    @wraps(function)
    def once(sample: Sample, /, *args: P.args, **keywords: P.kwargs) -> T:
        key = (function, args, *keywords.items())
        if key not in sample.results:
            sample.results[key] = function(sample, *args, **keywords)
        return sample.results[key]

    return once
