"""Tile scores as GeoJSON that QuPath imports in the right place."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike
from PIL import ImageColor
from shapely.geometry.base import BaseGeometry

from cohorts.files import write_text
from cscc_tf.core.names import file_stems
from cscc_tf.core.options.report import ReportOptions
from cscc_tf.methods.cscc_net.aggregate import Cutoffs, is_selected
from cscc_tf.methods.cscc_net.scored import ScoredSlide, statuses
from cscc_tf.slides.reader import open_slide

FOLDER = "qupath"
_CLASSES = {
    "Higher risk": "#d55e00",
    "Borderline": "#e69f00",
    "Lower risk": "#0072b2",
    "Not selected": "#7b8794",
    "Skipped by the screen": "#b8c0c8",
    "Lost": "#1f2933",
}


def write_geojson(
    tiles: pd.DataFrame,
    slides: Iterable[ScoredSlide],
    cutoffs: Cutoffs,
    *,
    options: ReportOptions,
    out: Path,
) -> dict[str, Path]:
    """Write `out/qupath/<slide>.geojson` for each slide: its tiles' scores and the selected area."""
    slides = list(slides)
    stems, rows = file_stems(slide.name for slide in slides), tiles.groupby("slide").indices
    paths = {slide.name: Path(out) / FOLDER / f"{stems[slide.name]}.geojson" for slide in slides}
    for slide in slides:
        own = tiles.iloc[rows.get(slide.name, [])]
        with open_slide(slide.source) as opened:
            offset = opened.offset if options.qupath_origin == "bounds" else (0, 0)
        xy, scores = own[["x", "y"]].to_numpy(), {name: own[name] for name in ("roi_score", "risk_score")}
        classes, selected = _risk_classes(own, cutoffs), is_selected(own, cutoffs.roi)
        write_tiles(paths[slide.name], xy, slide.grid.extent, offset, scores, classes, _CLASSES, roi=selected)
    return paths


def _risk_classes(tiles: pd.DataFrame, cutoffs: Cutoffs) -> list[str]:
    risk, status = tiles.risk_score.to_numpy(float), statuses(tiles)
    cases = {
        "Lost": status == "lost",
        "Skipped by the screen": status == "screened",
        "Not selected": ~is_selected(tiles, cutoffs.roi),
        "Borderline": cutoffs.borderline(risk),
        "Higher risk": risk > cutoffs.risk,
    }
    return np.select(list(cases.values()), list(cases), "Lower risk").tolist()


def write_tiles(
    path: Path,
    xy: ArrayLike,
    extent: int,
    offset: tuple[int, int],
    measurements: Mapping[str, ArrayLike],
    classes: Sequence[str],
    colours: Mapping[str, str],
    *,
    roi: ArrayLike | None = None,
) -> None:
    """Write a QuPath tile for each level-0 corner in `xy`, and one annotation around those marked `roi`.

    QuPath counts from the corner of the scanned area, which is the slide's `offset`. NaN is left out.
    """
    corners = np.reshape(xy, (-1, 2)).astype(int) - offset
    values = {name: np.asarray(column, float).tolist() for name, column in measurements.items()}
    labels = {name: {"name": name, "color": ImageColor.getrgb(colour)} for name, colour in colours.items()}
    features = []
    for index, (x, y) in enumerate(corners.tolist()):
        ring = [[x, y], [x + extent, y], [x + extent, y + extent], [x, y + extent], [x, y]]
        known = {name: column[index] for name, column in values.items() if np.isfinite(column[index])}
        properties = {"objectType": "tile", "classification": labels[classes[index]], "measurements": known}
        features.append(_feature({"type": "Polygon", "coordinates": [ring]}, properties))
    if roi is not None and np.any(roi):
        selected = area_of_tiles(corners[np.asarray(roi)], extent)
        features.append(_annotation(selected, "Selected by the area model", "Tumor"))
    write_text(path, _collection(features))


def region_geojson(region: BaseGeometry, offset: tuple[int, int], name: str, class_name: str) -> str:
    """One level-0 region as a QuPath annotation, counted from the slide's `offset`."""
    moved = shapely.transform(region, lambda points: points - offset)
    return _collection([] if region.is_empty else [_annotation(moved, name, class_name)])


def _annotation(region: BaseGeometry, name: str, class_name: str) -> dict[str, Any]:
    classification = {"name": class_name, "color": [200, 0, 0]}
    properties = {"objectType": "annotation", "name": name, "classification": classification}
    return _feature(region.__geo_interface__, properties)


def _collection(features: list[dict[str, Any]]) -> str:
    return json.dumps({"type": "FeatureCollection", "features": features}, separators=(",", ":"))


def _feature(geometry: dict[str, Any], properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def area_of_tiles(corners: np.ndarray, extent: int) -> BaseGeometry:
    """The area that these tiles cover, without the pixel that rounding can leave between neighbours."""
    if not len(corners):
        return shapely.MultiPolygon()
    # Tiles that follow one another in a row are joined first, since the union's time grows with its parts.
    x, y = corners[np.lexsort(corners.T)].T
    first = np.flatnonzero(np.r_[True, (np.diff(y) != 0) | (np.diff(x) > extent + 1)])
    last = np.r_[first[1:], len(x)] - 1
    grown = shapely.box(x[first] - 1, y[first] - 1, x[last] + extent + 1, y[first] + extent + 1)
    return shapely.union_all(grown).buffer(-1, join_style="mitre").simplify(0)
