"""A slide's pixels as JPEG squares, at every zoom."""

import weakref
from contextlib import suppress
from typing import Any

import numpy as np
import simplejpeg

from cohorts.errors import InputError
from cscc_tf.slides.colour import for_images
from cscc_tf.slides.pyramid import WHITE, Pixels
from cscc_tf.slides.reader import DamagedRegion, SlideSource, open_slide

SIDE, QUALITY = 512, 85
# A wider square is read in parts, since a slide without a pyramid would have to be held whole.
LARGEST_AT_ONCE = 4096


class SlideImage:
    """An open slide. It closes when the last request lets go of it."""

    def __init__(self, source: SlideSource) -> None:
        self.source, self.slide = source, open_slide(source, scattered=True)
        self._to_srgb = self.slide.to_srgb and for_images(self.slide.to_srgb, remember=True)
        weakref.finalize(self, self.slide.close)
        self.levels = max(0, (max(self.slide.dimensions) - 1) // SIDE).bit_length()
        """How often the slide must be halved to fit one square."""

    def geometry(self) -> dict[str, Any]:
        """What the browser needs to ask for squares. `bounds` is the scanned area in level-0 pixels."""
        slide = self.slide
        (left, top), (right, bottom) = (max(0, start) for start in slide.offset), slide.dimensions
        if left or top:
            right = left + int(slide.properties.get("openslide.bounds-width", right - left))
            bottom = top + int(slide.properties.get("openslide.bounds-height", bottom - top))
        return {"bounds": [left, top, right, bottom], "mpp": slide.mpp, "levels": self.levels}

    def square(self, level: int, column: int, row: int) -> bytes:
        """One square of the slide, after halving it `level` times."""
        if level > self.levels:
            raise InputError(f"The slide has no level {level}.")
        extent = SIDE << level
        return self.jpeg(column * extent, row * extent, extent, SIDE)

    def jpeg(self, x: int, y: int, extent: int, size: int) -> bytes:
        """The square of `extent` level-0 pixels at (x, y), `size` a side. Damaged parts are white."""
        width, height = self.slide.dimensions
        if x >= width or y >= height or not 0 < extent <= SIDE << self.levels:
            raise InputError("That square lies outside the slide.")
        if extent <= LARGEST_AT_ONCE:
            with suppress(DamagedRegion):
                # Dropping the spare byte would take as long as decoding, and the encoder does not mind it.
                pixels = self.slide.read_raw(x, y, extent, size)
                return _encoded(self._to_srgb(pixels) if self._to_srgb else pixels, "RGBX")
        return _encoded(self._in_parts(x, y, extent, size), "RGB")

    def _in_parts(self, x: int, y: int, extent: int, size: int) -> Pixels:
        step, (width, height) = extent / size, self.slide.dimensions
        across, down = (min(size, int(np.ceil(left / step))) for left in (width - x, height - y))
        pixels = np.full((size, size, 3), WHITE, np.uint8)
        field = x, y, x + across * step, y + down * step
        pixels[:down, :across] = self.slide.overview(field, (across, down))[0]
        return pixels


def _encoded(pixels: Pixels, layout: str) -> bytes:
    return simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), QUALITY, layout, "420")
