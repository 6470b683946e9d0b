"""Move outlines from their program's frame to the slide's level-0 pixels, and check that they fit."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from cscc_tf.core.options.outlines import OutlineOptions
from cscc_tf.slides.outlines.geometry import Points, coverage
from cscc_tf.slides.outlines.model import OutlineError, Outlines
from cscc_tf.slides.reader import Slide
from cscc_tf.slides.tiles import TileGrid

MAX_OFF_SLIDE = 0.5
MIN_ON_TISSUE = 0.1
_REMEDY = (
    "Check that the file belongs to this scan, and that it was exported at full resolution "
    "(or set outlines.origin, if the slide has scan bounds)."
)


def place_outlines(outlines: Outlines, slide: Slide, options: OutlineOptions) -> Outlines:
    """The same outlines in level-0 pixels of the full image, the frame of tile positions."""
    if outlines.frame == "stage":
        scale, shift = _stage_to_pixels(outlines.path, slide)
    else:
        frame = outlines.frame if options.origin == "auto" else options.origin
        scale, shift = np.ones(2), np.array(slide.offset if frame == "bounds" else (0, 0), float)
    shapes = np.array([region.shape for region in outlines.regions], object)
    if (scale != 1).any() or shift.any():
        # Rounding can make two edges cross that only touched.
        moved = shapely.transform(shapes, lambda points: points * scale + shift)
        shapes = shapely.make_valid(moved, method="structure", keep_collapsed=False)
    regions = [replace(region, shape=shape) for region, shape in zip(outlines.regions, shapes, strict=True)]
    return replace(outlines, frame="full", regions=tuple(regions))


def _stage_to_pixels(path: Path, slide: Slide) -> tuple[Points, Points]:
    """NDP.view measures from the middle of the glass; the scan records where its own middle lies.

    The scale is the scanner's, even if the table overrides it, since NDP.view used that one.
    """
    try:
        middle = np.array(
            [float(slide.properties[f"hamamatsu.{axis}OffsetFromSlideCentre"]) for axis in "XY"]
        )
        nanometres = np.array([1000 * float(slide.properties[f"openslide.mpp-{axis}"]) for axis in "xy"])
    except (KeyError, ValueError):
        raise OutlineError(
            f"{path} is in nanometres from the middle of the glass, but its slide does not record where on "
            "the glass it was scanned. Use the original .ndpi file, or export the outlines as GeoJSON."
        ) from None
    return 1 / nanometres, np.array(slide.dimensions) / 2 - middle / nanometres


def share_off_slide(path: Path, roi: BaseGeometry, slide: Slide) -> float:
    """The share of the ROI beyond the slide's edges. Too much, or a whole region, is an error."""
    if roi.is_empty:
        return 0.0
    scanned = shapely.box(*slide.offset, *slide.dimensions)
    share = 1 - roi.intersection(scanned).area / roi.area
    parts = shapely.get_parts(roi)
    stray = int((~shapely.intersects(parts, scanned)).sum())
    if share > MAX_OFF_SLIDE or stray:
        left, top, right, bottom = roi.bounds
        raise OutlineError(
            f"{path}: the outlines lie off the slide ({share:.0%} of their area, and {stray} of "
            f"{len(parts)} regions wholly). They span x {left:.0f} to {right:.0f} and y {top:.0f} to "
            f"{bottom:.0f}, on a slide of {slide.dimensions[0]} by {slide.dimensions[1]} pixels. {_REMEDY}"
        )
    return float(share)


def share_on_tissue(path: Path, roi: BaseGeometry, grid: TileGrid, covered: Points) -> float:
    """The share of the ROI that lies on tissue, given how much of each tile it covers.

    Hardly any is an error, unless the ROI is a loose ring around most of the tissue. Rejected tiles count
    as tissue here: an outline over a blurred area is still in the right place.
    """
    if roi.is_empty or not len(covered):
        return 1.0
    rejected = sum(coverage(roi, corners, grid.extent).sum() for corners in grid.rejected.values())
    share = min(1.0, float((covered.sum() + rejected) * grid.extent**2 / roi.area))
    if share < MIN_ON_TISSUE and covered.mean() < 0.5:
        raise OutlineError(
            f"{path}: the outlines miss the tissue ({share:.0%} of their area is on it). {_REMEDY}"
        )
    return share
