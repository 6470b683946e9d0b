"""The graph of one slide: tiles that lie close together, and tiles that look alike."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from cscc_tf.core.options.grade import GraphOptions
from cscc_tf.methods.bags.diffusion import diffuse
from cscc_tf.methods.bags.neighbours import most_similar

SEMANTIC_SCALE = 0.1
SPATIAL_SCALE = 2.0
# Spare neighbours, so that all the lattice points that tie for the last place are seen.
TIE_ROOM = 12
# An edge whose weight underflows must stay an edge: attention uses the links and not their weights.
LIGHTEST_EDGE = 1e-30
EDGE = np.dtype([("source", "<i4"), ("target", "<i4"), ("weight", "<f4")])


def slide_graph(features: np.ndarray, cells: np.ndarray | None, options: GraphOptions) -> sparse.csr_array:
    """The symmetric adjacency, without self-loops. `cells` are the tiles' positions in tile widths.

    Without them, the graph has its semantic links alone.
    """
    if len(features) == 1:
        return sparse.csr_array((1, 1))
    spatial = (
        None
        if cells is None or options.links == "semantic"
        else spatial_links(cells, options.spatial_neighbours)
    )
    if spatial is not None and options.links == "spatial":
        return spatial
    diffused = diffuse(
        semantic_links(features, options.semantic_neighbours),
        restart=options.restart,
        keep=options.diffused_neighbours,
        tolerance=options.tolerance,
    )
    return _symmetric(diffused) if spatial is None else (_symmetric(diffused) + spatial) / 2


def spatial_links(cells: np.ndarray, neighbours: int) -> sparse.csr_array:
    """exp(-distance / 2) to each tile's nearest tiles; ties go to the lower index."""
    distance, index = KDTree(cells).query(cells, k=min(len(cells), neighbours + 1 + TIE_ROOM))
    distance[index == np.arange(len(cells))[:, None]] = np.inf
    order = np.lexsort((index, distance.round(6)))[:, : min(neighbours, len(cells) - 1)]
    weight = np.exp(-np.take_along_axis(distance, order, 1) / SPATIAL_SCALE)
    return _links(np.take_along_axis(index, order, 1), np.maximum(weight, LIGHTEST_EDGE))


def semantic_links(features: np.ndarray, neighbours: int) -> sparse.csr_array:
    """exp(-(1 - cosine) / 0.1) to each tile's most similar tiles; ties go to the lower index."""
    cosine, index = most_similar(features, min(neighbours, len(features) - 1))
    return _links(index, np.exp((cosine.astype(np.float64) - 1) / SEMANTIC_SCALE))


def edge_list(adjacency: sparse.csr_array, *, self_loops: bool) -> np.ndarray:
    """Both directions of every link, ordered by target. Self-loops weigh 1."""
    if self_loops:
        adjacency = adjacency + sparse.eye_array(adjacency.shape[0], format="csr")
    entries = adjacency.sorted_indices().tocoo()
    edges = np.empty(entries.nnz, EDGE)
    edges["target"], edges["source"], edges["weight"] = entries.row, entries.col, entries.data
    return edges


def _links(index: np.ndarray, weight: np.ndarray) -> sparse.csr_array:
    tiles, each = index.shape
    entries = np.repeat(np.arange(tiles, dtype=np.int32), each), index.ravel().astype(np.int32)
    return _symmetric(sparse.csr_array((weight.ravel(), entries), (tiles, tiles)))


def _symmetric(matrix: sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array(matrix.maximum(matrix.T))
