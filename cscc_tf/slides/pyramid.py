"""What every slide format is reduced to: levels of pixels, a scale and a colour profile."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from cscc_tf.slides.images import ImageFile

# Images are RGBX, shape (height, width, 4), until they leave this package. The spare byte lets
# NumPy treat a pixel as one word, and lets Pillow work on the array without a copy.
Pixels = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Positions = NDArray[np.int64]
WHITE = 255
ReadRegion = Callable[[int, int, int, int], Pixels]


@dataclass(frozen=True)
class Level:
    """One resolution of a slide."""

    downsample: float
    """Level-0 pixels per pixel of this level."""
    read: ReadRegion
    """(x, y, width, height) in this level's pixels. White where unscanned; raises DamagedRegion."""
    shrink: int = 1
    """Above 1, the level is not stored: a stored one is reduced by this factor as it is decoded."""

    @property
    def stored_downsample(self) -> float:
        return self.downsample / self.shrink


@dataclass(frozen=True, eq=False)
class Gaps:
    """The blocks that level 0 lacks. They are unscanned glass, unless a reduced level shows tissue there."""

    blocks: Mask
    block: tuple[float, float]
    """A block's width and height."""
    levels: tuple[Level, ...]
    """The reduced levels, as they are stored."""

    def mask(self, field: tuple[float, float, float, float], size: tuple[int, int]) -> Mask:
        """The pixels that lie in a gap, when a field of level 0 is reduced to `size`."""
        columns, rows = (
            (start + (np.arange(count) + 0.5) * (end - start) / count) // side
            for start, end, count, side in zip(field[:2], field[2:], size, self.block, strict=True)
        )
        return self.blocks.take(rows.astype(int), 0, mode="clip").take(columns.astype(int), 1, mode="clip")


@dataclass(frozen=True)
class Pyramid:
    """An open slide file."""

    format: str
    dimensions: tuple[int, int]
    levels: tuple[Level, ...]
    close: Callable[[], None]
    mpp: tuple[float, float] | None = None
    icc_profile: bytes | None = None
    offset: tuple[int, int] = (0, 0)
    gaps: Gaps | None = None
    properties: Mapping[str, str] = field(default_factory=dict)
    pictures: Positions | None = None
    """Left, top, right and bottom of each plain image, or of a core. None for a scanner's slide."""
    images: tuple["ImageFile", ...] = ()
    """The files of those pictures, where they are decoded whole."""
