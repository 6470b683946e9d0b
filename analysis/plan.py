"""What to compare: the columns of a table, by the part that each plays."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain

import pandas as pd

from cohorts.staging import Variants


@dataclass(frozen=True)
class Comparator:
    """A column of numbers or an ordered categorical, in which higher means higher risk.

    ``cuts`` are levels at or above which it is positive. ``ends`` names two more columns, with the lowest and
    highest level that each row could have. Where ``column`` itself is missing, the lowest stands in.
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
    retested: str | None = None
    """Names each row's tumour or slide, if several folds scored the same one."""
    matched: str | None = None
    """Names each row's matched set."""
    weights: str | None = None
    probability: str | None = None
    """The score as a calibrated risk, on one scale for all folds."""
    tiles: str | None = None
    time: str | None = None
    """Time to the event, or else to the end of follow-up."""
    death: str | None = None
    exposure: str | None = None
    """Without ``time``: the length of follow-up, which a claim must survive."""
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
    """When survival is tabulated."""
    judged_at: tuple[float, ...] = ()
    """The horizons by which the score is judged as a prediction of the event."""
    risk_horizon: float | None = None
    """The time by which ``probability`` is a risk."""
    risk_thresholds: tuple[float, ...] = ()
    findings: pd.DataFrame | None = field(default=None, repr=False, compare=False)
    """The pathology as it was read, on the table's index, from which stages follow by ``variants``."""
    variants: Variants = Variants()
    imputations: int = 0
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
        roles += [self.matched, self.weights, self.probability, self.exposure, self.retested]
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
