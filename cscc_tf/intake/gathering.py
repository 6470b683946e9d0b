"""From a researcher's folders and table to the rows of a cohort table."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PurePath
from typing import Any

import pandas as pd

from cohorts.cohort import NO_FILE, path_finder
from cohorts.drafting import Entry
from cohorts.errors import InputError
from cohorts.matching import Matches, match_outlines, match_rows
from cohorts.problems import quoted
from cohorts.schema import COLUMNS
from cohorts.tables import NUMERIC
from cscc_tf.intake.finding import BAG, find_files, for_a_table


class NoColumnFits(InputError):
    """A table names none of the files."""


@dataclass
class Gathered:
    """A cohort table in the making. `rows` keeps the row numbers of the user's table, which may repeat."""

    rows: pd.DataFrame
    files: list[Path | None] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unmatched: list[tuple[str, str, str]] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    """The `columns:` map of the rows."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The settings that suit the files, by dotted key."""
    descriptions: dict[Path, str] = field(default_factory=dict)
    """The text of each core, tile list and outline that the rows name, and that is still to be written."""
    outlines: list[Path | None] | None = None
    """Each row's outline, if these are among the descriptions."""
    samples: list[Path] | None = None
    """For each row, a file that has its scale, where `files` are not yet written."""

    def leave(self, kind: str, reasons: Mapping) -> None:
        self.unmatched += [(kind, str(item), reason) for item, reason in reasons.items()]


def add_paths(
    gathered: Gathered,
    out: Path,
    home: Path,
    headers: Mapping[str, str],
    outlines: Path | None,
    slides: list[Path],
) -> None:
    """Put the path columns first. `home` is the table's folder, and `slides` are all that were found."""
    rows, paths = gathered.rows, {"slide": gathered.files}
    cells = {name: rows[headers[name]] for name in ("annotation", "features") if headers.get(name) in rows}
    if outlines:
        every_slide = list(dict.fromkeys([*slides, *filter(None, gathered.files)]))
        paths["annotation"] = join_outlines(gathered, outlines, every_slide, cells.get("annotation"))
    elif gathered.outlines:
        paths["annotation"] = gathered.outlines
    if "annotation" in cells:
        paths.setdefault("annotation", typed_outlines(cells["annotation"], home))
        leave_lost_outlines(gathered, cells["annotation"], paths["annotation"])
    if slides and slides[0].suffix.lower() == BAG:
        paths["features"] = paths.pop("slide")
    elif "features" in cells:
        paths["features"] = typed_paths(cells["features"], home)
    rows = rows.drop(columns=[column.name for column in cells.values()]).reset_index(drop=True)
    rows = rows.rename(columns={name: f"{name} (as typed)" for name in paths})
    texts = {name: written(column, out) for name, column in paths.items()}
    gathered.rows = pd.concat([pd.DataFrame(texts), rows], axis=1)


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
        raise no_column_fits(table, folder, slides)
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


def no_column_fits(table: pd.DataFrame, folder: Path, files: Sequence[PurePath]) -> NoColumnFits:
    return NoColumnFits(
        f"No column of {table.attrs['source']} names a file in {folder}, such as {quoted(files, 3)}. "
        "Add a slide column with the file names, or name it with --set columns.slide=HEADER."
    )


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

    outlines, left = for_a_table(find_files(folder, READERS))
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
