"""What every slide format is reduced to: levels of pixels, a scale and a colour profile."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

# Images are RGBX, shape (height, width, 4), until they leave this package. The spare byte lets
# NumPy treat a pixel as one word, and lets Pillow work on the array without a copy.
Pixels = NDArray[np.uint8]
Mask = NDArray[np.bool_]
WHITE = 255


@dataclass(frozen=True)
class Level:
    """One resolution of a slide."""

    downsample: float
    """Level-0 pixels per pixel of this level."""
    read: Callable[[int, int, int, int], Pixels]
    """(x, y, width, height) in this level's pixels. White where unscanned; raises DamagedRegion."""
    shrink: int = 1
    """Above 1, the level is not stored: a stored one is reduced by this factor as it is decoded."""

    @property
    def stored_downsample(self) -> float:
        return self.downsample / self.shrink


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
    properties: Mapping[str, str] = field(default_factory=dict)
