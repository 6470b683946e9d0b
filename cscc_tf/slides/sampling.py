"""Reading any field at any size from the cheapest pyramid level, in bounded memory."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cscc_tf.slides.pyramid import WHITE, Level, Mask, Pixels
from cscc_tf.slides.resizing import Box, averaged, bicubic, reduced
from cscc_tf.slides.source import DamagedRegion, EmptyBlock, SlideError

# A level may be this much coarser than asked for. 20x scanners differ by as much, and it lets
# a 0.263 µm scan be halved by the JPEG decoder instead of being decoded in full.
COARSER_ALLOWED = 1.08
# Up to here a resize drops or repeats the odd row, which keeps every other pixel as sharp as it was.
NEARLY_SAME_SIZE = 0.02
CHUNK = 2048
SMALLEST_DAMAGE = 256
MAX_FAILED_READS = 2000

Part = tuple[int, int, int, int]
"""A box in whole pixels of an overview."""


def cheapest_level(levels: Sequence[Level], downsample: float) -> Level:
    """The level with the least to decode that still holds the detail of `downsample`."""
    enough = [level for level in levels if level.downsample <= downsample * COARSER_ALLOWED]
    return max(enough, key=lambda level: (level.stored_downsample, level.shrink), default=levels[0])


def finer_levels(levels: Sequence[Level], level: Level) -> list[Level]:
    """The levels that are made from a finer stored one."""
    return [each for each in levels if each.stored_downsample < level.stored_downsample]


def read_square(levels: Sequence[Level], x: int, y: int, extent: int, size: int) -> Pixels:
    """The square of `extent` level-0 pixels at (x, y), `size` a side. A finer level mends damage."""
    level = cheapest_level(levels, extent / size)
    side = max(1, round(extent / level.downsample))
    try:
        pixels = level.read(round(x / level.downsample), round(y / level.downsample), side, side)
    except DamagedRegion:
        if finer := finer_levels(levels, level):
            return read_square(finer, x, y, extent, size)
        raise
    if side % size == 0:
        return reduced(pixels, side // size)
    if abs(side / size - 1) <= NEARLY_SAME_SIZE:
        nearest = ((np.arange(size) + 0.5) * side / size).astype(np.intp)
        words = pixels.view(np.uint32)
        return words.take(nearest, 0, mode="wrap").take(nearest, 1, mode="wrap").view(np.uint8)
    return bicubic(pixels, size)


def read_overview(
    levels: Sequence[Level], field: Box, size: tuple[int, int]
) -> Iterator[tuple[tuple[slice, slice], Pixels, Mask]]:
    """A level-0 field reduced to `size`, in parts: where each goes, its pixels, and which are damaged."""
    scale = (field[2] - field[0]) / size[0], (field[3] - field[1]) / size[1]
    level = cheapest_level(levels, min(scale))
    step = max(1, int(CHUNK * level.downsample / max(scale)))
    reader = _TolerantReader(levels, field[:2], scale)
    for top in range(0, size[1], step):
        for left in range(0, size[0], step):
            right, bottom = min(left + step, size[0]), min(top + step, size[1])
            yield np.s_[top:bottom, left:right], *reader.read(level, (left, top, right, bottom))


@dataclass
class _TolerantReader:
    """Narrows damage down to small squares, and fills those from a finer level where it can."""

    levels: Sequence[Level]
    origin: tuple[float, float]
    scale: tuple[float, float]
    """Level-0 pixels across and down for each pixel of the overview, which starts at `origin`."""
    failures: int = 0

    def read(self, level: Level, part: Part) -> tuple[Pixels, Mask]:
        width, height = part[2] - part[0], part[3] - part[1]
        try:
            return self._averaged(level, part, (width, height)), np.zeros((height, width), bool)
        except DamagedRegion as error:
            self._count(error)
        side = max(width * self.scale[0], height * self.scale[1]) / level.stored_downsample
        if side > SMALLEST_DAMAGE and max(width, height) > 1:
            return self._in_halves(level, part)
        if finer := finer_levels(self.levels, level):
            return self.read(cheapest_level(finer, min(self.scale)), part)
        return np.full((height, width, 4), WHITE, np.uint8), np.ones((height, width), bool)

    def _averaged(self, level: Level, part: Part, size: tuple[int, int]) -> Pixels:
        step, start = np.divide(self.scale, level.downsample), np.divide(self.origin, level.downsample)
        left, top, right, bottom = (start + np.reshape(part, (2, 2)) * step).ravel().tolist()
        x, y = math.floor(left), math.floor(top)
        pixels = level.read(x, y, math.ceil(right) - x, math.ceil(bottom) - y)
        return averaged(pixels, (left - x, top - y, right - x, bottom - y), size)

    def _in_halves(self, level: Level, part: Part) -> tuple[Pixels, Mask]:
        left, top, right, bottom = part
        x, y = (left + right) // 2, (top + bottom) // 2
        if right - left > bottom - top:
            axis, halves = 1, ((left, top, x, bottom), (x, top, right, bottom))
        else:
            axis, halves = 0, ((left, top, right, y), (left, y, right, bottom))
        pixels, damaged = zip(*(self.read(level, half) for half in halves), strict=True)
        return np.concatenate(pixels, axis), np.concatenate(damaged, axis)

    def _count(self, error: DamagedRegion) -> None:
        self.failures += not isinstance(error, EmptyBlock)
        if self.failures > MAX_FAILED_READS:
            raise SlideError(f"{error} Much of the slide is damaged. Copy it again, or rescan it.")
