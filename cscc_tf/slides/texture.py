"""How much detail a tile holds: its focus, and the entropy of its gradient."""

import numpy as np
from numpy.typing import NDArray

from cscc_tf.slides.pyramid import Pixels

GREY_WEIGHTS = (0.299, 0.587, 0.114)


def gradient_entropy(tile: Pixels) -> float:
    """Shannon entropy, in bits, of the rounded central-difference gradient magnitude of the grey image."""
    red, green, blue = (tile[..., channel] * np.float32(GREY_WEIGHTS[channel]) for channel in range(3))
    down, across = np.gradient(red + green + blue)
    magnitude = np.minimum(np.rint(np.sqrt(down * down + across * across)), 255).astype(np.uint8)
    counts = np.bincount(magnitude.reshape(-1))
    shares = counts[counts > 0] / magnitude.size
    return float(-(shares * np.log2(shares)).sum())


def detail(tile: Pixels) -> tuple[float, float]:
    """A square tile's mean curvature in green, in grey levels, over one pixel and over four.

    Their ratio does not depend on how strong the stain is. It is 1/4 at a sharp edge, higher in fine
    texture, and falls towards 1/16 with blur.
    """
    green = tile[..., 1].astype(np.int16)
    return _curvature(green, 1), _curvature(green, 4)


def _curvature(image: NDArray[np.int16], lag: int) -> float:
    twice = image + image
    down = np.abs(image[2 * lag :] + image[: -2 * lag] - twice[lag:-lag])
    across = np.abs(image[:, 2 * lag :] + image[:, : -2 * lag] - twice[:, lag:-lag])
    return int((down.ravel() + across.ravel()).sum()) / (2 * down.size)
