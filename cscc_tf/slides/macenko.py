"""Separating and restaining haematoxylin and eosin, as the cSCCNet authors apply Macenko et al. (2009).

The arithmetic avoids BLAS: its threads would fight the reading threads, and its rounding can depend
on where in an array a pixel lies. Bounds are set with `clip`, which NumPy vectorises for scalars.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from cscc_tf.slides.pyramid import Pixels

WHITE_PERCENTILE = 90
STAINED_DENSITY = 0.15
ANGLE_PERCENTILES = (1, 99)
STRENGTH_PERCENTILE = 99
MIN_STAINED_PIXELS = 100
# Vectors closer than this cosine (a quarter of a degree) are one stain.
COINCIDING = 0.99999
PIXELS_IN_CPU_CACHE = 2**14

Floats = NDArray[np.float32]


class StainError(ValueError):
    """The pixels do not show two stains."""


@dataclass(frozen=True)
class Stains:
    """Unit optical-density vectors, their strong concentrations, and the level that counts as white."""

    haematoxylin: tuple[float, ...]
    eosin: tuple[float, ...]
    strengths: tuple[float, ...]
    white: float = 255.0

    def vector(self) -> Floats:
        return np.array([*self.haematoxylin, *self.eosin, *self.strengths, self.white], np.float32)

    @classmethod
    def from_vector(cls, vector: Sequence[float] | Floats) -> "Stains":
        """Values are rounded to float32, so that a stored vector gives the same pixels again."""
        values = np.asarray(vector, np.float32).tolist()
        return cls(tuple(values[:3]), tuple(values[3:6]), tuple(values[6:8]), values[8])


def estimate(colours: Pixels) -> Stains:
    """The stains of (n, 3) RGB pixels. Raises StainError."""
    white = white_level(colours)
    density = optical_density(colours, white)
    stained = density.compress(density.max(0) > STAINED_DENSITY, axis=1)
    if stained.shape[1] < MIN_STAINED_PIXELS:
        raise StainError(f"fewer than {MIN_STAINED_PIXELS} pixels are stained")
    return with_strengths(density, extreme_directions(stained), white)


def white_level(colours: Pixels) -> float:
    """The percentile of all values, from their histogram, interpolated as np.percentile does."""
    below = np.cumsum(Image.fromarray(colours.reshape(1, -1)).histogram())
    rank = (colours.size - 1) * WHITE_PERCENTILE / 100
    low, high = np.searchsorted(below, [np.floor(rank), np.ceil(rank)], side="right")
    return max(float(low + (high - low) * (rank % 1)), 1.0)


def optical_density(colours: Pixels, white: float) -> Floats:
    """Shape (3, n), after `white` is scaled to 255."""
    return _density_table(white).take(colours.T, mode="wrap")


@lru_cache(maxsize=256)
def _density_table(white: float) -> Floats:
    light = np.floor(np.clip(np.arange(256) * 255 / white, 1, 255))
    return (-np.log(light / 255)).astype(np.float32)


def extreme_directions(stained: Floats) -> NDArray[np.float64]:
    """The two robustly outermost directions in the densities' main plane; shape (2, 3)."""
    centred = stained - stained.mean(1, keepdims=True)
    scatter = np.array([[(first * second).sum() for second in centred] for first in centred], float)
    plane = np.linalg.eigh(scatter)[1].T[[2, 1]]
    plane *= np.where(plane[:, :1] < 0, -1, 1)
    along, across = _product(plane, stained)
    ends = _percentile(np.arctan2(across, along), ANGLE_PERCENTILES)
    return np.outer(np.cos(ends), plane[0]) + np.outer(np.sin(ends), plane[1])


def with_strengths(density: Floats, directions: NDArray[np.float64], white: float) -> Stains:
    """Name two unit vectors (haematoxylin absorbs more red) and measure how strong each stain is."""
    haematoxylin, eosin = sorted(directions.tolist(), reverse=True)
    if not abs(np.dot(haematoxylin, eosin)) < COINCIDING:
        raise StainError("the two stain vectors coincide")
    amounts = concentrations(density, haematoxylin, eosin)
    strengths = [float(_percentile(amount, STRENGTH_PERCENTILE)) for amount in amounts]
    if not min(strengths) > 0:
        raise StainError("one of the two stains is absent")
    return Stains.from_vector([*haematoxylin, *eosin, *strengths, white])


def concentrations(density: Floats, first: Sequence[float], second: Sequence[float]) -> Floats:
    """Non-negative least squares for two unit vectors, in closed form; shape (2, n)."""
    overlap = float(np.dot(first, second))
    alone = _product([first, second], density)
    jointly = (alone - overlap * alone[::-1]) / (1 - overlap**2)
    # A stain's share of the joint fit passes its fit alone exactly when the other's share is negative.
    bounded = np.minimum if overlap >= 0 else np.maximum
    return bounded(jointly, alone).clip(0, np.inf)


def restain(colours: Pixels, own: Stains, reference: Stains) -> Pixels:
    """(n, 3) RGB pixels, as they would look with the reference's stains."""
    gains = np.divide(reference.strengths, own.strengths).astype(np.float32)[:, None]
    absorption = -np.array([reference.haematoxylin, reference.eosin], np.float32).T
    restained = np.empty((len(colours), 3), np.uint8)
    for start in range(0, len(colours), PIXELS_IN_CPU_CACHE):
        part = slice(start, start + PIXELS_IN_CPU_CACHE)
        amounts = concentrations(optical_density(colours[part], own.white), own.haematoxylin, own.eosin)
        light = (np.exp(_product(absorption, amounts * gains)) * 255 + 0.5).clip(0, 255)
        for channel in range(3):
            restained[part, channel] = light[channel]
    return restained


def _percentile(values: Floats, percent: float | Sequence[float]) -> NDArray[np.float64]:
    """As np.percentile, which takes several times longer than a vectorised sort."""
    ordered = np.sort(values)
    rank = np.multiply(percent, (len(ordered) - 1) / 100)
    low, high = ordered[np.floor(rank).astype(int)], ordered[np.ceil(rank).astype(int)]
    return np.asarray(low + (high - low) * (rank % 1))


def _product(matrix: ArrayLike, rows: Floats) -> Floats:
    """`matrix @ rows`, for a tiny matrix."""
    columns = np.asarray(matrix, np.float32).T[..., None]
    total = columns[0] * rows[0]
    for index in range(1, len(rows)):
        total += columns[index] * rows[index]
    return total
