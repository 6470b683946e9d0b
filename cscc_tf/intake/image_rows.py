"""For `init`: a row for each plain image, with its patient and outcome from a table or from its path."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

import pandas as pd

from cohorts.cells import type_column
from cohorts.clinical import load
from cohorts.drafting import Entry, draft_columns, headers_of
from cohorts.errors import InputError
from cohorts.headers import Source, header_key, matching_headers
from cohorts.problems import quoted
from cohorts.schema import COLUMNS
from cohorts.texts import is_unknown, value_key
from cohorts.values import parse_yes_no
from cscc_tf.core.settings import Settings
from cscc_tf.intake.finding import TABLE_SUFFIXES
from cscc_tf.intake.gathering import Gathered, NoColumnFits, join_slides, no_column_fits
from cscc_tf.intake.outcomes import MOST_LEVELS
from cscc_tf.intake.path_names import read_paths

LABEL_HEADERS = ("label", "class", "diagnosis", "category", "target")
FOLDER = "patient folder"


def table_beside(
    folder: Path, files: Sequence[PurePath], skip: Sequence[Path], layout: Mapping[str, Any]
) -> tuple[Path | None, list[str]]:
    """The table in a folder of images that names the most of them, and a note for each other table.

    Of two that name as many, it is the one with more known columns.
    """
    scores, notes, named, skipped = {}, {}, read_paths(files), {path.resolve() for path in skip}
    for path in sorted(folder.iterdir()):
        if path.suffix.lower() not in TABLE_SUFFIXES or path.name[0] in ".~" or path.resolve() in skipped:
            continue
        notes[path] = f"{path.name} is not used. If it is your table, name it with --table."
        try:
            table = load(path, layout)
        except InputError as error:
            notes[path] += f" {error}"
            continue
        headers = headers_of(draft_columns(table, layout["columns"]))
        with suppress(NoColumnFits):
            scores[path] = len(gather_images(table, headers, folder, files, named).files), len(headers)
    best = [path for path, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        raise InputError(f"{quoted(best)} all fit the images. Name one with --table.")
    return next(iter(best), None), [note for path, note in notes.items() if path not in best]


def gather_images(
    table: pd.DataFrame | None,
    headers: Mapping[str, str],
    folder: Path,
    files: Sequence[PurePath],
    named: pd.DataFrame,
) -> Gathered:
    """A row for each image. `named` is what `read_paths` made of the files.

    A table may name images by their folder, by their slide or one by one: whichever fits most rows.
    """
    if table is None:
        rows = pd.DataFrame(index=range(len(files)))
        return Gathered(rows, [folder / file for file in files], [f"Found {len(files):,} images."])
    attempts = []
    for groups in _groupings(files, named, by_file="slide" in headers):
        with suppress(NoColumnFits):
            joined = join_slides(table, headers, folder, list(groups))
            members = (groups[PurePath(name.relative_to(folder))] for name in filter(None, joined.files))
            places = {file: place for place, own in enumerate(members) for file in own}
            grouped = {file for own in groups.values() for file in own}
            joined.leave(
                "slide", {file: "No row has its folder or slide." for file in files if file not in grouped}
            )
            attempts.append(
                (joined, pd.Series(joined.rows.index[list(places.values())], list(places), name="row"))
            )
    if not attempts:
        raise no_column_fits(table, folder, files)
    joined, row_of = max(attempts, key=lambda attempt: attempt[1].nunique())
    for _, other in attempts if "slide" not in headers else ():
        if len(disputed := (row_of - other).dropna().loc[lambda difference: difference != 0]):
            file = disputed.index[0]
            raise InputError(
                f"By its folder and its name, {file} fits both row {row_of[file]} and row {other[file]} of "
                f"{table.attrs['source']}. Add a column slide that names each row's folder or file."
            )
    rows = joined.rows[~joined.rows.index.duplicated()].loc[row_of.to_numpy()]
    gathered = Gathered(rows, [folder / file for file in row_of.index])
    gathered.unmatched = [(kind, name.removesuffix(".*"), why) for kind, name, why in joined.unmatched]
    gathered.notes.append(
        f"Matched {len(rows):,} of {len(files):,} images to {rows.index.nunique():,} of {len(table):,} rows "
        f"of {Path(table.attrs['source']).name}."
    )
    return gathered


def _groupings(
    files: Sequence[PurePath], named: pd.DataFrame, by_file: bool
) -> Iterator[dict[PurePath, list[PurePath]]]:
    """The images under each kind of name that can stand for them.

    Unless the table names files, one that is called only by its position, or as another is, is nobody's id.
    """
    by_folder = [PurePath(f"{folder}.*") if folder else None for folder in named.folder]
    by_slide = [PurePath(f, f"{s}.*") if s else None for f, s in zip(named.folder, named.slide, strict=True)]
    numbered = named.placed.any() or (
        (named.folder != "").any() and len({f.name for f in files}) < len(files)
    )
    ways: list[Sequence[PurePath | None]] = [by_folder, by_slide, *[files] * (by_file or not numbered)]
    for names in ways:
        groups: dict[PurePath, list[PurePath]] = {}
        for name, file in zip(names, files, strict=True):
            if name:
                groups.setdefault(name, []).append(file)
        if groups:
            yield groups


def guess_patient(gathered: Gathered, named: pd.DataFrame) -> None:
    """Unless the patient is known, take a column `group` for it, or else the images' folders."""
    rows = gathered.rows
    if any(entry.name == "patient_id" for entry in gathered.entries):
        return
    if (groups := matching_headers(list(rows.columns), "group")) and rows[groups[0]].nunique() > 2:
        gathered.entries.append(Entry("patient_id", Source(groups[0]), f"Is {groups[0]!r} the patient_id?"))
    elif (named.patient != "").any():
        rows[FOLDER] = named.patient.to_numpy()
        question = f"Does each folder, such as {quoted(named.patient.unique(), 3)}, hold all of one patient?"
        gathered.entries.append(Entry("patient_id", Source(FOLDER), question))
    else:
        rows["patient_id"] = ""
        gathered.notes.append(
            "Nothing says whose each image is. If the paths do, give --patient with a regular expression, "
            r"such as '(\d+)-' for the digits before a hyphen."
        )


def guess_outcome(gathered: Gathered, named: pd.DataFrame, settings: Settings) -> str | None:
    """The header of the column to predict. If none is named or known, it is the images' label."""
    rows, headers = gathered.rows, headers_of([entry for entry in gathered.entries if not entry.untranslated])
    if stated := settings.outcome or ("grade" if settings.levels or settings.classes else None):
        if found := headers.get(stated) or next(iter(matching_headers(list(rows.columns), stated)), None):
            return found
    elif known := headers.get("metastasis") or headers.get("grade"):
        return known
    own = {header_key(header): header for header in rows.columns}
    header = next((own[name] for name in LABEL_HEADERS if name in own), None)
    if header is None and named.label.nunique() > 1:
        rows[header := stated or "label"] = named.label.to_numpy()
    if header is None or (stated and header != stated):
        return None
    values = sorted(
        {value_key(text): text for text in rows[header].unique() if not is_unknown(text)}.values()
    )
    if 1 < len(values) <= MOST_LEVELS and not (settings.levels or settings.classes):
        gathered.settings |= _outcome_settings(header, values)
        gathered.entries = [e for e in gathered.entries if not (e.name == "grade" and e.untranslated)]
        gathered.notes.append(f"The outcome is {header!r}: {quoted(values)}. For another, use --outcome.")
    return header


def _outcome_settings(header: str, values: list[str]) -> dict[str, Any]:
    """Yes or no is a risk, grades of differentiation have an order, and anything else is a set of classes."""
    cells = pd.Series(values, dtype=object, name=header)
    with suppress(InputError):
        parse_yes_no(cells)
        return {"outcome": header}
    grades, faults = type_column(cells, COLUMNS["grade"], Source(header))
    if faults or not grades.is_unique:
        return {"outcome": header, "classes": values}
    order = list(COLUMNS["grade"].choices)
    return {"outcome": header, "levels": cells[grades.map(order.index).argsort()].tolist()}
