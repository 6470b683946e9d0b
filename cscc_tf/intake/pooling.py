"""For `init`: the cut tiles of one slide become one row, unless each has an outcome of its own."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from cohorts.errors import InputError
from cohorts.headers import header_key, matching_headers
from cohorts.numerals import read_numbers
from cohorts.problems import quoted
from cohorts.values import parse_yes_no
from cscc_tf.core.names import file_stems
from cscc_tf.intake.gathering import Gathered, written
from cscc_tf.intake.outcomes import MOST_LEVELS
from cscc_tf.intake.scale import ScaleQuestion
from cscc_tf.slides.descriptions import TILES_SUFFIX, ListedImage, TileList
from cscc_tf.slides.image_format import images_in, open_images
from cscc_tf.slides.positions import Position, named_position

TILES_FOLDER = "tiles"
# An image with a shorter side above this is a photograph or a section, unless its name holds a position.
LARGEST_TILE = 1024
ABOUT_THE_TILE = ("x", "y", "width", "height", "roi")


def slide_names(
    gathered: Gathered, named: pd.DataFrame, headers: Mapping[str, str], scale: ScaleQuestion
) -> pd.Series:
    """For each image, by its place among the rows, a name that the tiles of one slide share; else empty."""
    rows = gathered.rows
    owners = [rows[headers[name]] for name in ("centre", "patient_id", "tumour_id") if name in headers]
    parts = zip(*owners, named.folder, named.slide, strict=True)
    names = pd.Series([" ".join(dict.fromkeys(filter(None, own))) for own in parts])
    # Images of unknown patients may be anyone's, whatever centre or tumour number they share.
    patients = rows[headers["patient_id"]].to_numpy() if "patient_id" in headers else ""
    names = names.where((named.folder != "") | (named.slide != "") | (patients != ""), "")
    firsts = names[(names != "") & ~named.placed.to_numpy()].drop_duplicates()
    probes = {name: scale.probe(Path(str(gathered.files[place]))) for place, name in firsts.items()}
    return names.mask(
        names.isin([name for name, own in probes.items() if own and own.side > LARGEST_TILE]), ""
    )


def differs_within(cells: pd.Series, names: pd.Series) -> bool:
    """Whether any slide's images have different values in a column. Empty cells do not count."""
    pairs = pd.DataFrame({"name": names, "cell": cells.to_numpy()})
    return bool(pairs[(pairs != "").all(axis=1)].drop_duplicates().name.duplicated().any())


def label_of_tiles(rows: pd.DataFrame, names: pd.Series) -> str | None:
    """The header of a column of a few values that differs within a slide, and so may be an outcome."""
    own = (header for header in rows.columns if header_key(header) not in ABOUT_THE_TILE)
    return next((h for h in own if rows[h].nunique() <= MOST_LEVELS and differs_within(rows[h], names)), None)


def pool_tiles(out: Path, gathered: Gathered, names: pd.Series, headers: Mapping[str, str]) -> None:
    """Replace the rows of each slide's images by one, which names their folder or else a list of them."""
    rows, files = gathered.rows.reset_index(drop=True), [Path(str(file)) for file in gathered.files]
    alone = pd.Series([f"{place} {file.stem}" for place, file in enumerate(files)])
    groups = rows.groupby(names.where(names != "", alone), sort=False)
    slides = {str(name): list(own.index) for name, own in groups}
    varying = [header for header in rows.columns if differs_within(rows[header], names)]
    if needed := [header for name, header in headers.items() if header in varying and name != "slide"]:
        raise InputError(
            f"The images of one slide differ in {quoted(needed)}. Correct the table, add a tumour_id that "
            "tells their tumours apart, or keep a row for each image with --each-image."
        )
    positions, inside = _positions(rows), _in_roi(rows)
    stems, content = file_stems(slides), cache(images_in)
    outlines: list[Path | None] = []
    gathered.files, gathered.samples = [], [files[places[0]] for places in slides.values()]
    for name, places in slides.items():
        places.sort(key=lambda place: files[place].parts)
        images, stated = [files[n] for n in places], [positions[n] for n in places]
        file = out / TILES_FOLDER / f"{stems[name]}{TILES_SUFFIX}"
        gathered.files.append(_slide_of(images, stated, file, gathered, content))
        if inside is not None:
            outlines.append(outline := file.with_suffix(".geojson"))
            gathered.descriptions[outline] = _outline(file, images, stated, inside[places].tolist())
    pooled = rows.drop(columns=varying).mask(lambda cells: cells == "").groupby(groups.ngroup()).first()
    gathered.rows = pooled.fillna("").set_axis(gathered.rows.index[[places[0] for places in slides.values()]])
    gathered.outlines = outlines or None
    gathered.notes.append(
        f"The {len(files):,} images are the tiles of {len(slides):,} slides."
        + " Those marked ROI are outlined." * bool(outlines)
        + f" Left out, as they differ from tile to tile: {quoted(varying)}." * bool(varying)
    )


def _positions(rows: pd.DataFrame) -> list[Position | None]:
    headers = [header for axis in "xy" for header in matching_headers(list(rows.columns), axis)]
    if len(headers) != 2:
        return [None] * len(rows)
    across, down = (read_numbers(rows[header])[0] for header in headers)
    return [None if pd.isna(x + y) else (x, y) for x, y in zip(across, down, strict=True)]


def _in_roi(rows: pd.DataFrame) -> pd.Series | None:
    """Whether each tile is in the region of interest, if a column ROI says so of some and not of others."""
    for header in matching_headers(list(rows.columns), "roi"):
        with suppress(InputError):
            if set(marks := parse_yes_no(rows[header]).astype(float)) == {0, 1}:
                return marks == 1
    return None


def _slide_of(
    images: list[Path],
    stated: list[Position | None],
    file: Path,
    gathered: Gathered,
    content: Callable[[Path], list[Path]],
) -> Path:
    """The simplest path that stands for these images: the only one, their folder, or a list in `file`."""
    if len(images) == 1:
        return images[0]
    folder = images[0].parent
    by_name = all(
        position in (None, named_position(i)[1]) for i, position in zip(images, stated, strict=True)
    )
    if by_name and all(image.parent == folder for image in images) and content(folder) == images:
        return folder
    names = zip(written(images, file.parent), stated, strict=True)
    listed = TileList(images=[ListedImage(file=name, x=at and at[0], y=at and at[1]) for name, at in names])
    gathered.descriptions[file] = listed.model_dump_json(indent=1, exclude_none=True)
    return file


def _outline(file: Path, images: list[Path], stated: list[Position | None], inside: list[bool]) -> str:
    """GeoJSON with a square for each tile of the region of interest."""
    features = [
        {
            "type": "Feature",
            "geometry": shapely.box(*box).__geo_interface__,
            "properties": {"classification": {"name": "Tumor"}},
        }
        for box, marked in zip(
            np.asarray(open_images(file, images, stated).pictures).tolist(), inside, strict=True
        )
        if marked
    ]
    return json.dumps({"type": "FeatureCollection", "features": features})
