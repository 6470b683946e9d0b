"""The answers of a reader study, as `cscc view` writes them to readers.csv."""

from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd

from cohorts.errors import InputError
from cohorts.problems import quoted, some

READINGS = BLIND, AIDED = "blind", "aided"
RATINGS = 4
REQUIRED = ("reader", "case", "reading", "answer", "levels")
OPTIONAL = ("patient_id", "rating", "model", "reference", "ordered", "seconds")


@dataclass(frozen=True, eq=False)
class Readings:
    """`rows` has a row for each reader, case and reading.

    Its `answer`, `model` and `reference` are positions in `levels`, and `rating` runs from 0. Each is NaN if
    there is none. `patient` numbers the patients from 0.
    """

    rows: pd.DataFrame
    levels: tuple[str, ...]
    ordered: bool


def holds_readings(columns: Collection[str]) -> bool:
    return {"reader", "reading", "answer"} <= set(map(str.casefold, columns))


def parse_readings(table: pd.DataFrame, source: str) -> Readings:
    """Check a table of answers, whose index gives the row numbers, and type it."""
    table = table.rename(columns=lambda name: str(name).casefold())
    if missing := [name for name in REQUIRED if name not in table]:
        raise InputError(f"{source} lacks {quoted(missing)}. Give the readers.csv that `cscc view` wrote.")
    cells = table.reindex(columns=[*REQUIRED, *OPTIONAL]).astype("string").fillna("").astype(object)

    def refuse(faulty: pd.Series, cause: str) -> None:
        if faulty.any():
            raise InputError(f"{source}, row {some(cells.index[faulty])}: {cause}")

    refuse((cells[["reader", "case"]] == "").any(axis=1), "the reader or the case is empty. Fill it in.")
    refuse(~cells.reading.isin(READINGS), f"`reading` must be {BLIND} or {AIDED}.")
    refuse(cells.duplicated(["reader", "case", "reading"]), "this reader has answered that before. Keep one.")
    for name in ("levels", "ordered"):
        refuse(
            cells[name] != cells[name].iloc[0], f"`{name}` differs from the first row's. Compare one study."
        )
    levels, rows = tuple(cells.levels.iloc[0].split("|")), cells[["reader", "case", "reading"]].copy()
    for name in ("answer", "model", "reference"):
        rows[name] = cells[name].map({level: code for code, level in enumerate(levels)}).astype(float)
        refuse(
            rows[name].isna() & (cells[name] != ""), f"`{name}` must be empty, or one of {quoted(levels)}."
        )
    for name in ("model", "reference", "patient_id"):
        differs = cells[name] != cells.groupby("case")[name].transform("first")
        refuse(differs, f"`{name}` differs from that of the same case above. Compare one study.")
    rating, seconds = (
        pd.to_numeric(cells[name].str.replace(",", "."), errors="coerce") for name in ("rating", "seconds")
    )
    refuse(~rating.isin(range(1, RATINGS + 1)) & (cells.rating != ""), f"`rating` must be 1 to {RATINGS}.")
    refuse(~seconds.between(0, 1e9) & (cells.seconds != ""), "`seconds` must be a time, or empty.")
    patients = ("patient " + cells.patient_id).where(cells.patient_id != "", cells.case)
    rows = rows.assign(rating=rating - 1, seconds=seconds, patient=pd.factorize(patients, sort=True)[0])
    rows = rows.sort_values(["reader", "case", "reading"], ignore_index=True)
    return Readings(rows, levels, cells.ordered.iloc[0] != "no")
