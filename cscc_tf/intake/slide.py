"""The full look that `cscc check` takes at one slide: its tissue, its stain and how its outlines sit."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from shapely.geometry.base import BaseGeometry

from cscc_tf.core.options.outlines import OutlineOptions
from cscc_tf.core.settings import Settings
from cscc_tf.intake.files import Findings, Row, inspect_files
from cscc_tf.methods.base import Method
from cscc_tf.networks.survey import require_tissue, source_of
from cscc_tf.slides.outlines import OutlineError, Outlines, place_outlines
from cscc_tf.slides.outlines.geometry import merged
from cscc_tf.slides.outlines.labels import Fit, fit_outlines
from cscc_tf.slides.reader import Slide, SlideError, open_slide
from cscc_tf.slides.tiles import REASONS, STAIN_FIELDS, TiledSlide, TileGrid, TileSpec, find_tiles

BAG = "h5 bag"
_MOSTLY_REJECTED = 0.25
_LOOSE_OUTLINE = 0.4


@dataclass(frozen=True)
class Inspection:
    MEASURES: ClassVar = (
        *("format", "width", "height", "mpp", "n_tissue", "n_roi", "outline_program", "outline_on_tissue"),
        *(f"n_{reason}" for reason in REASONS),
        *STAIN_FIELDS,
        *("n_features", "fingerprint"),
    )

    findings: Findings
    measures: dict[str, Any]
    view: Any
    """What `draw` made of the slide, or None."""


def inspect_slide(row: Row, *, spec: TileSpec, method: Method, draw: Callable[..., Any]) -> Inspection:
    """Tile a slide as training would. Whatever is wrong is recorded, and the slide is still drawn.

    A sound image of a single tile is drawn only if its row is `sampled`, as a cohort may have thousands.
    """
    settings = method.settings
    found, outlines = inspect_files(row, settings, method.takes_bags)
    measures: dict[str, Any] = {"fingerprint": found.fingerprint, "outline_program": found.program}
    if method.takes_bags and row["features_path"]:
        return Inspection(found, measures | _measure_bag(row, settings, found), None)
    if found.unusable or not found.fingerprint:
        return Inspection(found, measures, None)
    view = None
    try:
        with open_slide(source_of(row)) as slide:
            width, height = slide.dimensions
            measures |= {"format": slide.format, "width": width, "height": height, "mpp": slide.mpp}
            grid = _tile(slide, spec, found, measures)
            fit = None
            if outlines and grid and not found.has_error("annotation"):
                fit = _fit(outlines, slide, grid, settings.outlines, found)
            if fit:
                measures |= {"n_roi": int(fit.inside.sum()), "outline_on_tissue": fit.on_tissue}
            if row["sampled"] or found.unusable or found.problems or not _is_one_tile(slide, grid):
                drawn = fit.roi if fit else _everything_drawn(outlines, slide, settings.outlines)
                view = draw(slide, grid, fit.inside if fit else None, drawn, settings.report)
    except SlideError as error:
        found.unusable = found.unusable or str(error)
    return Inspection(found, measures, view)


def _is_one_tile(slide: Slide, grid: TileGrid | None) -> bool:
    return grid is not None and max(slide.dimensions) < 2 * grid.extent


def _measure_bag(row: Row, settings: Settings, found: Findings) -> dict[str, Any]:
    """Ready-made features stand in for the slide, which then need not be usable itself."""
    from cscc_tf.methods.bags.h5 import read_bag

    found.unusable = None
    if found.has_error("features"):
        return {}
    try:
        bag = read_bag(row["slide"], row["features_path"], settings.cache_folder).bag
    except SlideError as error:
        found.unusable = str(error)
        return {}
    found.fingerprint = found.fingerprint or bag.key
    return {
        "format": BAG,
        "n_tissue": bag.tiles,
        "n_features": len(bag.mean),
        "fingerprint": found.fingerprint,
    }


def _tile(slide: Slide, spec: TileSpec, found: Findings, measures: dict[str, Any]) -> TileGrid | None:
    grid = None
    try:
        grid = find_tiles(slide, spec)
        rejected = {reason: len(grid.rejected.get(reason, ())) for reason in REASONS}
        measures |= {"n_tissue": len(grid)} | {f"n_{reason}": count for reason, count in rejected.items()}
        tiled = TiledSlide(slide, spec, grid)
        require_tissue(tiled)
    except SlideError as error:
        found.unusable = str(error)
        return grid
    measures |= dict(zip(STAIN_FIELDS, np.round(tiled.stain.astype(float), 4).tolist(), strict=True))
    # Pen and borders mostly lie on glass, so only faults of the tissue itself are weighed.
    for reason in ("blur", "unreadable"):
        if rejected[reason] > _MOSTLY_REJECTED * (rejected[reason] + len(grid)):
            cause = f"{rejected[reason]:,} tiles are {REASONS[reason]}, and {len(grid):,} are usable."
            found.note("slide", cause, "Rescan the slide if the tumour is among them.", warning=True)
    return grid


def _fit(
    outlines: Outlines, slide: Slide, grid: TileGrid, options: OutlineOptions, found: Findings
) -> Fit | None:
    try:
        fit = fit_outlines(outlines, slide, grid, options)
    except OutlineError as error:
        found.unusable = found.unusable or str(error)
        return None
    if not fit.roi.is_empty and not fit.inside.any():
        cause = f"No tissue tile is {options.overlap:.0%} inside the outlines, so none counts as ROI."
        found.note("annotation", cause, "Look at the slide, or lower outlines.overlap.", warning=True)
    elif fit.on_tissue < _LOOSE_OUTLINE:
        cause = f"Only {fit.on_tissue:.0%} of the outlined area is on tissue."
        found.note("annotation", cause, "Look at the slide: the outlines may be shifted.", warning=True)
    return fit


def _everything_drawn(
    outlines: Outlines | None, slide: Slide, options: OutlineOptions
) -> BaseGeometry | None:
    """Outlines that cannot be used are still shown, since seeing them is the quickest way to see why."""
    if outlines:
        with suppress(OutlineError):
            return merged([region.shape for region in place_outlines(outlines, slide, options).regions])
    return None
