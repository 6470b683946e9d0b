"""Which tiles of small pictures hold usable tissue. Each is judged alone, as their lighting may differ."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from cscc_tf.slides.pyramid import Positions
from cscc_tf.slides.reader import DamagedRegion, Slide
from cscc_tf.slides.source import NoTissue
from cscc_tf.slides.spec import TileSpec
from cscc_tf.slides.stain_kind import DARK_FIELD, is_dark_field, is_grey
from cscc_tf.slides.tissue import MAX_FAULT_SHARE, find_masks, unstained_tissue

JUDGED_PIXELS, FAT_CELL_PIXELS = 32, 9
# A picture in which no tile is mostly tissue gives its best tile, if this much of it is.
LEAST_TISSUE = 0.05


def judge_pictures(
    slide: Slide, spec: TileSpec, extent: int, by_texture: Callable[[int, int], str]
) -> tuple[Positions, NDArray[np.str_]]:
    """Each possible tile's corner, row by row, and its verdict: `tissue`, a reason, or empty for glass."""
    corners, owners = slide.fields(extent)
    verdicts, shares = np.full(len(corners), "", "U10"), np.zeros(len(corners))
    for index, (x, y) in enumerate(corners.tolist()):
        verdicts[index], shares[index] = _by_colour(slide, spec, x, y, extent)
        if not verdicts[index] and shares[index] >= spec.tissue.min_share:
            verdicts[index] = by_texture(x, y)
    if np.count_nonzero(verdicts == "dark field") * 2 > len(corners):
        raise NoTissue(f"{slide.path}: {DARK_FIELD}")
    verdicts[verdicts == "dark field"] = "dark"
    wanting = ~np.isin(owners, owners[(verdicts != "") & (verdicts != "dark")]) & (shares >= LEAST_TISSUE)
    best_first = np.flatnonzero(wanting)[np.argsort(-shares[wanting], kind="stable")]
    for index in best_first[np.unique(owners[best_first], return_index=True)[1]]:
        verdicts[index] = "blur" if by_texture(*corners[index].tolist()) == "blur" else "tissue"
    order = np.lexsort(corners.T)
    return corners[order], verdicts[order]


def _by_colour(slide: Slide, spec: TileSpec, x: int, y: int, extent: int) -> tuple[str, float]:
    """A fault, if the tile has one, and the share of it that is clean tissue."""
    try:
        small = slide.read_tile(x, y, extent, JUDGED_PIXELS, in_srgb=True)[..., :3]
    except DamagedRegion:
        return "unreadable", 0
    if is_dark_field(small):
        return "dark field", 0
    if is_grey(small):
        return "", float(unstained_tissue(small, FAT_CELL_PIXELS).mean())
    masks = find_masks(small, spec.tissue.min_saturation, FAT_CELL_PIXELS)
    pen = masks.pen & spec.tissue.reject_pen
    faults = [name for name, mask in (("pen", pen), ("dark", masks.dark)) if mask.mean() > MAX_FAULT_SHARE]
    return next(iter(faults), ""), float((masks.tissue & ~pen & ~masks.dark).mean())
