"""What another scanner might make of the same tissue."""

from io import BytesIO

import numpy as np
from PIL import Image, ImageFilter

BLUR_PIXELS = 0.5
JPEG_QUALITY = 75


def rescanned(tile: np.ndarray, variant: int) -> np.ndarray:
    """The tile with harder compression (even variants) or with softer optics (odd ones)."""
    image = Image.fromarray(tile)
    if variant % 2:
        return np.array(image.filter(ImageFilter.GaussianBlur(BLUR_PIXELS)))
    image.save(compressed := BytesIO(), "JPEG", quality=JPEG_QUALITY)
    return np.array(Image.open(compressed))
