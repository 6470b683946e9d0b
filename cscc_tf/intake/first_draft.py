"""For `init`: the rows, column map and settings of a study, from whichever files the user has."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

import pandas as pd

from cohorts.drafting import Entry, draft_columns, headers_of
from cohorts.errors import InputError
from cohorts.headers import Source, as_sources, header_key, known_column
from cohorts.numerals import read_numbers
from cscc_tf.core.settings import Settings
from cscc_tf.intake import gathering, image_rows, pooling
from cscc_tf.intake.finding import BAG, Listing, for_a_table
from cscc_tf.intake.gathering import Gathered
from cscc_tf.intake.path_names import PatientPattern, read_paths
from cscc_tf.intake.scale import ScaleQuestion, tile_settings

PATIENT_FROM_NAME = "patient from name"


@dataclass(frozen=True)
class Sources:
    """The files that `init` was given, and how it is to read them. `found` is what `slides` holds."""

    table: pd.DataFrame | None
    slides: Path | None
    found: Listing
    outlines: Path | None
    cores: Path | None
    orientations: Sequence[str]
    patient: PatientPattern | None
    each_image: bool
    scale: ScaleQuestion


def column_map(table: pd.DataFrame | None, settings: Settings) -> list[Entry]:
    """The map that the settings state, with guesses for the rest of a table's columns."""
    if table is None:
        return [Entry(name, source) for name, source in as_sources(settings.layout["columns"]).items()]
    entries = draft_columns(table, settings.layout["columns"])
    return [entry for entry in entries if not _is_own_outcome(entry, settings)]


def _is_own_outcome(entry: Entry, settings: Settings) -> bool:
    """Whether a drafted entry would give a known meaning to a column that the settings make an outcome."""
    own = {header_key(name) for name in (settings.outcome, settings.time) if name}
    own |= {"grade"} if not settings.outcome and (settings.levels or settings.classes) else set()
    return bool(entry.question and entry.source and header_key(entry.source.header) in own)


def gather(out: Path, sources: Sources, settings: Settings) -> Gathered:
    """The new table, with its path columns first and then the user's own. Nothing is written yet."""
    table, folder = sources.table, sources.slides or out
    files, left = for_a_table(sources.found)
    if sources.cores:
        gathered = _of_arrays(out, sources, sources.cores, files, settings)
    elif sources.found.are_images:
        gathered = _of_images(out, sources, folder, files, settings)
    else:
        gathered = _of_slides(out, sources, files, column_map(table, settings))
    gathered.leave("slide", left)
    _add_scales(gathered, sources.scale, are_cores=bool(sources.cores))
    home = out if table is None else Path(table.attrs["source"]).parent
    headers = {} if table is None else headers_of(gathered.entries)
    gathering.add_paths(gathered, out, home, headers, sources.outlines, [folder / file for file in files])
    return gathered


def _of_slides(out: Path, sources: Sources, files: list[PurePath], entries: list[Entry]) -> Gathered:
    if (table := sources.table) is None:
        gathered = gathering.from_slides(sources.slides or out, files)
        gathered.rows = gathered.rows.drop(columns=["patient_id"] * bool(sources.patient))
    elif sources.slides:
        gathered = gathering.join_slides(table, headers_of(entries), sources.slides, files)
    else:
        gathered = gathering.from_table(table, headers_of(entries), Path(table.attrs["source"]).parent)
    gathered.entries = entries
    _name_patients(gathered, sources)
    return gathered


def _of_arrays(
    out: Path, sources: Sources, maps: Path, files: list[PurePath], settings: Settings
) -> Gathered:
    from cscc_tf.intake.arrays import Arrays, gather_cores  # SciPy is slow to import.

    if sources.outlines:
        raise InputError("A core is used whole. Leave out --outlines.")
    arrays = Arrays(sources.slides or out, files, maps, sources.orientations)
    gathered = gather_cores(out, arrays, sources.table, sources.patient, sources.scale, settings)
    # A table's column of slide names is about the donor blocks.
    entries = [*gathered.entries, *column_map(gathered.rows, settings)]
    gathered.entries = list({entry.name: entry for entry in entries if entry.name != "slide"}.values())
    return gathered


def _of_images(
    out: Path, sources: Sources, folder: Path, files: list[PurePath], settings: Settings
) -> Gathered:
    entries, named = column_map(sources.table, settings), read_paths(files)
    gathered = image_rows.gather_images(sources.table, headers_of(entries), folder, files, named)
    named = named.set_axis([folder / file for file in files]).loc[gathered.files].reset_index(drop=True)
    gathered.entries = entries
    _name_patients(gathered, sources)
    image_rows.guess_patient(gathered, named)
    outcome = image_rows.guess_outcome(gathered, named, settings)
    if outcome is None and sources.table is None:
        gathered.rows = gathered.rows.assign(centre="", metastasis="", grade="")
    headers = {name: own for name, own in headers_of(gathered.entries).items() if own in gathered.rows}
    names = pooling.slide_names(gathered, named, headers, sources.scale)
    patients = (
        pd.Series(gathered.rows[headers["patient_id"]].to_numpy()) if "patient_id" in headers else names
    )
    outcome = outcome or pooling.label_of_tiles(gathered.rows, names)
    # Tiles that were grouped by their outcome would be tested with the answer's help.
    if outcome and pooling.differs_within(gathered.rows[outcome], names):
        gathered.notes.append(f"Each image is a row, as those of one patient or slide differ in {outcome!r}.")
    elif not (sources.each_image or sources.outlines) and names[names != ""].duplicated().any():
        pooling.pool_tiles(out, gathered, names, headers)
        return gathered
    if outcome and "tumour_id" not in headers and pooling.differs_within(gathered.rows[outcome], patients):
        gathered.rows["tumour_id"] = [file and file.relative_to(folder).as_posix() for file in gathered.files]
    return gathered


def _name_patients(gathered: Gathered, sources: Sources) -> None:
    """Take each row's patient from its file's path, if a pattern is given."""
    if not sources.patient:
        return
    if stated := [e for e in gathered.entries if e.name == "patient_id" and not e.question]:
        header = stated[0].source and stated[0].source.header
        raise InputError(f"The column {header!r} already names the patients. Leave out --patient.")
    paths = [file.relative_to(sources.slides) if file and sources.slides else file for file in gathered.files]
    gathered.rows[PATIENT_FROM_NAME] = sources.patient.of([path.as_posix() if path else "" for path in paths])
    others = [entry for entry in gathered.entries if entry.name != "patient_id"]
    gathered.entries = [Entry("patient_id", Source(PATIENT_FROM_NAME)), *others]


def _add_scales(gathered: Gathered, scale: ScaleQuestion, are_cores: bool) -> None:
    """Give `mpp` to the rows whose files state none, and choose tiles that suit pictures and cores."""
    rows, samples = gathered.rows, gathered.samples or gathered.files
    header = headers_of(gathered.entries).get("mpp") or next(
        (h for h in rows if known_column(h) == "mpp"), "mpp"
    )
    cells = rows.get(header, pd.Series("", rows.index)).tolist()
    probes = [scale.probe(file) if file and file.suffix.lower() != BAG else None for file in samples]
    lacking = [
        n for n, file in enumerate(samples) if file and probes[n] and not cells[n] and scale.lacks_scale(file)
    ]
    opened = {n: probe for n, probe in enumerate(probes) if probe}
    are_plain = all(probe.is_plain for probe in opened.values())
    if lacking:
        example = Path(str(samples[lacking[0]]))
        mpp = scale.required(example) if are_plain else scale.answer(example)
        for place in lacking:
            cells[place] = f"{mpp:g}" if mpp else ""
        rows[header] = cells
        given = (
            f"are given {mpp:g} µm per pixel" if mpp else "have no scale: fill in their mpp, or give --mpp"
        )
        gathered.notes.append(f"{len(lacking):,} of {len(rows):,} rows {given}.")
    typed = read_numbers(pd.Series(cells, dtype=object))[0]
    scales = {n: own for n, probe in opened.items() if (own := typed[n] if typed[n] > 0 else probe.mpp)}
    if scales and (are_plain or are_cores):
        sides = None if are_cores else [opened[n].side for n in scales]
        tiles, is_one_tile = tile_settings(sides, list(scales.values()))
        gathered.settings |= tiles
        if (
            is_one_tile and gathered.samples is None
        ):  # Attention and graphs have nothing to weigh in one tile.
            gathered.settings |= {"grade.model": "ridge", "risk.model": "ridge"}
