"""How much detail a tile holds: its focus, and the entropy of its gradient."""

import numpy as np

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


def sharpness(tile: Pixels, lag: int) -> float:
    """Curvature of the green channel over `lag` pixels, as a share of that over four times as many.

    A ratio does not depend on how strong the stain is. It tends to 1/16 as a tile is blurred.
    """
    green = tile[..., 1].astype(np.int16)
    return _curvature(green, lag) / max(_curvature(green, 4 * lag), 1e-6)


def _curvature(image: np.ndarray, lag: int) -> float:
    down = image[2 * lag :] + image[: -2 * lag] - 2 * image[lag:-lag]
    across = image[:, 2 * lag :] + image[:, : -2 * lag] - 2 * image[:, lag:-lag]
    return float(np.abs(down).sum(dtype=np.int64) + np.abs(across).sum(dtype=np.int64)) / (2 * down.size)
