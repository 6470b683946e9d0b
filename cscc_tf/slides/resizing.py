"""Resizing RGBX pixels."""

import numpy as np
from PIL import Image

from cscc_tf.slides.pyramid import Pixels

try:
    import cykooz_resizer as simd
except ImportError:  # It has no wheel for Linux on ARM.
    simd = None

Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""


def reduced(pixels: Pixels, factor: int) -> Pixels:
    """The mean of each square of `factor` pixels a side."""
    return pixels if factor == 1 else np.asarray(_as_image(pixels).reduce(factor))


def averaged(pixels: Pixels, box: Box, size: tuple[int, int]) -> Pixels:
    """A box, whose edges may cut through pixels, averaged down to `size`."""
    return np.asarray(_as_image(pixels).resize(size, Image.Resampling.BOX, box))


def bicubic(pixels: Pixels, size: int) -> Pixels:
    """A square, resampled with anti-aliasing. Both libraries use one filter, and differ only in rounding."""
    if simd is None:
        return np.asarray(_as_image(pixels).resize((size, size), Image.Resampling.BICUBIC))
    source = simd.ImageData(len(pixels), len(pixels), simd.PixelType.U8x4, pixels.tobytes())
    target = simd.ImageData(size, size, simd.PixelType.U8x4)
    options = simd.ResizeOptions(simd.ResizeAlg.convolution(simd.FilterType.catmull_rom), use_alpha=False)
    simd.Resizer().resize(source, target, options)
    return np.frombuffer(target.get_buffer(), np.uint8).reshape(size, size, 4)


def _as_image(pixels: Pixels) -> Image.Image:
    height, width, _ = pixels.shape
    return Image.frombuffer("RGBX", (width, height), pixels, "raw", "RGBX", 0, 1)
