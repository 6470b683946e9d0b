"""Pillow's resizing as array operations. In float32 it gives the same bytes, so features equal timm's."""

from typing import Any

import numpy as np
from PIL import Image

from cscc_tf.networks.pixels import Pixels

# Pillow's weights have 22 bits. Taken in two halves, their products with bytes add up exactly in float32.
HALF = 2**11
BLOCK = 16  # at most this many output rows share one window of input rows


def prepared(ops: Any, tiles: Any, size: int, side: int, resample: int, pixels: Pixels) -> Any:
    """Tiles (n, size, size, 3), 0..255, resized and scaled, as (n, 3, side, side)."""
    planes = ops.transpose(tiles, (0, 3, 1, 2))
    if size != side:
        planes, matrix = ops.reshape(planes, (-1, size, size)), resampling_matrix(size, side, resample)
        for _ in ("width", "height"):
            planes = _resampled_rows(ops, ops.transpose(planes, (0, 2, 1)), matrix)
        planes = ops.reshape(planes, (-1, 3, side, side))
    scale, offset = (ops.constant(np.reshape(part, (1, 3, 1, 1))) for part in (pixels.scale, pixels.offset))
    return planes * scale + offset


def resampling_matrix(before: int, after: int, resample: int) -> np.ndarray:
    """The (after, before) weights with which Pillow resizes a column of pixels."""
    identity = Image.fromarray(HALF**2 * np.eye(before, dtype=np.int32))
    return np.array(identity.resize((before, after), Image.Resampling(resample))) / HALF**2


def _resampled_rows(ops: Any, planes: Any, matrix: np.ndarray) -> Any:
    """matrix @ planes, rounded to bytes. The matrix is a narrow band, and only that is multiplied."""
    after, before = matrix.shape
    blocks = matrix.reshape(-1, max(rows for rows in range(1, BLOCK + 1) if after % rows == 0), before)
    first, last = np.array([np.flatnonzero(block.any(axis=0))[[0, -1]] for block in blocks]).T
    width = (last - first).max() + 1
    rows = np.minimum(first, before - width)[:, None] + np.arange(width)
    weights, windows = np.take_along_axis(blocks, rows[:, None], 2)[None], ops.take(planes, rows, 1)
    coarse = np.rint(weights * HALF) / HALF
    sums, rest = (ops.matmul(ops.constant(part), windows) for part in (coarse, (weights - coarse) * HALF))
    sums = sums + ops.floor(rest) * ops.constant(np.array(1 / HALF)) + ops.constant(np.array(0.5))
    return ops.reshape(ops.clip(ops.floor(sums), 0, 255), (-1, after, planes.shape[2]))
