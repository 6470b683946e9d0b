"""Random draws of a slide's tiles. They are nested, so that every use shares the tiles that it encodes."""

import zlib

import numpy as np

LEAST_SAMPLE, MOST_SAMPLE, SAMPLE_ONE_IN = 64, 256, 16
SCREEN_FROM_TILES = 100  # on fewer, the screen's own checks cost more than it saves


def lots(fingerprint: str, count: int, seed: int) -> np.ndarray:
    """A random number for each tile. Seeded by the slide's content, so no other slide can move it."""
    return np.random.default_rng([seed, zlib.crc32(fingerprint.encode())]).random(count)


def lowest(numbers: np.ndarray, cap: int | None) -> np.ndarray:
    """The rising positions of the `cap` lowest numbers."""
    return np.sort(np.argsort(numbers)[:cap])


def sample_size(count: int) -> int:
    """For a slide of `count` tiles. One that is too small to be screened is its own sample."""
    size = min(max(count // SAMPLE_ONE_IN, LEAST_SAMPLE), MOST_SAMPLE)
    return size if count >= size + SCREEN_FROM_TILES else count


def sample(fingerprint: str, count: int, seed: int, cap: int | None = None) -> np.ndarray:
    """An even random draw of a slide's tiles, whatever its outlines. By default, the one a study encodes."""
    return lowest(lots(fingerprint, count, seed), sample_size(count) if cap is None else cap)


def thinned(numbers: np.ndarray, outlined: np.ndarray, cap: int, even: int) -> tuple[np.ndarray, np.ndarray]:
    """Of the `cap` lowest numbers, the outlined ones and the `even` lowest: rising positions, and weights.

    The risk model needs outlined tiles anyway, while each other tile costs an encoding. Those that are kept
    count for the ones left out, so that the weights give the odds of the whole draw.
    """
    drawn, evenly = lowest(numbers, cap), lowest(numbers, min(even, cap))
    kept = np.union1d(evenly, drawn[outlined[drawn]])
    others = (~outlined[drawn]).sum() / max((~outlined[kept]).sum(), 1)
    return kept, np.where(outlined[kept], 1.0, others)
