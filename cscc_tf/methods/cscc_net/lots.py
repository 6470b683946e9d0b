"""Random draws of a slide's tiles. They are nested, so that every use shares the tiles that it encodes."""

import zlib

import numpy as np

SAMPLE_TILES = 256


def lots(fingerprint: str, count: int, seed: int) -> np.ndarray:
    """A random number for each tile. Seeded by the slide's content, so no other slide can move it."""
    return np.random.default_rng([seed, zlib.crc32(fingerprint.encode())]).random(count)


def lowest(numbers: np.ndarray, cap: int | None) -> np.ndarray:
    """The rising positions of the `cap` lowest numbers."""
    return np.sort(np.argsort(numbers)[:cap])


def sample(fingerprint: str, count: int, seed: int, cap: int = SAMPLE_TILES) -> np.ndarray:
    """An even random sample of a slide's tiles, whatever its outlines. A study encodes it in any case."""
    return lowest(lots(fingerprint, count, seed), cap)
