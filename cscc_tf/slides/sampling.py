"""Reading any field at any size from the cheapest pyramid level, in bounded memory."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from cscc_tf.slides.pyramid import WHITE, Level, Mask, Pixels
from cscc_tf.slides.resizing import Box, averaged, bicubic, reduced
from cscc_tf.slides.source import DamagedRegion, SlideError

# A level may be this much coarser than asked for. 20x scanners differ by as much, and it lets
# a 0.263 µm scan be halved by the JPEG decoder instead of being decoded in full.
COARSER_ALLOWED = 1.08
# Up to here a resize drops or repeats the odd row, which keeps every other pixel as sharp as it was.
NEARLY_SAME_SIZE = 0.02
CHUNK = 2048
SMALLEST_DAMAGE = 256
MAX_FAILED_READS = 2000


def cheapest_level(levels: Sequence[Level], downsample: float) -> Level:
    """The level with the least to decode that still holds the detail of `downsample`."""
    enough = [level for level in levels if level.downsample <= downsample * COARSER_ALLOWED]
    return max(enough, key=lambda level: (level.stored_downsample, level.shrink), default=levels[0])


def read_square(levels: Sequence[Level], x: int, y: int, extent: int, size: int) -> Pixels:
    level = cheapest_level(levels, extent / size)
    side = max(1, round(extent / level.downsample))
    pixels = level.read(round(x / level.downsample), round(y / level.downsample), side, side)
    if side % size == 0:
        return reduced(pixels, side // size)
    if abs(side / size - 1) <= NEARLY_SAME_SIZE:
        nearest = ((np.arange(size) + 0.5) * side / size).astype(np.intp)
        words = pixels.view(np.uint32)
        return words.take(nearest, 0, mode="wrap").take(nearest, 1, mode="wrap").view(np.uint8)
    return bicubic(pixels, size)


def read_overview(
    levels: Sequence[Level], span: tuple[float, float], size: tuple[int, int]
) -> Iterator[tuple[tuple[slice, slice], Pixels, Mask]]:
    """The slide reduced to `size`, in parts: where each goes, its pixels, and which are damaged."""
    across, down = span[0] / size[0], span[1] / size[1]
    level = cheapest_level(levels, min(across, down))
    step = max(1, int(CHUNK * level.downsample / max(across, down)))
    reader = _TolerantReader(levels)
    for top in range(0, size[1], step):
        for left in range(0, size[0], step):
            right, bottom = min(left + step, size[0]), min(top + step, size[1])
            pixels, damaged = reader.read(level, (left, top, right, bottom), (across, down))
            yield np.s_[top:bottom, left:right], pixels, damaged


class _TolerantReader:
    """Narrows damage down to small squares, and fills those from a finer level where it can."""

    def __init__(self, levels: Sequence[Level]) -> None:
        self._levels = levels
        self._failures = 0

    def read(
        self, level: Level, box: tuple[int, int, int, int], scale: tuple[float, float]
    ) -> tuple[Pixels, Mask]:
        """`box` is in output pixels, each `scale` level-0 pixels across and down."""
        left, top, right, bottom = box
        width, height = right - left, bottom - top
        across, down = scale[0] / level.downsample, scale[1] / level.downsample
        try:
            field = (left * across, top * down, right * across, bottom * down)
            return _averaged(level, field, (width, height)), np.zeros((height, width), bool)
        except DamagedRegion as error:
            self._count(error)
        side = max(width * across, height * down) * level.shrink
        if side > SMALLEST_DAMAGE and max(width, height) > 1:
            return self._in_halves(level, box, scale)
        if finer := [each for each in self._levels if each.stored_downsample < level.stored_downsample]:
            return self.read(cheapest_level(finer, min(scale)), box, scale)
        return np.full((height, width, 4), WHITE, np.uint8), np.ones((height, width), bool)

    def _in_halves(
        self, level: Level, box: tuple[int, int, int, int], scale: tuple[float, float]
    ) -> tuple[Pixels, Mask]:
        left, top, right, bottom = box
        x, y = (left + right) // 2, (top + bottom) // 2
        if right - left > bottom - top:
            axis, halves = 1, ((left, top, x, bottom), (x, top, right, bottom))
        else:
            axis, halves = 0, ((left, top, right, y), (left, y, right, bottom))
        pixels, damaged = zip(*(self.read(level, half, scale) for half in halves), strict=True)
        return np.concatenate(pixels, axis), np.concatenate(damaged, axis)

    def _count(self, error: DamagedRegion) -> None:
        self._failures += 1
        if self._failures > MAX_FAILED_READS:
            raise SlideError(f"{error} Much of the slide is damaged. Copy it again, or rescan it.")


def _averaged(level: Level, field: Box, size: tuple[int, int]) -> Pixels:
    """A field of a level, whose edges may cut through pixels, averaged down to `size`."""
    x, y = math.floor(field[0]), math.floor(field[1])
    pixels = level.read(x, y, math.ceil(field[2]) - x, math.ceil(field[3]) - y)
    return averaged(pixels, (field[0] - x, field[1] - y, field[2] - x, field[3] - y), size)
