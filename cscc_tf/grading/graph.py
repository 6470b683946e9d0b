"""The graph of one slide: tiles that lie close together, and tiles that look alike."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from cscc_tf.core.options.grade import GraphOptions
from cscc_tf.grading.diffusion import diffuse

SEMANTIC_SCALE = 0.1
SPATIAL_SCALE = 2.0
# Spare neighbours, so that all the lattice points that tie for the last place are seen.
TIE_ROOM = 12
SIMILARITY_BLOCK = 1024
# An edge whose weight underflows must stay an edge: attention uses the links and not their weights.
LIGHTEST_EDGE = 1e-30
EDGE = np.dtype([("source", "<i4"), ("target", "<i4"), ("weight", "<f4")])


def slide_graph(features: np.ndarray, cells: np.ndarray, options: GraphOptions) -> sparse.csr_array:
    """The symmetric adjacency, without self-loops. `cells` are the tiles' positions in tile widths."""
    if len(cells) == 1:
        return sparse.csr_array((1, 1))
    spatial = spatial_links(cells, options.spatial_neighbours)
    if options.links == "spatial":
        return spatial
    diffused = diffuse(
        semantic_links(features, options.semantic_neighbours),
        restart=options.restart,
        keep=options.diffused_neighbours,
        tolerance=options.tolerance,
    )
    return (_symmetric(diffused) + spatial) / 2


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


def most_similar(features: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's `count` highest cosines with other rows, and which rows those are. Exact, in blocks."""
    unit = np.array(features, np.float32)
    unit /= np.maximum(np.sqrt(np.einsum("nd,nd->n", unit, unit)), 1e-12)[:, None]
    cosine = np.full((len(unit), count), -np.inf, np.float32)
    index = np.zeros((len(unit), count), np.int32)

    def offer(block: np.ndarray, row: int, column: int) -> None:
        """Merge a block of cosines into the best so far. A row meets its columns in rising order."""
        rows = slice(row, row + len(block))
        found, where = _row_maxima(block, count)
        values, columns = np.hstack([cosine[rows], found]), np.hstack([index[rows], where + column])
        best = np.argsort(-values, axis=1, kind="stable")[:, :count]
        cosine[rows], index[rows] = np.take_along_axis(values, best, 1), np.take_along_axis(columns, best, 1)

    for row in range(0, len(unit), SIMILARITY_BLOCK):
        for column in range(row, len(unit), SIMILARITY_BLOCK):
            block = unit[row : row + SIMILARITY_BLOCK] @ unit[column : column + SIMILARITY_BLOCK].T
            if row == column:
                np.fill_diagonal(block, -np.inf)
            else:  # the cosine is symmetric, so one product serves both halves
                offer(block.T.copy(), column, row)
            offer(block, row, column)
    return cosine, index


def edge_list(adjacency: sparse.csr_array, *, self_loops: bool) -> np.ndarray:
    """Both directions of every link, ordered by target. Self-loops weigh 1."""
    if self_loops:
        adjacency = adjacency + sparse.eye_array(adjacency.shape[0], format="csr")
    entries = adjacency.sorted_indices().tocoo()
    edges = np.empty(entries.nnz, EDGE)
    edges["target"], edges["source"], edges["weight"] = entries.row, entries.col, entries.data
    return edges


def _row_maxima(block: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Spoils `block`. A few vectorised passes beat a partition, and argmax takes the first of a tie."""
    rows = np.arange(len(block))
    values, columns = np.empty((len(block), count), block.dtype), np.empty((len(block), count), np.int32)
    for place in range(count):
        columns[:, place] = block.argmax(axis=1)
        values[:, place] = block[rows, columns[:, place]]
        block[rows, columns[:, place]] = -np.inf
    return values, columns


def _links(index: np.ndarray, weight: np.ndarray) -> sparse.csr_array:
    tiles, each = index.shape
    entries = np.repeat(np.arange(tiles, dtype=np.int32), each), index.ravel().astype(np.int32)
    return _symmetric(sparse.csr_array((weight.ravel(), entries), (tiles, tiles)))


def _symmetric(matrix: sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array(matrix.maximum(matrix.T))
