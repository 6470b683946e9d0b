"""A label for each tile of a grid, from its slide's outlines."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from cohorts.schema import GRADES
from cscc_tf.core.options.outlines import OutlineOptions
from cscc_tf.slides.outlines.classes import grade_of, region_of_interest, roi_regions
from cscc_tf.slides.outlines.geometry import coverage, merged
from cscc_tf.slides.outlines.model import Outlines
from cscc_tf.slides.outlines.placing import place_outlines, share_off_slide, share_on_tissue
from cscc_tf.slides.outlines.reading import read_outlines
from cscc_tf.slides.pyramid import Positions
from cscc_tf.slides.reader import Slide
from cscc_tf.slides.tiles import TileGrid

_ROUNDING = 1e-9  # a tile that is exactly half inside must not fall short by rounding


@dataclass(frozen=True)
class Fit:
    """Outlines laid on a slide: the ROI in level-0 pixels, the tiles in it, and how well it sits."""

    outlines: Outlines
    roi: BaseGeometry
    inside: NDArray[np.bool_]
    on_tissue: float


def fit_outlines(
    outlines: Outlines, slide: Slide, grid: TileGrid, options: OutlineOptions, *, required: bool = False
) -> Fit:
    """Lay outlines, as they were read, on a grid. Raises `OutlineError` if they do not belong there."""
    placed = place_outlines(outlines, slide, options)
    roi = region_of_interest(placed, options, required=required)
    share_off_slide(placed.path, roi, slide)
    covered = coverage(roi, grid.xy, grid.extent)
    on_tissue = share_on_tissue(placed.path, roi, grid, covered)
    return Fit(placed, roi, _is_inside(covered, options), on_tissue)


def _is_inside(covered: NDArray[np.float64], options: OutlineOptions) -> NDArray[np.bool_]:
    return covered >= options.overlap - _ROUNDING


def label_tiles(
    annotation_path: Path | None,
    slide: Slide,
    grid: TileGrid,
    options: OutlineOptions,
    complete: bool | None = True,
    *,
    required: bool = False,
) -> NDArray[np.float64]:
    """1 for each tile in the ROI, 0 for the others, NaN where the outlines do not say.

    With no file, nothing is labelled. With `complete` false, only the tiles inside are; unknown counts
    as complete. `required` is for a row with an outcome or a tumour grade, whose ROI cannot be empty.
    """
    if annotation_path is None:
        return np.full(len(grid.xy), np.nan)
    fit = fit_outlines(read_outlines(annotation_path), slide, grid, options, required=required)
    return np.where(fit.inside, 1.0, _outside(complete))


def outlined_tissue(path: Path, slide: Slide, grid: TileGrid, options: OutlineOptions) -> Positions:
    """The corners of the tiles in the ROI: those of the grid, then the obscured ones."""
    fit = fit_outlines(read_outlines(path), slide, grid, options)
    hidden = [xy[_is_inside(coverage(fit.roi, xy, grid.extent), options)] for xy in grid.obscured.values()]
    return np.vstack([grid.xy[fit.inside], *hidden])


def grade_tiles(
    annotation_path: Path | None,
    slide: Slide,
    grid: TileGrid,
    options: OutlineOptions,
    complete: bool | None = True,
    *,
    required: bool = False,
) -> NDArray[np.float64]:
    """Each tile's grade as an index into `GRADES`, or NaN. The arguments are those of `label_tiles`.

    An ROI tile takes the grade that covers most of it, the worse one in a tie, and has none if most of
    its tumour is ungraded. Tiles outside complete outlines are normal.
    """
    if annotation_path is None:
        return np.full(len(grid.xy), np.nan)
    fit = fit_outlines(read_outlines(annotation_path), slide, grid, options, required=required)
    corners, areas = grid.xy[fit.inside], _areas_by_grade(fit.outlines, options)
    graded = np.array([coverage(areas[grade], corners, grid.extent) for grade in GRADES[:0:-1]]).round(9)
    ungraded = coverage(fit.roi, corners, grid.extent) - graded.sum(0)
    grades = np.full(len(grid.xy), _outside(complete))
    grades[fit.inside] = np.where(graded.sum(0) >= ungraded, len(GRADES) - 1 - graded.argmax(0), np.nan)
    return grades


def _outside(complete: bool | None) -> float:
    return 0.0 if pd.isna(complete) or complete else np.nan


def _areas_by_grade(outlines: Outlines, options: OutlineOptions) -> dict[str, BaseGeometry]:
    """Where regions of two grades overlap, the smaller is a focus drawn inside the larger, and wins."""
    graded = [
        (r.shape, grade) for r in roi_regions(outlines, options) if (grade := grade_of(r.name, options))
    ]
    graded.sort(key=lambda pair: (pair[0].area, -GRADES.index(pair[1])))
    tree = shapely.STRtree([shape for shape, _ in graded])
    pieces: dict[str, list[BaseGeometry]] = {grade: [] for grade in GRADES[1:]}
    for rank, (shape, grade) in enumerate(graded):
        above = [
            graded[other][0] for other in tree.query(shape) if other < rank and graded[other][1] != grade
        ]
        pieces[grade].append(shape.difference(merged(above)) if above else shape)
    return {grade: merged(shapes) for grade, shapes in pieces.items()}
