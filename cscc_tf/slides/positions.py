"""Where cut tiles lie: as their file names say, or else in rows with room between them."""

import math
import re
from collections.abc import Sequence
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from cscc_tf.slides.pyramid import Positions

Position = tuple[float, float]
_X, _Y = (rf"(?P<{axis}>\d+(?:\.\d+)?)" for axis in "xy")
_GAP, _WORD_START = "[ _=-]?", "(?<![a-z])"
NAMED_POSITIONS = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?:\[d=[\d.]+,|{_WORD_START})x{_GAP}{_X}[ _,-]*y{_GAP}{_Y}",  # cSCCNet, QuPath
        rf"{_WORD_START}y{_GAP}{_Y}[ _,-]*x{_GAP}{_X}",
        rf"{_WORD_START}r(?:ow)?{_GAP}{_Y}[ _-]*c(?:ol)?{_GAP}{_X}",
        rf"{_WORD_START}c(?:ol)?{_GAP}{_X}[ _-]*r(?:ow)?{_GAP}{_Y}",
        rf"\({_X}, ?{_Y}\)",  # STAMP
        rf"(?:tile_\d+_)?level\d+_{_X}-{_Y}-\d+-\d+",  # histolab
        rf"^(?:tile_|patch_)?{_X}_{_Y}$",  # Deep Zoom
    )
)
# Fewer tiles than this may all be the same distance apart by chance.
MIN_REGULAR_TILES = 8
MAX_SIDE = 400_000


def named_position(file: PurePath) -> tuple[str, Position | None]:
    """The slide that a tile's file name starts with, and the tile's x and y. ("", None) if it has none."""
    for pattern in NAMED_POSITIONS:
        if found := pattern.search(file.stem):
            slide = re.sub(r"(?i)(^|[ _-])(tile|patch)$", "", file.stem[: found.start()].rstrip(" _-[.,"))
            return slide, (float(found["x"]), float(found["y"]))
    return "", None


def arrange(sizes: Positions, slides: Sequence[str], positions: Sequence[Position | None]) -> Positions:
    """The top left corner of each picture, such that none overlaps another.

    The pictures of each of `slides` form a panel, and each panel lies below the one before.
    """
    corners, top = np.zeros((len(sizes), 2), np.int64), 0
    panels: dict[str, list[int]] = {}
    for index, slide in enumerate(slides):
        panels.setdefault(slide, []).append(index)
    for members in panels.values():
        side = sizes[members].max(0)
        stated = [positions[index] for index in members]
        placed = None if None in stated else _as_stated(np.array(stated, float), side)
        own = _in_rows(len(members), side) if placed is None else placed
        corners[members] = own - (0, own[:, 1].min() - top if top else 0)
        top = int(corners[members, 1].max() + 2 * side[1])
    return corners if top <= 2 * MAX_SIDE else _in_rows(len(sizes), sizes.max(0))


def _as_stated(positions: NDArray[np.float64], side: Positions) -> Positions | None:
    """Positions may count tiles, microns or a finer level's pixels, so they are scaled until tiles meet."""
    from scipy.spatial import KDTree  # Slow to import.

    scale = np.ones(2)
    if len(positions) > 1:
        nearest = KDTree(positions).query(positions, k=2, p=np.inf)[0][:, 1]
        if not (step := nearest.min()):
            return None
        in_tiles = KDTree(positions / side).query(positions / side, k=2, p=np.inf)[0][:, 1].min()
        regular = len(positions) >= MIN_REGULAR_TILES and np.median(nearest) == step
        if in_tiles < 1 - 1e-9 or (regular and in_tiles > 1 + 1e-9):
            scale = side / step
    corners = np.floor(positions * scale + 1e-6).astype(np.int64)
    return corners if corners.min() >= 0 and corners.max() <= MAX_SIDE else None


def _in_rows(count: int, side: Positions) -> Positions:
    """A picture's width apart, so that pictures of unknown position are not taken for adjacent tissue."""
    rows, columns = np.divmod(np.arange(count), math.ceil(math.sqrt(count)))
    return np.column_stack([columns, rows]) * 2 * side
