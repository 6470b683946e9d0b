"""Position embeddings for another grid of patches, interpolated as PyTorch does."""

import math

import numpy as np
from PIL import Image

from cscc_tf.networks.resampling import resampling_matrix

CUBIC_SHARPNESS = -0.75  # of PyTorch's bicubic filter without antialiasing


def regridded(positions: np.ndarray, grid: int, *, antialias: bool) -> np.ndarray:
    """A square table of positions (count, width), resampled to (grid * grid, width)."""
    stored = math.isqrt(len(positions))
    if stored == grid:
        return positions
    matrix = resampling_matrix(stored, grid, Image.Resampling.BICUBIC) if antialias else _cubic(stored, grid)
    table = np.einsum("ay,bx,yxw->abw", matrix, matrix, positions.reshape(stored, stored, -1), optimize=True)
    return table.reshape(grid * grid, -1).astype(np.float32)


def _cubic(before: int, after: int) -> np.ndarray:
    """Keys' cubic convolution over four neighbours, with the edge repeated."""
    centres = (np.arange(after)[:, None] + 0.5) * before / after - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    x, a = np.abs(taps - centres), CUBIC_SHARPNESS
    weights = np.where(x <= 1, (a + 2) * x**3 - (a + 3) * x**2 + 1, a * (x**3 - 5 * x**2 + 8 * x - 4))
    return np.einsum("at,atb->ab", weights, np.eye(before)[taps.clip(0, before - 1)])
