"""The slide graph straight from its definition, with dense matrices: the reference for tests and timings."""

import numpy as np
from scipy.spatial.distance import cdist


def _largest(matrix: np.ndarray, keep: int) -> np.ndarray:
    """Each row's `keep` largest off-diagonal entries; ties go to the lower column."""
    np.fill_diagonal(matrix, 0)
    rounded, keep = matrix.astype(np.float32), min(keep, len(matrix) - 1)
    cut = np.partition(rounded, -keep, axis=1)[:, [-keep]]
    above, level = rounded > cut, rounded == cut
    return matrix * (
        above | (level & (level.cumsum(axis=1, dtype=np.int32) <= keep - above.sum(axis=1, keepdims=True)))
    )


def dense_semantic(features: np.ndarray) -> np.ndarray:
    unit = features.astype(np.float32) / np.linalg.norm(features.astype(np.float32), axis=1, keepdims=True)
    links = _largest(np.exp((unit @ unit.T - 1) / 0.1), 4).astype(float)
    return np.maximum(links, links.T)


def dense_diffusion(similarity: np.ndarray) -> np.ndarray:
    eye = np.eye(len(similarity))
    scale = (similarity + eye).sum(axis=1) ** -0.5
    kernel = 0.15 * np.linalg.inv(eye - 0.85 * scale[:, None] * (similarity + eye) * scale)
    thinned = _largest(kernel * (kernel > 1e-8), 16)
    return thinned * (similarity.sum(axis=1) / thinned.sum(axis=1))[:, None]


def dense_graph(features: np.ndarray, cells: np.ndarray) -> np.ndarray:
    diffused, spatial = (
        dense_diffusion(dense_semantic(features)),
        _largest(np.exp(-cdist(cells, cells) / 2), 8),
    )
    return (np.maximum(diffused, diffused.T) + np.maximum(spatial, spatial.T)) / 2
