"""For `init`: from the slides of tissue microarrays and their maps to a row, and a file, for each core."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

import numpy as np
import pandas as pd

from cohorts.core_maps import CoreMap, read_core_maps
from cohorts.core_placing import ORIENTATIONS, place_cores
from cohorts.drafting import Entry, draft_columns, headers_of
from cohorts.errors import InputError
from cohorts.headers import Source, header_key, is_id
from cohorts.matching import match_rows
from cohorts.problems import counted, quoted
from cscc_tf.core.names import file_stems
from cscc_tf.core.progress import track
from cscc_tf.core.settings import Settings
from cscc_tf.intake.finding import find_files
from cscc_tf.intake.gathering import Gathered, written
from cscc_tf.intake.path_names import PatientPattern
from cscc_tf.intake.scale import ScaleQuestion
from cscc_tf.slides.dearraying import ArrayTissue
from cscc_tf.slides.descriptions import CORE_SUFFIX, Core
from cscc_tf.slides.reader import SlideSource, open_slide

CORES_FOLDER = "cores"
MAP_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls")


@dataclass(frozen=True)
class Arrays:
    """What `init` was told of the microarrays. An orientation is for all, or is `ARRAY=orientation`."""

    folder: Path
    slides: Sequence[PurePath]
    maps: Path
    orientations: Sequence[str]


def gather_cores(
    out: Path,
    arrays: Arrays,
    table: pd.DataFrame | None,
    patient: PatientPattern | None,
    scale: ScaleQuestion,
    settings: Settings,
) -> Gathered:
    """A row for each core that is on its slide and is somebody's, with the columns of its map and `table`."""
    gathered, parts, faults = Gathered(pd.DataFrame()), [], []
    pairs = list(_paired(arrays, _maps(arrays.maps, settings.table.encoding), gathered))
    stated = _orientations(arrays.orientations, [core_map.array for core_map, _ in pairs])
    for core_map, path in track(pairs, "Finding cores", len(pairs)):
        source = SlideSource(path, scale.required(path))
        try:
            parts.append(_cores(core_map, source, stated[core_map.array], settings, gathered))
        except InputError as error:
            faults.append(f"Array {core_map.array!r} ({path.name}, mapped in {core_map.source}): {error}")
    if faults:
        one_each = "\nFor one array alone, write --orientation ARRAY=CORNER-DIRECTION." * (len(pairs) > 1)
        raise InputError("\n".join(faults) + one_each * ("--orientation" in "".join(faults)))
    discs, details = (pd.concat(frames, ignore_index=True) for frames in zip(*parts, strict=True))
    details, owner = details.fillna(""), details.columns[0]
    if any(part.columns[0] != owner for _, part in parts):
        raise InputError(
            f"The maps in {arrays.maps} name a core's owner differently. Head it {owner} in all."
        )
    if not {"patient_id", "tumour_id"} & set(headers_of(draft_columns(details))) and table is None:
        gathered.entries = [Entry("patient_id", Source(owner), f"Is {owner!r} the patient_id?")]
    if patient:
        details[owner] = patient.of(details[owner].tolist())
    if table is not None:
        details = _with_table(details, table, discs.label, settings, gathered)
    if details.empty:
        raise InputError(f"No core of {arrays.maps} is both on its slide and a patient's. Check the maps.")
    discs, folder = discs.loc[details.index], out / CORES_FOLDER
    stems = file_stems(discs.label)
    for disc, array in zip(discs.itertuples(), written(discs.path, folder), strict=True):
        core = Core(array=array, name=disc.name, x=disc.x, y=disc.y, radius=disc.radius)
        gathered.files.append(file := folder / f"{stems[disc.label]}{CORE_SUFFIX}")
        gathered.descriptions[file] = core.model_dump_json(indent=1)
    gathered.rows = details.assign(array=discs.array, core=discs.name)
    gathered.samples = discs.path.tolist()
    gathered.notes.append("`cscc check` draws each array with its patients: compare that with your map.")
    return gathered


def _maps(path: Path, encoding: str | None) -> list[CoreMap]:
    files = [path / name for name in find_files(path, MAP_SUFFIXES).files] if path.is_dir() else [path]
    return [core_map for file in files for core_map in read_core_maps(file, encoding) if len(core_map.cores)]


def _paired(arrays: Arrays, maps: list[CoreMap], gathered: Gathered) -> Iterator[tuple[CoreMap, Path]]:
    """Each map with the one slide that has its name. A lone map is that of a lone slide."""
    if len(maps) == len(arrays.slides) == 1:
        yield maps[0], arrays.folder / arrays.slides[0]
        return
    names = pd.Series([core_map.array for core_map in maps], dtype=object)
    matches = match_rows(names, arrays.slides, several=False)
    if not matches.files:
        raise InputError(
            f"The arrays of {arrays.maps} are called {quoted(names)}, and the slides "
            f"{quoted(arrays.slides)}. Name each map's sheet or file after its slide, or name the slide in "
            "a column `array`."
        )
    gathered.leave("slide", dict.fromkeys(matches.left, "No single map has its name."))
    for number, core_map in enumerate(maps):
        if number in matches.files:
            yield core_map, arrays.folder / matches.files[number][0]
        else:
            gathered.leave("map", {core_map.array: "No single slide has its name."})


def _orientations(given: Sequence[str], arrays: list[str]) -> dict[str, str | None]:
    stated = dict(text.rpartition("=")[::2] for text in given)
    if odd := [name for name in stated.values() if name not in ORIENTATIONS]:
        raise InputError(f"--orientation {odd[0]}: choose one of {', '.join(ORIENTATIONS)}.")
    if odd := [name for name in stated if name and name not in arrays]:
        raise InputError(f"--orientation names the array {odd[0]!r}. The arrays are {quoted(arrays, 20)}.")
    return {array: stated.get(array, stated.get("")) for array in arrays}


def _cores(
    core_map: CoreMap, source: SlideSource, orientation: str | None, settings: Settings, gathered: Gathered
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The discs of one array's usable cores, and their rows of the map."""
    cores = core_map.cores
    with open_slide(source) as slide:
        tissue = ArrayTissue(slide, settings.tissue.min_saturation, len(cores))
    if "x" in cores:
        centres = cores[["x", "y"]].to_numpy(float) / (slide.mpp if core_map.in_microns else 1) + slide.offset
        (radii, present), how = tissue.discs(centres), "at the given centres"
        if 2 * present.sum() < len(cores):
            raise InputError(
                "Most centres lie on glass. Give them in this scan's pixels, or as `Centroid X µm`."
            )
    else:
        grid = tissue.grid()
        placed = place_cores(cores, grid.present, orientation)
        cells, how = tuple(placed.cells.T), f"with the map laid {placed.orientation}"
        centres, radii, present = grid.centres[cells], grid.radii[cells], grid.present[cells]
    x, y = np.rint(centres).astype(int).clip(0).T
    discs = cores[["name"]].assign(x=x, y=y, radius=radii.astype(int), array=core_map.array, path=source.path)
    discs["label"] = f"{source.path.stem} " + cores.name.str.replace(".", "_")
    owned = (cores.owner != "").to_numpy()
    gathered.leave("core", dict.fromkeys(discs.label[~owned], "It is a control, or nobody's."))
    gathered.leave(
        "core", dict.fromkeys(discs.label[owned & ~present], "It is lost, or merged with another.")
    )
    found = f"{(owned & present).sum()} of {counted(owned.sum(), 'core')} found"
    gathered.notes.append(f"Array {core_map.array}: {found}, {how}.")
    return discs[owned & present], core_map.details[owned & present]


def _with_table(
    details: pd.DataFrame, table: pd.DataFrame, labels: pd.Series, settings: Settings, gathered: Gathered
) -> pd.DataFrame:
    """The cores whose id is on exactly one row of the clinical table, with that row's cells."""
    ids, entries = details.iloc[:, 0], draft_columns(table, settings.layout["columns"])
    known = [e.source.header for e in entries if e.source and e.name in ("patient_id", "tumour_id")]
    same = [header for header in table.columns if header_key(header) == header_key(str(ids.name))]
    for headers in (same, known, filter(is_id, table.columns)):
        if fits := {header: rows for header in headers if (rows := _rows_named(ids, table[header])).count()}:
            break
    else:
        raise InputError(
            f"No id column of {table.attrs['source']} holds the map's ids, such as {quoted(ids, 3)}."
        )
    key, *others = sorted(fits, key=lambda header: -fits[header].count())
    if rivals := [
        h for h in others if fits[h].count() == fits[key].count() and not fits[h].equals(fits[key])
    ]:
        raise InputError(
            f"The map's ids fit both {key!r} and {rivals[0]!r} of {table.attrs['source']}, on different "
            f"rows. Rename the column that they belong to as {ids.name}."
        )
    rows, reason = fits[key].dropna().astype(int), "No single row of the table has its id, {!r}."
    gathered.leave("core", {labels[n]: reason.format(ids[n]) for n in ids.index.difference(rows.index)})
    gathered.leave("row", dict.fromkeys(table.index.difference(rows), "None of its cores is on a slide."))
    gathered.notes.append(f"Matched {len(rows)} of {len(ids)} cores to the table by {key!r}.")
    taken = set(map(header_key, table.columns))
    own = details.loc[
        rows.index, [header for header in details.columns[1:] if header_key(header) not in taken]
    ]
    return table.loc[rows].set_axis(rows.index).join(own)


def _rows_named(ids: pd.Series, cells: pd.Series) -> pd.Series:
    """For each id, the one row that holds it in any letter case."""
    keys = cells[cells != ""].str.casefold().drop_duplicates(keep=False)
    rows: Mapping[str, int] = dict(zip(keys, keys.index, strict=True))
    return ids.str.casefold().map(rows)
