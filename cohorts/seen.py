"""Whom a model, an encoder or a search has seen, kept without any readable id.

A slide is known by the fingerprint of its content, anywhere. A patient id counts only within the same
cohort, because patient 12 of another hospital is someone else. Two tables are the same cohort if they
share a slide under one patient id, or have the same name. If either has no name, they are the same
cohort if they are the same file; and a patient also counts whose slide folder, centre and id all match.
"""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.problems import Problem, quoted

FORMAT = 1


@dataclass(frozen=True)
class SeenCohort:
    """What was seen of one cohort. `hashes` stand for its name, its file and its patients."""

    salt: str
    named: bool
    patients: int
    slides: frozenset[str]
    hashes: frozenset[str]

    def holds(self, *parts: str) -> bool:
        return _hash(self.salt, *parts) in self.hashes


@dataclass(frozen=True)
class Seen:
    """`Seen()` has seen nobody, and `a | b` has seen whom either has."""

    records: tuple[SeenCohort, ...] = ()

    @classmethod
    def of(cls, cohort: Cohort) -> "Seen":
        """Record these slides and their patients: pass only the rows that were learnt from."""
        if not len(cohort):
            return cls()
        rows, (name, file) = _rows(cohort), _origin(cohort)
        slides = frozenset(rows["fingerprint"]) - {""}
        # The salt differs between cohorts, yet a repeated run writes the same file.
        salt = _hash("salt", name, *sorted(slides))
        facts = {("name", name), ("file", file)} - {("name", ""), ("file", "")}
        for row in rows.itertuples():
            facts |= {("patient", row.patient), ("patient", row.within_centre), ("place", row.place)}
            facts |= {
                ("slide", f"{row.fingerprint}\0{row.patient}"),
                ("slide", f"{row.fingerprint}\0{row.within_centre}"),
            }
        hashes = frozenset(_hash(salt, *fact) for fact in facts)
        return cls((SeenCohort(salt, bool(name), rows["patient"].nunique(), slides, hashes),))

    def __or__(self, other: "Seen") -> "Seen":
        return Seen(tuple(dict.fromkeys(self.records + other.records)))

    def __bool__(self) -> bool:
        return bool(self.records)

    @property
    def slides(self) -> frozenset[str]:
        return frozenset().union(*(record.slides for record in self.records))

    def marks(self, cohort: Cohort) -> pd.Series:
        """True for every slide of a patient who has been seen, by any of their slides or by their id."""
        rows = _rows(cohort)
        known = rows["fingerprint"].isin(self.slides)
        for record in self.records:
            known |= _known_ids(record, rows, *_origin(cohort))
        return (known | rows["patient"].isin(set(rows.loc[known, "patient"]) - {""})).rename("seen")

    def refuse(self, cohort: Cohort, test: Iterable[str], what: str, remedy: str) -> None:
        """Raise InputError if one of the cohort's `test` patients has been seen by `what`."""
        if self and (patients := set(cohort.rows.patient_id[self.marks(cohort)]) & set(test)):
            raise already_seen(what, patients, remedy)

    def to_json(self) -> dict[str, Any]:
        records = [vars(r) | {"slides": sorted(r.slides), "hashes": sorted(r.hashes)} for r in self.records]
        return {"format": FORMAT, "cohorts": records}

    @classmethod
    def from_json(cls, content: Mapping[str, Any] | None) -> "Seen":
        """None, as in settings that no search has written, has seen nobody."""
        if content is None:
            return cls()
        try:
            if content["format"] != FORMAT:
                raise ValueError(f"format {content['format']}, not {FORMAT}")
            sets = ("slides", "hashes")
            return cls(
                tuple(SeenCohort(**r | {key: frozenset(r[key]) for key in sets}) for r in content["cohorts"])
            )
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"The record of whom was seen in training cannot be read ({error}). "
                "Restore the file, or use the version of cscc-tf that wrote it."
            ) from None


def already_seen(what: str, patients: set[str], remedy: str) -> InputError:
    return InputError(
        f"{what} has already seen {len(patients)} of the test patients ({quoted(sorted(patients))}), "
        f"so they cannot be test data. {remedy}"
    )


def _hash(*parts: str) -> str:
    return hashlib.blake2b("\0".join(parts).encode(errors="replace"), digest_size=10).hexdigest()


def _origin(cohort: Cohort) -> tuple[str, str]:
    """The cohort's name and its file, each "" if it has none."""
    return (cohort.name or "").strip().casefold(), str(cohort.file.resolve()) if cohort.file else ""


def _rows(cohort: Cohort) -> pd.DataFrame:
    """Each slide's fingerprint (or ""), and the ways of naming its patient."""

    def column(name: str) -> list[Any]:
        return [None if pd.isna(cell) else cell for cell in cohort.rows.get(name, [None] * len(cohort))]

    rows = []
    for patient, centre, path, bag in zip(
        *map(column, ("patient_id", "centre", "path", "features_path")), strict=True
    ):
        # The form that table.ids_per_centre gives, so that changing that setting hides nobody.
        prefix = f"{centre}:" if centre and patient else ""
        within_centre = prefix + (patient or "").removeprefix(prefix)
        folder = getattr(path or bag, "parent", None)
        rows.append(
            (patient or "", within_centre, f"{folder}\0{within_centre}" if folder and patient else "")
        )
    named = pd.DataFrame(rows, cohort.rows.index, ["patient", "within_centre", "place"])
    return named.assign(fingerprint=[found or "" for found in column("fingerprint")])


def _known_ids(record: SeenCohort, rows: pd.DataFrame, name: str, file: str) -> pd.Series:
    shared = rows[rows["fingerprint"].isin(record.slides)]
    both_named = record.named and bool(name)
    same_cohort = record.holds("name", name) if both_named else record.holds("file", file)
    same_cohort = same_cohort or any(
        record.holds("slide", row.fingerprint, patient)
        for row in shared.itertuples()
        for patient in (row.patient, row.within_centre)
    )

    def held(kind: str, column: str) -> pd.Series:
        return pd.Series([bool(text) and record.holds(kind, text) for text in rows[column]], rows.index, bool)

    if same_cohort:
        return held("patient", "patient") | held("patient", "within_centre")
    return held("place", "place") & (not both_named)


def duplicate_slides(slides: pd.DataFrame, contents: Iterable[str | None]) -> list[Problem]:
    """Files with the same content: an error under two patients or tumours, a warning under one."""
    rows = slides[["slide", "patient_id", "tumour_id"]].assign(content=[found or "" for found in contents])
    problems = []
    for _, copies in rows[rows["content"].ne("") & rows["content"].duplicated(keep=False)].groupby("content"):
        owners = "patient_id" if copies["patient_id"].nunique() > 1 else "tumour_id"
        cause = (
            f"{quoted(copies['slide'])} are the same slide, under {owners} {quoted(copies[owners].unique())}."
        )
        remedy = "Keep one row, with the right id."
        problems.append(Problem(cause, remedy, tuple(copies.index), warning=copies[owners].nunique() == 1))
    return problems
