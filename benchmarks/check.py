"""`cscc check`, tile labels from outlines, heatmaps and the prediction report, each at two sizes."""

import json
import math
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import openslide
import pandas as pd
import shapely
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

import cscc_tf
from benchmarks.harness import Row, at_two_sizes, call, cli, mosaic
from cscc_tf.commands.check import check
from cscc_tf.methods.cscc_net.aggregate import Cutoffs, call_tumours
from cscc_tf.reports.cscc_net.predictions import tumours_report
from cscc_tf.reports.maps.heatmaps import backdrop, heatmap
from cscc_tf.reports.maps.qupath import write_geojson
from cscc_tf.slides.outlines import label_tiles
from cscc_tf.slides.reader import SlideSource, open_slide
from cscc_tf.slides.tiles import TileGrid, TileSpec, find_tiles

TILE = 512
TILES = (45**2, 142**2)


def run(work: Path) -> list[Row]:
    slide = mosaic("slide", work / "s40.svs", "--side", 40)
    return [
        *at_two_sizes(partial(checking, slide, work), 1, 10),
        *at_two_sizes(partial(labelling, work), *TILES),
        *at_two_sizes(partial(drawing, slide, work), *TILES),
        *at_two_sizes(partial(reporting, slide, work), 1, 10),
    ]


def square_grid(tiles: int, extent: int) -> TileGrid:
    side = math.isqrt(tiles)
    cells = np.mgrid[:side, :side].reshape(2, -1).T
    return TileGrid(cells * extent, extent, cells)


def checking(slide: Path, work: Path, count: int) -> list[Row]:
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


def labelling(work: Path, tiles: int) -> list[Row]:
    """A ragged outline with as many vertices as there are tiles, against clipping every tile in turn."""
    grid, width = square_grid(tiles, TILE), math.isqrt(tiles) * TILE
    angles = np.linspace(0, 2 * np.pi, tiles, endpoint=False)
    radii = 0.35 + 0.1 * np.sin(23 * angles) + 0.005 * np.sin(301 * angles)
    outline = shapely.Polygon(width * (0.5 + radii[:, None] * np.c_[np.cos(angles), np.sin(angles)]))
    path = work / f"outline{tiles}.geojson"
    path.write_text(json.dumps(outline.__geo_interface__))
    slide = SimpleNamespace(offset=(0, 0), dimensions=(width, width))
    squares, options = shapely.box(*grid.xy.T, *(grid.xy + TILE).T), cscc_tf.Settings().outlines
    plain = call("shapely.intersection", lambda: shapely.area(shapely.intersection(outline, squares)))
    ours = call(f"label_tiles, {tiles:,} tiles and vertices", lambda: label_tiles(path, slide, grid, options))
    return [ours.versus(plain)]


def drawing(path: Path, work: Path, tiles: int) -> list[Row]:
    """Random scores on a finer and finer grid over one slide, from opening it to a saved picture."""
    with open_slide(SlideSource(path)) as slide:
        width = slide.dimensions[0]
    grid, options = square_grid(tiles, width // math.isqrt(tiles)), cscc_tf.Settings().report
    scores = np.random.default_rng(0).random(tiles)

    def draw() -> None:
        with open_slide(SlideSource(path)) as slide:
            under = backdrop(slide, grid, options.heatmap_pixels)
        heatmap(under, grid.xy, grid.extent, scores, title="Risk", options=options).save(work / "map.jpg")

    def plot() -> None:
        figure = Figure(figsize=(options.heatmap_pixels / 100,) * 2, dpi=100)
        axes = figure.subplots()
        with openslide.OpenSlide(path) as plain:
            axes.imshow(plain.get_thumbnail((options.heatmap_pixels,) * 2), extent=(0, width, width, 0))
        squares = grid.xy[:, None] + grid.extent * np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
        figure.colorbar(axes.add_collection(PolyCollection(squares, array=scores, alpha=options.opacity)))
        figure.savefig(work / "plot.jpg")

    plot()  # Loads Matplotlib's backend and fonts, which would otherwise count against it.
    return [call(f"heatmap, {tiles:,} tiles", draw).versus(call("OpenSlide and Matplotlib", plot))]


def reporting(path: Path, work: Path, count: int) -> list[Row]:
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
        tumours_report(tumours, tiles, slides, cutoffs, excluded=pd.DataFrame(), **where).write(out)

    row = call(f"prediction report, {count} x 1,600-tile slide", write)
    return [row.noting(f"report.html is {(out / 'report.html').stat().st_size / 1e6:.1f} MB")]
