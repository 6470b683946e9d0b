"""The cohort table: one row per slide, and one row per tumour made from it."""

import difflib
import os
import unicodedata
from collections.abc import Callable, Collection, Iterator
from functools import cache
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from cohorts.cells import type_column
from cohorts.clinical import Layout, inspect_clinical, load
from cohorts.headers import Source, guess_columns
from cohorts.outcome import GRADE
from cohorts.problems import Problem, quoted, refuse, setting
from cohorts.schema import COLUMNS, GRADES, OUTCOME_COLUMNS, SLIDE_COLUMNS, TUMOUR_COLUMNS
from cohorts.staging import contradictions
from cohorts.texts import as_text
from cohorts.uses import columns_in_use

MOST_SLIDES = 200_000
MOST_CONFLICTS = 50
ALWAYS = (*(column.name for column in (*SLIDE_COLUMNS, *OUTCOME_COLUMNS)), "thickness_mm")
PATHS = {"slide": "path", "annotation": "annotation_path", "features": "features_path"}
NO_FILE = ("", "NA", "N/A", "n/a", "#N/A")
# What describes a file rather than a tumour. Callers add `fingerprint`.
FILE_COLUMNS = (*PATHS, *PATHS.values(), "mpp", "annotation_complete", "fingerprint")


def read_cohort(path: Path | str, **layout: Unpack[Layout]) -> pd.DataFrame:
    """One row per slide, indexed by row number, with every column of `ALWAYS` and of `PATHS`.

    `slide` is as typed and unique; `path`, `annotation_path` and `features_path` are absolute, or
    None. Whether those files exist is not checked here: one bad slide must not stop the others.
    """
    cohort, problems = cohort_rows(path, None, layout)
    refuse(path, problems)
    return cohort


def inspect_cohort(
    path: Path | str, uses: Collection[str] | None = None, **layout: Unpack[Layout]
) -> tuple[pd.DataFrame, list[Problem]]:
    """The cohort as far as it can be read, and all its problems and warnings.

    Only a file that is no table raises InputError. Rows that name no file are left out.
    If `uses` names the columns and staging systems of an analysis, a fault in any other is only a warning.
    """
    cohort, problems = cohort_rows(path, uses, layout)
    return cohort, [*problems, *doubts(cohort)]


def cohort_rows(
    path: Path | str, uses: Collection[str] | None, layout: Layout, table: pd.DataFrame | None = None
) -> tuple[pd.DataFrame, list[Problem]]:
    """As `inspect_cohort`, with only those warnings that say how the table was read.

    `table` is the file's cells, if they have been loaded already.
    """
    table = load(path, layout, tuple(uses or ())) if table is None else table
    if len(table) > MOST_SLIDES:
        refuse(path, [Problem(f"A cohort has at most {MOST_SLIDES:,} slides.", "Divide the table.")])
    cohort, problems = inspect_clinical(table, layout, uses=uses)
    problems += [Problem(note, "", warning=True) for note in table.attrs.get("warnings", ())]
    in_use = columns_in_use(cohort, {name: Source(name) for name in COLUMNS if name in cohort}, (), uses)
    given = list(cohort.columns)
    cohort.attrs = {}  # pandas copies them at every step
    for name in ALWAYS:
        if name not in cohort:
            cohort[name] = type_column(pd.Series("", cohort.index), COLUMNS[name], Source(name))[0]
    _add_paths(cohort, Path(path).absolute().parent)
    cohort["tumour_id"] = cohort["tumour_id"].where(cohort["tumour_id"].notna(), cohort["patient_id"])
    problems += [*_gaps(cohort, given), *_repeats(cohort), *_conflicts(cohort, in_use)]
    problems += contradictions(cohort)
    cohort["centre"] = cohort["centre"].where(
        cohort["centre"].notna(), _first(cohort, "patient_id", "centre")
    )
    others = [name for name in cohort.columns if name not in ALWAYS]
    return cohort.loc[cohort["slide"].notna(), [*ALWAYS, *others]], problems


def tumour_table(cohort: pd.DataFrame) -> pd.DataFrame:
    """One row per tumour, in order of first appearance, with `n_slides` and the clinical columns.

    A value given on one of a tumour's slides holds for the tumour, and `grade` is the worst slide's.
    """
    clinical = cohort.drop(columns=[name for name in FILE_COLUMNS if name in cohort])
    tumours = merge_rows(clinical, "tumour_id")
    if "grade" in cohort:
        worst = (
            pd.Series(GRADE.codes(cohort["grade"]), cohort.index)
            .groupby(cohort["tumour_id"], sort=False)
            .max()
        )
        tumours["grade"] = worst.map(dict(enumerate(GRADES))).astype(object).where(worst >= 0, None)
    tumours["n_slides"] = cohort["tumour_id"].value_counts()
    return tumours.reset_index()


def merge_rows(rows: pd.DataFrame, by: str | np.ndarray) -> pd.DataFrame:
    """One row per key. A column whose rows differ is unknown, and `eligible` is no only if all say no."""
    groups = rows.groupby(by, sort=False)
    merged = groups.first().where(groups.nunique() < 2, None)
    if "eligible" in rows and rows["eligible"].dtype == "boolean":
        merged["eligible"] = groups["eligible"].any(skipna=False)
    return merged


def covariates(cohort: pd.DataFrame) -> list[str]:
    """The columns that are the user's own."""
    return [name for name in cohort.columns if name not in COLUMNS and name not in FILE_COLUMNS]


def _first(cohort: pd.DataFrame, by: str, column: str) -> pd.Series:
    known = cohort[[by, column]].dropna().drop_duplicates(by)
    found = dict(zip(known[by], known[column], strict=True))
    return pd.Series([found.get(key) for key in cohort[by]], cohort.index, object)


def path_finder(folder: Path) -> Callable[[str | None], Path | None]:
    """Turns a cell of a table in `folder` into an absolute path."""
    real_folder = cache(lambda parent: (folder / os.path.expanduser(parent)).resolve())  # noqa: PTH111

    def locate(text: str | None) -> Path | None:
        if text is None or text in NO_FILE:
            return None
        # The file's own name is kept even if it is a link: readers tell some formats by their suffix.
        parent, name = os.path.split(text.replace("\\", "/"))
        path = real_folder(parent) / name
        if text.isascii() or os.path.exists(path):  # noqa: PTH110
            return path
        # A Mac stores accents in file names as separate characters.
        decomposed = real_folder(unicodedata.normalize("NFD", parent)) / unicodedata.normalize("NFD", name)
        return decomposed if os.path.exists(decomposed) else path  # noqa: PTH110

    return locate


def _add_paths(cohort: pd.DataFrame, folder: Path) -> None:
    locate = path_finder(folder)
    for column, resolved in PATHS.items():
        cohort[column] = cohort[column].mask(cohort[column].isin(NO_FILE), None)
        if resolved in cohort:
            cohort.rename(columns={resolved: f"{resolved} (as typed)"}, inplace=True)
        cohort[resolved] = pd.Series(list(map(locate, cohort[column])), cohort.index, object)
    cohort["slide"] = cohort["slide"].where(cohort["slide"].notna(), cohort["features"])


def _gaps(cohort: pd.DataFrame, given: list[str]) -> Iterator[Problem]:
    for name in ("slide", "patient_id"):
        if name not in given and not (name == "slide" and "features" in given):
            free = [header for header in given if header not in COLUMNS]
            near = guess_columns(free).get(name) or next(
                iter(difflib.get_close_matches(name, free)), "HEADER"
            )
            yield Problem(
                f"There is no {name} column among {quoted(given, 20)}.",
                f"Add one, or name yours with {setting(f'columns.{name}', near)} or in the --config file.",
            )
        elif rows := tuple(cohort.index[cohort[name].isna()]):
            yield Problem("The cell is empty.", "Fill it in, or delete the row.", rows, name)


def _repeats(cohort: pd.DataFrame) -> Iterator[Problem]:
    reported: set[tuple[int, ...]] = set()
    for column in ("slide", "path", "features_path"):
        names = cohort[column].dropna().map(str)
        repeated = names[names.duplicated(keep=False)]
        for name, rows in list(repeated.groupby(repeated, sort=False).groups.items())[:MOST_CONFLICTS]:
            if tuple(rows) not in reported:
                reported.add(tuple(rows))
                yield Problem(
                    f"{name!r} is listed {len(rows)} times.", "Keep one row per slide.", tuple(rows)
                )


def disagreements(frame: pd.DataFrame, by: str, column: str) -> Iterator[tuple[str, pd.Series]]:
    """Each id of `by` whose rows hold different values in `column`, with those cells."""
    known = frame[[by, column]].dropna()
    owners = known.drop_duplicates()[by]
    for owner in owners[owners.duplicated()].unique()[:MOST_CONFLICTS]:
        yield owner, as_text(known.loc[known[by] == owner, column])


def _conflicts(cohort: pd.DataFrame, in_use: Collection[str]) -> Iterator[Problem]:
    split = set()
    for patient, cells in disagreements(cohort, "patient_id", "centre"):
        split.add(patient)
        yield Problem(
            f"Patient {patient!r} is in the centres {quoted(cells.unique())}.",
            "If each centre numbers its own patients, use --set table.ids_per_centre=true. "
            "If this is one person, give one centre.",
            tuple(cells.index),
        )
    for tumour, cells in disagreements(cohort, "tumour_id", "patient_id"):
        split.add(tumour)
        yield Problem(
            f"Tumour {tumour!r} belongs to the patients {quoted(cells.unique())}.",
            "Give each tumour its own id. If tumours are numbered within each patient or centre, use "
            "--set table.tumour_ids_per_patient=true or --set table.ids_per_centre=true.",
            tuple(cells.index),
        )
    sound = cohort[cohort["tumour_id"].duplicated(keep=False) & ~cohort["tumour_id"].isin(split)]
    for column in filter(cohort.__contains__, TUMOUR_COLUMNS):
        for tumour, cells in disagreements(sound, "tumour_id", column):
            yield Problem(
                f"The slides of tumour {tumour!r} disagree: {quoted(cells.unique())}.",
                "Correct the cells or, if these are different tumours, give each its own tumour_id.",
                tuple(cells.index),
                column,
                warning=column not in in_use,
            )


def doubts(cohort: pd.DataFrame) -> Iterator[Problem]:
    timed = cohort["months_to_metastasis"] > 0
    if rows := tuple(cohort.index[timed & cohort["metastasis"].isin([0])]):
        cause = "There is a time to metastasis, but metastasis is no."
        remedy = "Correct the outcome, or move the time to followup_months."
        yield Problem(cause, remedy, rows, "months_to_metastasis", warning=True)
    ids = cohort[["patient_id"]].dropna()
    ids["alike"] = ids["patient_id"].str.casefold().str.replace(r"\s+|(?<!\d)0+(?=\d)|\.0$", "", regex=True)
    for _, cells in disagreements(ids, "alike", "patient_id"):
        cause = f"{quoted(cells.unique())} count as different patients."
        remedy = "If they are one person, write the id in one way."
        yield Problem(cause, remedy, tuple(cells.index), "patient_id", warning=True)
    several = cohort[cohort["tumour_id"].duplicated(keep=False)]
    for column in covariates(cohort):
        if found := next(disagreements(several, "tumour_id", column), None):
            cause = f"The slides of tumour {found[0]!r} differ, so its value counts as unknown."
            remedy = "This matters only if you analyse the column."
            yield Problem(cause, remedy, tuple(found[1].index), column, warning=True)
