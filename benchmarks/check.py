"""`cscc check`, tile labels from outlines, and the prediction report, each at two sizes."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import shapely

import cscc_tf
from benchmarks.harness import Row, call, cli, mosaic
from cscc_tf.commands.check import check
from cscc_tf.reports.maps.qupath import write_geojson
from cscc_tf.reports.risk.predictions import prediction_report
from cscc_tf.risk.aggregate import Cutoffs, call_tumours
from cscc_tf.slides.outlines import label_tiles
from cscc_tf.slides.reader import SlideSource, open_slide
from cscc_tf.slides.tiles import TileGrid, TileSpec, find_tiles

TILE = 512


def run(work: Path) -> list[Row]:
    slide = mosaic("slide", work / "s40.svs", "--side", 40)
    rows = [row for count in (1, 10) for row in checking(slide, count, work)]
    rows += [row for side in (45, 142) for row in labelling(side, work)]
    return rows + [reporting(slide, count, work) for count in (1, 10)]


def checking(slide: Path, count: int, work: Path) -> list[Row]:
    """One slide under several names, with a cold cache. Under one patient, copies are only a warning."""
    names = [work / f"link{index}.svs" for index in range(count)]
    for name in names:
        name.unlink(missing_ok=True)
        name.hardlink_to(slide)  # also changes the file's ctime, so its fingerprint is computed anew
    table, out = work / f"cohort{count}.csv", work / f"check{count}"
    pd.DataFrame({"slide": names, "annotation": slide.with_suffix(".geojson"), "patient_id": "1"}).to_csv(
        table, index=False
    )
    label = f"{count} x 1,600-tile slide with outlines"
    settings = cscc_tf.Settings(cache=work / "cache-api")
    api = call(f"check(), {label}", lambda: check(table, out=out, settings=settings))
    whole = cli(f"cscc check, {label}", "check", table, "--out", out, "--set", f"cache={work / 'cache-cli'}")
    return [row.noting(f"{row.seconds / count:.2f} s a slide") for row in (api, whole)]


def labelling(side: int, work: Path) -> list[Row]:
    """A ragged outline with as many vertices as there are tiles, against clipping every tile in turn."""
    cells = np.mgrid[:side, :side].reshape(2, -1).T
    grid, width = TileGrid(cells * TILE, TILE, cells), side * TILE
    angles = np.linspace(0, 2 * np.pi, side**2, endpoint=False)
    radii = 0.35 + 0.1 * np.sin(23 * angles) + 0.005 * np.sin(301 * angles)
    outline = shapely.Polygon(width * (0.5 + radii[:, None] * np.c_[np.cos(angles), np.sin(angles)]))
    path = work / f"outline{side}.geojson"
    path.write_text(json.dumps(outline.__geo_interface__))
    slide = SimpleNamespace(offset=(0, 0), dimensions=(width, width))
    squares, options = shapely.box(*grid.xy.T, *(grid.xy + TILE).T), cscc_tf.Settings().outlines
    plain = call("shapely.intersection", lambda: shapely.area(shapely.intersection(outline, squares)))
    ours = call(
        f"label_tiles, {side**2:,} tiles and vertices", lambda: label_tiles(path, slide, grid, options)
    )
    return [ours.versus(plain)]


def reporting(path: Path, count: int, work: Path) -> Row:
    """Heatmaps, top tiles, pages and GeoJSON, from random scores."""
    source, rng, cutoffs = SlideSource(path), np.random.default_rng(0), Cutoffs()
    with open_slide(source) as slide:
        grid = find_tiles(slide, TileSpec())
    slides = [
        SimpleNamespace(name=f"{n}.svs", tumour_id=str(n), source=source, grid=grid) for n in range(count)
    ]
    own = pd.DataFrame(grid.xy, columns=["x", "y"]).assign(size=grid.extent)
    tiles = pd.concat([own.assign(slide=slide.name, tumour_id=slide.tumour_id) for slide in slides])
    tiles["roi_score"], tiles["risk_score"] = rng.random((2, len(tiles)))
    tumours = call_tumours(tiles, cutoffs, tiles.tumour_id)
    out = work / f"report{count}"
    where = {"options": cscc_tf.Settings().report, "out": out}

    def write() -> None:
        write_geojson(tiles, slides, cutoffs, **where)
        prediction_report(tumours, tiles, slides, cutoffs, excluded=pd.DataFrame(), **where).write(out)

    row = call(f"prediction report, {count} x 1,600-tile slide", write)
    return row.noting(f"report.html is {(out / 'report.html').stat().st_size / 1e6:.1f} MB")
