"""A cohort: its slides, where they were listed, and which of them count for an outcome."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self, Unpack

import pandas as pd

from cohorts.clinical import Layout, load
from cohorts.cohort import cohort_rows
from cohorts.errors import InputError
from cohorts.headers import find_sources
from cohorts.outcome import METASTASIS, NO_LEVEL, Outcome
from cohorts.outcome_columns import take_event, take_levels
from cohorts.problems import Problem, refuse


@dataclass(frozen=True, eq=False)
class Cohort:
    """`rows` has one row per slide. `file` and `name` identify the cohort in a record of whom a model saw."""

    rows: pd.DataFrame
    outcome: Outcome = METASTASIS
    file: Path | None = None
    name: str | None = None
    notes: tuple[str, ...] = ()
    """What the user must know of how the table was read."""

    @classmethod
    def read(
        cls,
        path: Path | str,
        outcome: Outcome = METASTASIS,
        name: str | None = None,
        uses: Collection[str] | None = None,
        **layout: Unpack[Layout],
    ) -> Self:
        """`inspect`, refusing a table that has errors."""
        cohort, problems = cls.inspect(path, outcome, name, uses, **layout)
        refuse(path, problems)
        return replace(cohort, notes=tuple(str(problem).strip() for problem in problems))

    @classmethod
    def inspect(
        cls,
        path: Path | str,
        outcome: Outcome = METASTASIS,
        name: str | None = None,
        uses: Collection[str] | None = None,
        **layout: Unpack[Layout],
    ) -> tuple[Self, list[Problem]]:
        """The cohort as far as it can be read, and its problems. Only columns in `uses` give errors."""
        table, needed = load(path, layout, tuple(uses or ())), uses is None or outcome.name in uses
        columns: dict[str, pd.Series] = {}
        faults: list[Problem] = []
        try:
            if outcome.task == "grade":
                columns, faults = take_levels(table, outcome, layout.get("columns"))
        except InputError as error:
            faults = [Problem(str(error), "")]
        rows, problems = cohort_rows(path, uses, layout, table)
        try:
            if outcome.task == "risk" and outcome != METASTASIS:
                headers = find_sources(list(table.columns), layout.get("columns"))[0]
                columns, faults = take_event(rows, outcome, {key: own.header for key, own in headers.items()})
        except InputError as error:
            faults = [Problem(str(error), "")]
        absent = {column: None for column in outcome.columns if column not in rows}
        rows = rows.assign(**absent | columns)
        return cls(rows, outcome, Path(path), name), problems + faults * needed

    def __len__(self) -> int:
        return len(self.rows)

    def __str__(self) -> str:
        return str(self.file or "The cohort")

    @property
    def files(self) -> list[Path]:
        """The slides, outlines and bags that the rows name."""
        named = self.rows[["path", "annotation_path", "features_path"]].to_numpy().ravel()
        return [path for path in named if isinstance(path, Path)]

    def where(self, kept: pd.Series) -> Self:
        return replace(self, rows=self.rows[kept])

    def of(self, patients: Collection[str]) -> Self:
        """The rows of these patients."""
        return self.where(self.rows.patient_id.isin(set(patients)))

    def without(self, slides: Collection[str]) -> Self:
        """The other rows. A tumour keeps a risk outcome that only a dropped row stated."""
        rest = self.rows[~self.rows.slide.isin(list(slides))].copy()
        for name in self.outcome.columns if self.outcome.task == "risk" else ():
            # Any other empty outcome stays empty, since it is what lets a row's outline say "no ROI here".
            stated = rest.tumour_id.isin(rest.tumour_id[rest[name].notna() & self.eligible[rest.index]])
            rest[name] = rest[name].where(stated, rest.tumour_id.map(self._stated[name]))
        return replace(self, rows=rest)

    def tumours_of(self, slides: pd.Series) -> pd.Series:
        """The `tumour_id` of each of these slides."""
        return slides.map(self.rows.set_index("slide").tumour_id).rename("tumour_id")

    def with_fingerprints(self, found: Mapping[str, str]) -> Self:
        """With the fingerprints of the slides' content, given by slide name."""
        return replace(self, rows=self.rows.assign(fingerprint=[found.get(name) for name in self.rows.slide]))

    @property
    def eligible(self) -> pd.Series:
        """Whether each slide may enter a tumour's risk score, and state its outcome."""
        return ~self.rows.get("eligible", pd.Series(True, self.rows.index)).isin([False])

    @cached_property
    def _stated(self) -> pd.DataFrame:
        return self.rows[self.eligible].groupby("tumour_id")[self.outcome.columns].first()

    @cached_property
    def outcomes(self) -> pd.DataFrame:
        """For risk: the outcome's columns by tumour id, for the eligible tumours whose outcome is known."""
        return self._stated.dropna().astype({self.outcome.name: int})

    @cached_property
    def codes(self) -> pd.Series:
        """Each slide's level of the outcome as a number, or `NO_LEVEL` if the slide does not count."""
        if self.outcome.task == "grade":
            return pd.Series(self.outcome.codes(self.rows[self.outcome.name]), self.rows.index)
        events = self.rows.tumour_id.map(self.outcomes[self.outcome.name])
        return events.where(self.eligible).fillna(NO_LEVEL).astype(int)

    @property
    def cases(self) -> Self:
        """The slides that count for the outcome."""
        return self.where(self.codes != NO_LEVEL)
