"""One core of a tissue microarray as a slide of its own. Everything outside its disc is white."""

from functools import partial

import numpy as np

from cscc_tf.slides.descriptions import Core
from cscc_tf.slides.pyramid import WHITE, Level, Pixels, Pyramid

CORE = "core"


def core_of(array: Pyramid, core: Core) -> Pyramid:
    """Positions count from the corner of the square around the disc. Closing it closes the array."""
    side, left, top = 2 * core.radius, core.x - core.radius, core.y - core.radius
    return Pyramid(
        format=CORE,
        dimensions=(side, side),
        levels=tuple(
            Level(each.downsample, partial(_read, each, core), each.shrink) for each in array.levels
        ),
        close=array.close,
        mpp=array.mpp,
        icc_profile=array.icc_profile,
        offset=(array.offset[0] - left, array.offset[1] - top),
        pictures=np.array([[0, 0, side, side]]),
    )


def _read(level: Level, core: Core, x: int, y: int, width: int, height: int) -> Pixels:
    left, top = (round((middle - core.radius) / level.downsample) for middle in (core.x, core.y))
    # A core at the array's edge has a square that starts before it.
    skip_x, skip_y = min(width, max(0, -left - x)), min(height, max(0, -top - y))
    pixels = np.full((height, width, 4), WHITE, np.uint8)
    if skip_x < width and skip_y < height:
        pixels[skip_y:, skip_x:] = level.read(
            left + x + skip_x, top + y + skip_y, width - skip_x, height - skip_y
        )
    radius = core.radius / level.downsample
    across, down = (
        (np.arange(start, start + count) + 0.5 - radius) ** 2 for start, count in ((x, width), (y, height))
    )
    pixels[across > (radius**2 - down)[:, None]] = WHITE
    return pixels
