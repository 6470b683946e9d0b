"""From a researcher's folders and table to the rows of a cohort table."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path, PurePath

import pandas as pd

from cohorts.cohort import NO_FILE, path_finder
from cohorts.drafting import Entry
from cohorts.errors import InputError
from cohorts.matching import Matches, match_outlines, match_rows
from cohorts.problems import quoted, some
from cohorts.schema import COLUMNS
from cohorts.tables import NUMERIC
from cscc_tf.slides.source import CHECK_DRIVE, printable

MOST_FILES = 1_000_000
# These are listed too, so that `cscc check` names their format and says how to convert them.
UNREADABLE_SLIDES = frozenset({".isyntax", ".i2syntax", ".vsi", ".kfb", ".sdpc"})
BAG = ".h5"


@dataclass
class Gathered:
    """A cohort table in the making. `rows` keeps the row numbers of the user's table, which may repeat."""

    rows: pd.DataFrame
    files: list[Path | None] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unmatched: list[tuple[str, str, str]] = field(default_factory=list)

    def leave(self, kind: str, reasons: Mapping) -> None:
        self.unmatched += [(kind, str(item), reason) for item, reason in reasons.items()]


def gather(
    out: Path, typed: pd.DataFrame | None, entries: list[Entry], slides: Path | None, outlines: Path | None
) -> Gathered:
    """The new table: its path columns first, then the user's own columns."""
    used = [] if typed is None else entries
    headers = {entry.name: entry.source.header for entry in used if entry.source and entry.active}
    home = out if typed is None else Path(typed.attrs["source"]).parent
    found, left = _for_a_table(find_slides(slides)) if slides else ([], {})
    if typed is None:
        gathered = from_slides(slides or out, found)
    elif slides:
        gathered = join_slides(typed, headers, slides, found)
    else:
        gathered = from_table(typed, headers, home)
    gathered.leave("slide", left)
    rows, paths = gathered.rows, {"slide": gathered.files}
    cells = {name: rows[headers[name]] for name in ("annotation", "features") if headers.get(name) in rows}
    if outlines:
        every_slide = [slides / file for file in found] if slides else list(filter(None, gathered.files))
        paths["annotation"] = join_outlines(gathered, outlines, every_slide, cells.get("annotation"))
    if "annotation" in cells:
        paths.setdefault("annotation", typed_outlines(cells["annotation"], home))
        leave_lost_outlines(gathered, cells["annotation"], paths["annotation"])
    if found and found[0].suffix.lower() == BAG:
        paths["features"] = paths.pop("slide")
    elif "features" in cells:
        paths["features"] = typed_paths(cells["features"], home)
    rows = rows.drop(columns=[column.name for column in cells.values()]).reset_index(drop=True)
    rows = rows.rename(columns={name: f"{name} (as typed)" for name in paths})
    texts = {name: written(column, out) for name, column in paths.items()}
    gathered.rows = pd.concat([pd.DataFrame(texts), rows], axis=1)
    return gathered


@dataclass(frozen=True)
class Listing:
    """What a search of a folder found, relative to it."""

    files: list[PurePath]
    unreadable: dict[PurePath, str]
    """The subfolders that could not be searched, and why."""


def find_files(folder: Path, suffixes: Collection[str]) -> Listing:
    """Visible files in a folder and below it. Links are followed, each folder once."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Check the path.")
    found: list[PurePath] = []
    errors: list[OSError] = []
    visited, count = set(), 0
    for parent, folders, names in os.walk(folder, onerror=errors.append, followlinks=True):
        if (real := Path(parent).resolve()) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if (count := count + len(names)) > MOST_FILES:
            raise InputError(f"{folder} holds more than {MOST_FILES:,} files. Name a smaller folder.")
        for path in (Path(parent, name) for name in names if name[0] != "."):
            if path.suffix.lower() in suffixes:
                found.append(path.relative_to(folder))
            elif not path.suffix:  # A link to a folder whose drive is gone is listed as a file.
                try:
                    path.stat()
                except OSError as error:
                    errors.append(error)
    unreadable = {
        PurePath(error.filename).relative_to(
            folder
        ): f"It cannot be searched ({error.strerror}). {CHECK_DRIVE}"
        for error in errors
    }
    return Listing(sorted(found), unreadable)


def find_slides(folder: Path) -> Listing:
    """One file for each slide; or the ready-made bags, in a folder that has no slides."""
    from cscc_tf.slides.formats import SLIDE_SUFFIXES

    found = find_files(folder, SLIDE_SUFFIXES | UNREADABLE_SLIDES | {BAG})
    slides = [file for file in found.files if file.suffix.lower() != BAG] or found.files
    if not slides:
        why = [f"{printable(folder / name)}: {reason}" for name, reason in found.unreadable.items()]
        remedy = why[0] if why else "Check the path."
        raise InputError(f"{folder} holds no slides ({some(sorted(SLIDE_SUFFIXES), 20)}). {remedy}")
    return replace(found, files=sorted({_scan(folder / file): file for file in reversed(slides)}.values()))


def _for_a_table(found: Listing) -> tuple[list[PurePath], dict[str, str]]:
    """The files that a table can name, and why each of the other files and folders is left out."""
    odd = {file: "Its name is not UTF-8. Rename it." for file in found.files if printable(file) != str(file)}
    left = {printable(name): reason for name, reason in (found.unreadable | odd).items()}
    return [file for file in found.files if file not in odd], left


def _scan(path: Path) -> object:
    """What the files of one scan share: DICOM keeps each level in its own file, and any of them opens all."""
    import openslide

    if path.suffix.lower() != ".dcm":
        return path
    try:
        with openslide.OpenSlide(path) as slide:
            return path.parent, slide.properties.get("dicom.SeriesInstanceUID", path)
    except openslide.OpenSlideError:
        return path


def from_slides(folder: Path, slides: list[PurePath]) -> Gathered:
    """A row for each file. Patients are never guessed, as one could end on both sides of a split."""
    blank = pd.DataFrame("", range(len(slides)), ["patient_id", "tumour_id", "centre", "metastasis", "grade"])
    return Gathered(blank, [folder / slide for slide in slides], [f"Found {len(slides)} slides."])


def join_slides(
    table: pd.DataFrame, headers: Mapping[str, str], folder: Path, slides: list[PurePath]
) -> Gathered:
    """The rows that have a file, once for each file. `headers` are the table's known columns."""
    tried = dict(_attempts(table, headers, slides))
    key = max(tried, key=lambda header: len(tried[header].files), default=None)
    if "slide" in headers and tried[headers["slide"]].files:
        key = headers["slide"]
    if key is None or not tried[key].files:
        raise InputError(
            f"No column of {table.attrs['source']} names a file in {folder}, such as {quoted(slides, 3)}. "
            "Add a slide column with the file names, or name it with --set columns.slide=HEADER."
        )
    matches = tried[key]
    pairs = [(row, file) for row in table.index for file in matches.files.get(row, [])]
    own = {headers.get("slide"), None if key in headers.values() else key} - {None}
    rows = table.loc[[row for row, _ in pairs]].drop(columns=list(own))
    gathered = Gathered(rows, [folder / file for _, file in pairs])
    gathered.notes.append(
        f"Matched {len(pairs)} of {len(slides)} slides "
        f"to {len(matches.files)} of {len(table)} rows by {key!r}."
    )
    if matches.loose:
        row, file = next(pair for pair in pairs if pair[1] in matches.loose)
        gathered.notes.append(
            f"{len(matches.loose)} matched by the start of their name or by their folder, such as {file} "
            f"to {table.at[row, key]!r}: look these over in cohort.csv."
        )
    missing = table.loc[~table.index.isin(list(matches.files)), key]
    gathered.leave("row", {row: f"No single slide file fits {name!r}." for row, name in missing.items()})
    gathered.leave("slide", matches.left)
    return gathered


def _attempts(
    table: pd.DataFrame, headers: Mapping[str, str], slides: list[PurePath]
) -> Iterator[tuple[str, Matches]]:
    centres = table[headers["centre"]] if "centre" in headers else None
    for name in ("slide", "tumour_id", "patient_id"):
        if name in headers:
            yield (
                headers[name],
                match_rows(table[headers[name]], slides, several=name != "slide", centres=centres),
            )
    for header in table.columns:
        # Ages and row numbers would fit files called 1.svs, 2.svs, ... by accident.
        cells = table.loc[table[header] != "", header]
        if header not in headers.values() and cells.is_unique and not cells.str.fullmatch(NUMERIC).all():
            yield header, match_rows(cells, slides, several=False, centres=centres)


def from_table(table: pd.DataFrame, headers: Mapping[str, str], home: Path) -> Gathered:
    """The table's own rows, whose paths are relative to `home`."""
    if "slide" not in headers:
        return Gathered(table, [None] * len(table), ["The table names no slides. Add them with --slides."])
    files = typed_paths(table[headers["slide"]], home)
    gathered = Gathered(table.drop(columns=headers["slide"]), files)
    if absent := [file for file in files if file and not file.exists()]:
        gathered.notes.append(
            f"{len(absent)} slides are not found, such as {absent[0]}. Try --slides FOLDER."
        )
    return gathered


def typed_paths(cells: pd.Series, home: Path) -> list[Path | None]:
    return list(map(path_finder(home), cells))


def typed_outlines(cells: pd.Series, home: Path) -> list[Path | None]:
    """A row that has become several slides does not say which of them its outline was drawn on."""
    return typed_paths(cells.mask(cells.index.duplicated(keep=False), ""), home)


def leave_lost_outlines(gathered: Gathered, cells: pd.Series, outlines: list[Path | None]) -> None:
    """List each outline that the table names for a row which has ended up with none."""
    outlined = {row for row, outline in zip(cells.index, outlines, strict=True) if outline}
    lost = cells[~cells.isin(NO_FILE) & ~cells.index.isin(outlined)]
    reason = "Row {} names it, but it fits no single file and slide. Enter it in cohort.csv."
    gathered.leave("outline", {name: reason.format(row) for row, name in lost.items()})


def join_outlines(
    gathered: Gathered, folder: Path, slides: list[Path], typed: pd.Series | None
) -> list[Path | None]:
    """Each row's outline file: the one that its `typed` cell names, else the one named after its slide."""
    from cscc_tf.slides.outlines.reading import READERS

    outlines, left = _for_a_table(find_files(folder, READERS))
    gathered.leave("outline", left)
    by_slide = match_outlines(slides, outlines)
    cells = pd.Series("" if typed is None else typed.to_numpy(), range(len(gathered.files)))
    by_cell = match_rows(cells, outlines, several=False).files
    found = [by_cell.get(n) or by_slide.files.get(file) for n, file in enumerate(gathered.files)]
    used = {files[0] for files in found if files}
    unused = (outline for outline in outlines if outline not in used)
    gathered.leave("outline", {name: by_slide.left.get(name, "No row uses it.") for name in unused})
    gathered.notes.append(f"Matched {len(used)} of {len(outlines)} outline files.")
    return [folder / files[0] if files else None for files in found]


def written(paths: Iterable[Path | None], table_folder: Path) -> list[str]:
    """Relative, so that a project can be moved whole, unless only the root is in common."""
    home = table_folder.resolve()

    @cache
    def from_home(folder: Path) -> Path:
        real = folder.resolve()
        return Path(os.path.relpath(real, home)) if real.parts[:2] == home.parts[:2] else real

    return [(from_home(path.parent) / path.name).as_posix() if path else "" for path in paths]


def blank_table() -> pd.DataFrame:
    return pd.DataFrame(columns=[name for name in COLUMNS if name != "features"])
