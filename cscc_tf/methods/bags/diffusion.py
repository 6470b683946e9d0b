"""Personalised-PageRank diffusion of a similarity graph (Gasteiger et al. 2019), thinned to stay sparse."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from cscc_tf.core.executor import available_threads

SMALLEST_ENTRY = 1e-8
# Up to this size the inverse itself is quicker than following walks.
EXACT_TILES = 400
# Rows diffused together. Few need little memory, but each product also has a cost that grows with the slide.
BLOCK_ROWS, MOST_BLOCKS = 512, 128
LONGEST_WALK = 200


def diffuse(similarity: sparse.csr_array, *, restart: float, keep: int, tolerance: float) -> sparse.csr_array:
    """Each row's `keep` largest off-diagonal PageRank entries, rescaled to the row's sum in `similarity`."""
    tiles = similarity.shape[0]
    strength = similarity.sum(axis=1)
    # With D the row sums of S + I, the kernel a (I - (1 - a) D^-1/2 (S + I) D^-1/2)^-1 equals
    # a C (I - B)^-1 C for a diagonal C and a B without self-loops, whose series converges much sooner.
    slack = strength + restart
    scale = sparse.diags_array(slack**-0.5)
    step = sparse.csr_array((1 - restart) * (scale @ similarity @ scale))
    outer = np.sqrt(restart * (strength + 1) / slack)
    # Numbering linked tiles close together keeps the walks of a large slide in the processor's cache.
    order = reverse_cuthill_mckee(step, symmetric_mode=True)
    step = step[order][:, order]
    size = max(BLOCK_ROWS, tiles // MOST_BLOCKS)

    def thinned_rows(start: int) -> sparse.csr_array:
        if tiles <= EXACT_TILES:
            walks = sparse.csr_array(np.linalg.inv(np.eye(tiles) - step.toarray())[start : start + size])
        else:
            walks = sum_walks(step[start : start + size], step, tolerance)
        rows, columns = order[start + _row_of_entries(walks)], order[walks.indices]
        kernel = walks.data * outer[rows] * outer[columns]
        kernel[(rows == columns) | (kernel <= SMALLEST_ENTRY)] = 0
        entries = sparse.csr_array((kernel, columns, walks.indptr), walks.shape)
        entries.eliminate_zeros()
        return largest_per_row(entries, keep)

    with ThreadPoolExecutor(available_threads()) as pool:
        blocks = list(pool.map(thinned_rows, range(0, tiles, size)))
    thinned = sparse.vstack(blocks, format="csr")[np.argsort(order)]
    rows = _row_of_entries(thinned)
    thinned.data *= strength[rows] / thinned.sum(axis=1)[rows]
    return thinned


def sum_walks(first: sparse.csr_array, step: sparse.csr_array, tolerance: float) -> sparse.csr_array:
    """`first` (I + B + B^2 + ...), following only walks that carry `tolerance` of their row's first step."""
    floor = tolerance * first.sum(axis=1)
    terms = [first]
    while terms[-1].nnz and len(terms) < LONGEST_WALK:
        last = terms[-1]
        kept = np.flatnonzero(last.data > np.repeat(floor, np.diff(last.indptr)))
        pointers = np.searchsorted(kept, last.indptr).astype(last.indices.dtype)
        terms.append(sparse.csr_array((last.data[kept], last.indices[kept], pointers), last.shape) @ step)
    # One product adds all terms in a single pass; adding them in turn would copy the total each time.
    adder = sparse.hstack([sparse.eye_array(first.shape[0], format="csr")] * len(terms), format="csr")
    return adder @ sparse.vstack(terms, format="csr")


def largest_per_row(matrix: sparse.csr_array, keep: int) -> sparse.csr_array:
    """The `keep` largest entries of each row of a positive matrix; ties go to the lower column."""
    counts = np.diff(matrix.indptr)
    values = matrix.data.astype(np.float32)  # also makes entries tie that differ by rounding alone
    # Partitioning finds each row's cut first, so that only the survivors have to be sorted.
    padded = np.zeros((len(counts), max(counts.max(), keep)), np.float32)
    padded[np.arange(padded.shape[1]) < counts[:, None]] = values
    padded.partition(-keep)
    near = np.flatnonzero(values >= np.repeat(padded[:, -keep], counts))
    rows = np.searchsorted(matrix.indptr, near, side="right") - 1
    near = near[np.lexsort((matrix.indices[near], -values[near], rows))]
    best = np.arange(len(near)) - np.searchsorted(rows, rows) < keep
    return sparse.csr_array((matrix.data[near[best]], (rows[best], matrix.indices[near[best]])), matrix.shape)


def _row_of_entries(matrix: sparse.csr_array) -> np.ndarray:
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))
