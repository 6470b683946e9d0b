"""Reading a saved split: which patient has which role in which fold."""

import unicodedata
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from cohorts.clinical import qualified
from cohorts.cohort import disagreements
from cohorts.errors import InputError
from cohorts.headers import find_column, header_key, known_column
from cohorts.problems import Problem, quoted, refuse
from cohorts.tables import read_table
from cohorts.values import UNKNOWN, read_choices, value_key

ROLES = {"train": "training", "validation": "val, valid, tuning", "test": "testing, holdout, held out"}


def split_rows(path: Path, cohort: pd.DataFrame) -> pd.DataFrame:
    """The file's `fold`, `patient_id` and `role`, checked against the cohort's rows."""
    table = read_table(path, expect=("fold", "role", "split", "set"))
    aliases = {"fold": "fold", "role": "role", "split": "role", "set": "role"}
    names = {header: aliases.get(header_key(header)) or known_column(header) for header in table.columns}
    if twice := [name for name in ("fold", "role") if list(names.values()).count(name) > 1]:
        raise InputError(f"{path} has several columns that could be the {twice[0]}. Keep one.")
    found = {name: table[header] for header, name in names.items() if name in ("fold", "role", "centre")}
    rows = pd.DataFrame(found | {"patient_id": table[_patient_header(table, names)]})
    if "role" not in rows and "fold" not in rows:
        raise InputError(f"{path} needs a column role (train, validation, test), a column fold, or both.")
    if "centre" in rows and not rows["patient_id"].isin(cohort["patient_id"]).any():
        rows["patient_id"] = qualified(rows["patient_id"], rows["centre"])
    by_fold_alone = "role" not in rows
    rows = rows.assign(role=rows.get("role", "test"), fold=rows.get("fold", "holdout"))
    rows["fold"] = rows["fold"].map(_one_spelling(rows["fold"]))
    roles, problems = read_choices(rows["role"], ROLES, "Correct it, or delete the row.")
    refuse(path, [*_gaps(rows, cohort), *problems, *_leaks(rows.assign(role=roles))])
    rows["role"] = roles
    if by_fold_alone:
        others = (
            rows[~rows["patient_id"].isin(tested)].assign(fold=name, role="train")
            for name, tested in rows.groupby("fold", sort=False)["patient_id"]
        )
        rows = pd.concat([rows, *others])
    return rows


def _patient_header(table: pd.DataFrame, names: dict[str, str | None]) -> str:
    found = [header for header, name in names.items() if name == "patient_id"]
    return found[0] if len(found) == 1 else find_column(table, "patient_id")


def _one_spelling(names: pd.Series) -> dict[str, str]:
    """Folds `1` and `1.0` are one fold, under the first spelling."""
    first: dict[str, str] = {}
    keys = {
        name: unicodedata.normalize("NFKC", name).casefold().removesuffix(".0") for name in names.unique()
    }
    return {name: first.setdefault(key, name) for name, key in keys.items()}


def _gaps(rows: pd.DataFrame, cohort: pd.DataFrame) -> Iterable[Problem]:
    centres = set(cohort.get("centre", []))
    for name in ("fold", "role"):
        # R writes NA for a patient who is in no fold, but NA may also be a centre.
        unknown = {text for text in rows[name].unique() if value_key(text) in UNKNOWN}
        if found := tuple(rows.index[rows[name].isin(unknown - (centres if name == "fold" else set()))]):
            yield Problem(f"The {name} is unknown.", "Fill it in, or delete the row.", found)
    if len(strangers := rows.loc[~rows["patient_id"].isin(cohort["patient_id"]), "patient_id"]):
        remedy = (
            f"Write ids as the cohort has them, such as {cohort['patient_id'].min()!r}, or delete the rows."
        )
        yield Problem(
            f"The cohort has no patient {quoted(strangers.unique())}.", remedy, tuple(strangers.index)
        )


def _leaks(rows: pd.DataFrame) -> Iterable[Problem]:
    for name, group in rows.groupby("fold", sort=False):
        for patient, cells in disagreements(group, "patient_id", "role"):
            cause = f"Patient {patient!r} has the roles {quoted(cells.unique())} in fold {name!r}."
            yield Problem(cause, "A patient has one role in a fold.", tuple(cells.index))
