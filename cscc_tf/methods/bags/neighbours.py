"""Each tile's most similar tiles: among all of a small slide, and among nearby clusters of a large one."""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np
from scipy import sparse

from cscc_tf.networks.half import widened

# Up to this size, comparing every pair costs no more than clustering first.
EXACT_TILES = 5000
CLUSTER_TILES = 192
SEARCHED_CLUSTERS = 8
# The clusters need only be rough, so they come from a few steps of k-means on a sample.
CLUSTERING_STEPS, SAMPLED_PER_CLUSTER = 3, 24
# Tiles compared at once. It bounds the memory, whatever the size of the slide.
BLOCK = 1024

Pairs = Iterator[tuple[np.ndarray, np.ndarray]]


def most_similar(features: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's `count` highest cosines with other rows, and which rows those are.

    Ties go to the lower row. Should the search meet too few rows, the cosine of the rest is -inf.
    """
    unit = np.empty(features.shape, np.float32)
    for block, source in zip(_blocks(unit), _blocks(features), strict=True):
        block[:] = _normalised(widened(source))
    cosine = np.full((len(unit), count), -np.inf, np.float32)
    index = np.full((len(unit), count), -1, np.int32)

    def offer(block: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
        """Merge a block of cosines into the best so far."""
        found, places = _row_maxima(block, count)
        known, offered = index[rows], columns[places]
        found[(offered[:, :, None] == known[:, None, :]).any(axis=2)] = -np.inf
        values, tiles = np.hstack([cosine[rows], found]), np.hstack([known, offered])
        best = np.lexsort((tiles, -values))[:, :count]
        cosine[rows], index[rows] = np.take_along_axis(values, best, 1), np.take_along_axis(tiles, best, 1)

    for rows, columns in _all_pairs(len(unit)) if len(unit) <= EXACT_TILES else _likely_pairs(unit):
        left = unit[rows]
        if rows is columns:
            block = left @ left.T  # NumPy computes only one half of this
            np.fill_diagonal(block, -np.inf)
        else:  # the cosine is symmetric, so one product serves both sides
            block = left @ unit[columns].T
            offer(block.T.copy(), columns, rows)
        offer(block, rows, columns)
    return cosine, index.clip(0)


def _all_pairs(tiles: int) -> Pairs:
    return combinations_with_replacement(_blocks(np.arange(tiles)), 2)


def _likely_pairs(unit: np.ndarray) -> Pairs:
    """Each cluster's tiles with each other, and with the tiles that have it among their nearest clusters."""
    centres = _cluster_centres(unit)
    nearest = _nearest_centres(unit, centres, SEARCHED_CLUSTERS)
    for members, visitors in zip(
        _by_cluster(nearest[:, :1], len(centres)), _by_cluster(nearest[:, 1:], len(centres)), strict=True
    ):
        yield from combinations_with_replacement(_blocks(members), 2)
        yield from ((rows, columns) for rows in _blocks(visitors) for columns in _blocks(members))


def _cluster_centres(unit: np.ndarray) -> np.ndarray:
    """Spherical k-means, from a fixed seed so that a slide always gets the same graph."""
    clusters = len(unit) // CLUSTER_TILES
    sample = unit[np.random.default_rng(0).permutation(len(unit))[: clusters * SAMPLED_PER_CLUSTER]]
    centres, tiles = sample[:clusters], np.arange(len(sample))
    for _ in range(CLUSTERING_STEPS):
        places = _nearest_centres(sample, centres, 1)[:, 0], tiles
        members = sparse.csr_array((np.ones(len(sample), np.float32), places), (clusters, len(sample)))
        centres = _normalised(members @ sample)
    return centres


def _nearest_centres(unit: np.ndarray, centres: np.ndarray, count: int) -> np.ndarray:
    return np.vstack([_row_maxima(block @ centres.T, count)[1] for block in _blocks(unit)])


def _by_cluster(chosen: np.ndarray, clusters: int) -> list[np.ndarray]:
    """For each cluster, the rows of `chosen` that name it, in rising order."""
    rows = np.argsort(chosen, axis=None, kind="stable") // chosen.shape[1]
    return np.split(rows, np.cumsum(np.bincount(chosen.ravel(), minlength=clusters))[:-1])


def _blocks(rows: np.ndarray) -> list[np.ndarray]:
    return [rows[start : start + BLOCK] for start in range(0, len(rows), BLOCK)]


def _normalised(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.sqrt(np.einsum("nd,nd->n", rows, rows)), 1e-12)[:, None]


def _row_maxima(block: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Spoils `block`. A few vectorised passes beat a partition, and argmax takes the first of a tie."""
    rows = np.arange(len(block))
    values, columns = np.empty((len(block), count), block.dtype), np.empty((len(block), count), np.int32)
    for place in range(count):
        columns[:, place] = block.argmax(axis=1)
        values[:, place] = block[rows, columns[:, place]]
        block[rows, columns[:, place]] = -np.inf
    return values, columns
