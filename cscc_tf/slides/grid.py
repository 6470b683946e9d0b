"""Which tiles of a slide hold usable tissue."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cscc_tf.slides.beneath import tissue_beneath
from cscc_tf.slides.picture_verdicts import judge_pictures
from cscc_tf.slides.pyramid import Mask, Pixels, Positions
from cscc_tf.slides.reader import GIVE_MPP, DamagedRegion, Slide, SlideError
from cscc_tf.slides.source import NoTissue
from cscc_tf.slides.spec import TileSpec
from cscc_tf.slides.stain_kind import DARK_FIELD, is_dark_field, is_grey
from cscc_tf.slides.texture import detail, gradient_entropy
from cscc_tf.slides.tissue import MAX_FAULT_SHARE, find_masks
from cscc_tf.slides.unseen import UnseenTissue

REASONS = {
    "pen": "under marker pen",
    "dark": "black border, black ink or coverslip edge",
    "blur": "out of focus",
    "flat": "without texture",
    "unreadable": "damaged in the file",
}
MAX_ENLARGEMENT = 1.5
MAX_CELLS = 4_000_000
# The overview: fine enough to show fat, and to measure the share of a small tile that is tissue.
OVERVIEW_MPP = 8.0
MIN_PIXELS_PER_CELL = 14
MAX_OVERVIEW_PIXELS = 48_000_000
FAT_CELL_PIXELS = 15
# A single picture with room for more tiles than this is a whole section, and is tiled as a scan is.
MAX_PICTURE_CELLS = 64
# A tile with too little tissue is still reported when a fault covers this much of it.
VISIBLE_FAULT_SHARE = 0.1
# Texture is judged at about 5x, from a cheap level. Sensor noise hides blur at finer scales.
SCREEN_MPP = 2.0
MIN_SCREEN_SIZE = 28
MIN_CURVATURE = 2.0
MIN_SHARPNESS = 0.21
# The verdict on bare glass, and on sharp tissue with too little texture for grading. It is reported as flat.
PLAIN = "plain"


@dataclass(frozen=True, eq=False)
class TileGrid:
    """The tiles of one slide."""

    xy: Positions
    """Top left corners in level-0 pixels, shape (n, 2), row by row."""
    extent: int
    """A tile's side in level-0 pixels."""
    cells: Positions
    """(column, row) of each tile. The same tissue has the same cell at every scan resolution."""
    rejected: Mapping[str, Positions] = field(default_factory=dict)
    """Corners of the tiles left out, by a key of REASONS."""
    obscured: Mapping[str, Positions] = field(default_factory=dict)
    """Those of them that hold tissue. The others are marks on glass, or tissue too plain for grading."""

    def __len__(self) -> int:
        return len(self.xy)

    def unseen(self, lost: Mask | None = None) -> UnseenTissue:
        """The obscured tiles, and those of the grid's own that were `lost` in reading."""
        own = {"lost": self.xy[lost]} if lost is not None and lost.any() else {}
        return UnseenTissue(self.extent, {**self.obscured, **own})


def find_tiles(slide: Slide, spec: TileSpec) -> TileGrid:
    """Lay a grid from the slide's origin, and keep the whole tiles that are clean tissue.

    Small images, cut tiles and small cores are tiled picture by picture instead, up to their edges.
    """
    pitch = tile_pitch(slide, spec)
    extent = round(pitch)
    columns, rows = (cell_count(side, pitch) for side in slide.dimensions)
    is_section = len(slide.pictures) == 1 and columns * rows > MAX_PICTURE_CELLS * slide.is_plain
    if not is_section:
        return _tiles_of_pictures(slide, spec, extent)
    if columns * rows > MAX_CELLS:
        raise SlideError(
            f"{slide.path}: its {columns * rows:,} tile positions exceed the limit of {MAX_CELLS:,}. "
            "Use a larger tile.size, or export the tissue alone."
        )
    verdicts = np.full((rows, columns), "", "U10")
    colours = _judge_by_colour(verdicts, slide, spec, pitch)
    for row, column in np.argwhere(verdicts == "tissue").tolist():
        verdicts[row, column] = _judge_by_texture(
            slide, spec, round(column * pitch), round(row * pitch), extent
        )
    # In the overview a little colour bleeds onto the glass beside tissue.
    pale = np.ptp(colours, axis=2) < colours.max(2) * (2 * spec.tissue.min_saturation / 255)
    verdicts[(verdicts == "flat") & pale] = PLAIN
    holds_tissue = _holds_tissue(verdicts, colours, slide, spec, pitch)
    verdicts[verdicts == PLAIN] = "flat"

    def corners(cells: Mask) -> Positions:
        # Each corner is rounded on its own. Stepping by the rounded extent would drift across the slide.
        return np.rint(np.argwhere(cells)[:, ::-1] * pitch).astype(np.int64, order="C")

    def by_reason(among: Mask | bool) -> dict[str, Positions]:
        return {name: xy for name in REASONS if len(xy := corners((verdicts == name) & among))}

    kept = verdicts == "tissue"
    cells = np.argwhere(kept)[:, ::-1].copy()
    return TileGrid(corners(kept), extent, cells, by_reason(True), by_reason(holds_tissue))


def _tiles_of_pictures(slide: Slide, spec: TileSpec, extent: int) -> TileGrid:
    corners, verdicts = judge_pictures(
        slide, spec, extent, lambda x, y: _judge_by_texture(slide, spec, x, y, extent)
    )
    obscured = {name: xy for name in REASONS if name != "dark" and len(xy := corners[verdicts == name])}
    verdicts[verdicts == PLAIN] = "flat"
    rejected = {name: xy for name in REASONS if len(xy := corners[verdicts == name])}
    kept = corners[verdicts == "tissue"]
    return TileGrid(kept, extent, (2 * kept + extent) // (2 * extent), rejected, obscured)


def tile_pitch(slide: Slide, spec: TileSpec) -> float:
    """A tile's side in level-0 pixels, unrounded."""
    if slide.mpp > spec.mpp * MAX_ENLARGEMENT:
        raise SlideError(
            f"{slide.path}: at {slide.mpp:.3g} µm per pixel the scan is too coarse for tiles of "
            f"{spec.mpp:g} µm per pixel. Rescan it at {10 / spec.mpp:g}x or more. If the scale is wrong: "
            f"{GIVE_MPP}"
        )
    return spec.size * spec.mpp / slide.mpp


def cell_count(side: int, pitch: float) -> int:
    """How many whole tiles fit along a side, once their corners and extent are rounded."""
    count = math.floor(side / pitch) + 1
    while count and round((count - 1) * pitch) + round(pitch) > side:
        count -= 1
    return count


def _judge_by_colour(verdicts: NDArray[np.str_], slide: Slide, spec: TileSpec, pitch: float) -> Pixels:
    """Fill in the verdicts, and return each cell's mean colour."""
    rows, columns = verdicts.shape
    wanted = max(MIN_PIXELS_PER_CELL, round(spec.size * spec.mpp / OVERVIEW_MPP))
    per_cell = min(wanted, math.isqrt(MAX_OVERVIEW_PIXELS // verdicts.size))
    whole_tiles = (0, 0, columns * pitch, rows * pitch)
    size = columns * per_cell, rows * per_cell
    overview, damaged = slide.overview(whole_tiles, size)
    if is_dark_field(overview):
        raise NoTissue(f"{slide.path}: {DARK_FIELD}")
    if slide.is_plain and is_grey(overview[::8, ::8]) and np.ptp(overview):
        raise NoTissue(
            f"{slide.path}: the image is in greyscale. Use a colour scan of the tumour's H&E slide."
        )
    gap = min(FAT_CELL_PIXELS, per_cell * 2 // 3 | 1)
    masks = find_masks(overview, spec.tissue.min_saturation, gap)
    faults = {"pen": masks.pen, "dark": masks.dark, "unreadable": damaged}
    if not spec.tissue.reject_pen:
        del faults["pen"]
    clean = masks.tissue
    for mask in faults.values():
        clean = clean & ~mask
    is_tissue = _shares(clean, per_cell) >= spec.tissue.min_share
    verdicts[is_tissue] = "tissue"
    for name, mask in faults.items():
        verdicts[_shares(mask, per_cell) > np.where(is_tissue, MAX_FAULT_SHARE, VISIBLE_FAULT_SHARE)] = name
    if (absent := slide.absent(whole_tiles, size) & clean).any():
        verdicts[is_tissue & (_shares(absent, per_cell) > VISIBLE_FAULT_SHARE)] = "unreadable"
    return np.asarray(Image.fromarray(overview).reduce(per_cell))


def _holds_tissue(
    verdicts: NDArray[np.str_], colours: Pixels, slide: Slide, spec: TileSpec, pitch: float
) -> Mask:
    """The cells that hold tissue as far as can be told, whether they are kept or not."""
    size = max(_screen_size(spec), MIN_SCREEN_SIZE)

    def read(row: int, column: int) -> Pixels:
        return slide.read_raw(round(column * pitch), round(row * pitch), round(pitch), size)

    tissue = np.isin(verdicts, ("tissue", "blur", "flat", "unreadable"))
    pen, dark = verdicts == "pen", verdicts == "dark"
    return tissue | tissue_beneath(pen, dark, tissue, colours, read, spec.tissue.min_share)


def _screen_size(spec: TileSpec) -> int:
    return min(spec.size, round(spec.size * spec.mpp / SCREEN_MPP))


def _shares(mask: Mask, per_cell: int) -> NDArray[np.float64]:
    rows, columns = mask.shape[0] // per_cell, mask.shape[1] // per_cell
    down = mask.reshape(rows, per_cell, -1).sum(1, dtype=np.uint16)
    return down.reshape(rows, columns, per_cell).sum(2) / per_cell**2


def _judge_by_texture(slide: Slide, spec: TileSpec, x: int, y: int, extent: int) -> str:
    size = _screen_size(spec)
    min_entropy, check_focus = spec.tissue.min_entropy, spec.tissue.reject_blur and size >= MIN_SCREEN_SIZE
    if not (min_entropy or check_focus):
        return "tissue"
    # If the tile itself is damaged, it is counted as lost when it is read.
    with suppress(DamagedRegion):
        small = slide.read_tile(x, y, extent, max(size, 2))
        if check_focus:
            fine, coarse = detail(small)
            if coarse < MIN_CURVATURE:
                return "flat"
            if fine < MIN_SHARPNESS * coarse:
                return "blur"
        # Reduction multiplies a smooth gradient by its factor, which adds that factor's bits at most.
        # So only a tile that is nearly flat when small needs reading in full.
        if min_entropy and gradient_entropy(small) - math.log2(spec.size / size) < min_entropy:
            in_full = gradient_entropy(slide.read_tile(x, y, extent, spec.size))
            return PLAIN if in_full < min_entropy else "tissue"
    return "tissue"
