"""A batch of slides as a TF-GNN graph, with one component per slide, and the operations on it."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

import tensorflow as tf

from cohorts.errors import InputError

try:
    import tensorflow_gnn as tfgnn
except ImportError as error:
    # `tf.keras` is fixed the first time that it is touched, which importing keras-hub does.
    if "TF_USE_LEGACY_KERAS" in str(error):
        raise InputError(
            "TF-GNN cannot start because keras_hub or tf.keras was loaded before cscc_tf. "
            "Restart Python and import cscc_tf first."
        ) from error
    if error.name == "tensorflow_gnn":
        raise InputError("TF-GNN is missing. Run `pip install --no-deps tensorflow-gnn==1.0.3`.") from error
    raise

TILES, LINKS = "tiles", "links"
# Edges whose two ends are gathered at once: few enough to stay in the processor's cache.
EDGE_CHUNK = 512
# Up to this size, multiplying all pairs of a slide's tiles is quicker than gathering the linked ones.
ALL_PAIRS_TILES = 400

Graph: TypeAlias = tfgnn.GraphTensor


def graph_tensor(batch: Mapping[str, tf.Tensor]) -> Graph:
    adjacency = tfgnn.Adjacency.from_indices((TILES, batch["source"]), (TILES, batch["target"]))
    links = tfgnn.EdgeSet.from_fields(
        sizes=batch["edge_sizes"], adjacency=adjacency, features={"weight": batch["weight"]}
    )
    tiles = tfgnn.NodeSet.from_fields(sizes=batch["sizes"])
    return Graph.from_pieces(node_sets={TILES: tiles}, edge_sets={LINKS: links})


def slide_sizes(graph: Graph) -> tf.Tensor:
    return graph.node_sets[TILES].sizes


def tile_grid(sizes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Tile numbers as (slide, place), padded to the largest slide, and which of them are real."""
    place = tf.range(tf.reduce_max(sizes))
    real = place < sizes[:, None]
    return tf.where(real, tf.cumsum(sizes, exclusive=True)[:, None] + place, 0), real


def top_tiles(keys: tf.Tensor, sizes: tf.Tensor, most: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The tiles highest in each column of `keys` as (slide, column, place), and which places are filled.

    A tile whose key is negative is never chosen.
    """
    grid, real = tile_grid(sizes)
    padded = tf.where(
        real[:, None, :], tf.transpose(tf.gather(tf.stop_gradient(keys), grid), [0, 2, 1]), -1.0
    )
    best, place = tf.math.top_k(padded, tf.minimum(most, tf.shape(grid)[1]))
    return tf.gather(grid, place, batch_dims=1), best >= 0


def branch_of_call(graph: Graph, branches: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """Each tile's attention in the branch of its slide's predicted level."""
    called = slide_to_tiles(graph, tf.one_hot(tf.argmax(logits, axis=1), logits.shape[1]))
    return tf.reduce_sum(branches * called, axis=1)


def softmax_per_slide(graph: Graph, scores: tf.Tensor) -> tf.Tensor:
    return tfgnn.softmax(graph, tfgnn.CONTEXT, node_set_name=TILES, feature_value=scores)


def pool_per_slide(graph: Graph, values: tf.Tensor, how: str = "sum") -> tf.Tensor:
    return tfgnn.pool(graph, tfgnn.CONTEXT, node_set_name=TILES, reduce_type=how, feature_value=values)


def slide_to_tiles(graph: Graph, values: tf.Tensor) -> tf.Tensor:
    return tfgnn.broadcast(graph, tfgnn.CONTEXT, node_set_name=TILES, feature_value=values)


def softmax_per_target(graph: Graph, scores: tf.Tensor) -> tf.Tensor:
    """As `tfgnn.softmax`, but with no gradient through the maximum, which is slow and cancels out."""
    highest = tfgnn.pool(graph, tfgnn.TARGET, edge_set_name=LINKS, reduce_type="max", feature_value=scores)
    powers = tf.exp(scores - tf.stop_gradient(from_targets(graph, highest)))
    return powers / from_targets(graph, sum_per_target(graph, powers))


def sum_per_target(graph: Graph, values: tf.Tensor) -> tf.Tensor:
    return tfgnn.pool(graph, tfgnn.TARGET, edge_set_name=LINKS, reduce_type="sum", feature_value=values)


def from_sources(graph: Graph, values: tf.Tensor) -> tf.Tensor:
    return tfgnn.broadcast(graph, tfgnn.SOURCE, edge_set_name=LINKS, feature_value=values)


def from_targets(graph: Graph, values: tf.Tensor) -> tf.Tensor:
    return tfgnn.broadcast(graph, tfgnn.TARGET, edge_set_name=LINKS, feature_value=values)


def normalised_weights(graph: Graph) -> tf.Tensor:
    """The entries of D^-1/2 (A + I) D^-1/2, given edges that hold A + I."""
    weight = graph.edge_sets[LINKS]["weight"]
    scale = tf.math.rsqrt(sum_per_target(graph, weight))
    return from_targets(graph, scale) * weight * from_sources(graph, scale)


# Broadcasting tile vectors to about 30 edges each, then pooling them, moves far more memory than the
# rest of the network. The next two operations give the same values without an (edges, width) array.


def edge_dots(graph: Graph, at_target: tf.Tensor, at_source: tf.Tensor) -> tf.Tensor:
    """For each edge, the dot product of its target's row in one array and its source's in the other."""
    ends = _ends(graph)

    @tf.custom_gradient
    def dots(left: tf.Tensor, right: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return _product(ends, upstream, right), _product(ends, upstream, left, transpose=True)

        return _dots(graph, left, right), gradient

    return dots(at_target, at_source)


def weighted_sum(graph: Graph, weights: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """For each tile, the sum over its incoming edges of the edge's weight times its source's row."""
    ends = _ends(graph)

    @tf.custom_gradient
    def total(entries: tf.Tensor, rows: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            of_entries = _dots(graph, upstream, rows)
            return of_entries, _product(ends, entries, upstream, transpose=True)

        return _product(ends, entries, rows), gradient

    return total(weights, values)


def _ends(graph: Graph) -> tf.Tensor:
    adjacency = graph.edge_sets[LINKS].adjacency
    return tf.stack([adjacency.target, adjacency.source], axis=1)


def _product(ends: tf.Tensor, entries: tf.Tensor, rows: tf.Tensor, transpose: bool = False) -> tf.Tensor:
    """Sparse times dense, for edges ordered by target. `tf.sparse`'s own kernel is many times slower."""
    tiles = tf.shape(rows, tf.int64)[0]
    matrix = tf.raw_ops.SparseTensorToCSRSparseMatrix(
        indices=tf.cast(ends, tf.int64), values=entries, dense_shape=tf.stack([tiles, tiles])
    )
    if transpose:
        matrix = tf.raw_ops.SparseMatrixTranspose(input=matrix, type=entries.dtype)
    return tf.ensure_shape(tf.raw_ops.SparseMatrixMatMul(a=matrix, b=rows), rows.shape)


def _dots(graph: Graph, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    left, right = tf.stop_gradient(left), tf.stop_gradient(right)
    return tf.cond(
        tf.reduce_max(slide_sizes(graph)) <= ALL_PAIRS_TILES,
        lambda: _dots_from_all_pairs(graph, left, right),
        lambda: _dots_in_chunks(_ends(graph), left, right),
    )


def _dots_from_all_pairs(graph: Graph, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    """A slide at a time, since TensorFlow's batched product is several times slower on a CPU."""
    sizes, links = slide_sizes(graph), graph.edge_sets[LINKS]
    tiles, edges = (tf.concat([[0], tf.cumsum(counts)], 0) for counts in (sizes, links.sizes))

    def add_slide(slide: tf.Tensor, dots: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        first, last, own = tiles[slide], tiles[slide + 1], slice(edges[slide], edges[slide + 1])
        pairs = tf.matmul(left[first:last], right[first:last], transpose_b=True)
        place = (links.adjacency.target[own] - first) * (last - first) + links.adjacency.source[own] - first
        return slide + 1, dots.write(slide, tf.gather(tf.reshape(pairs, [-1]), place))

    empty = tf.TensorArray(left.dtype, tf.size(sizes), infer_shape=False, element_shape=[None])
    return tf.while_loop(lambda slide, _: slide < tf.size(sizes), add_slide, (0, empty))[1].concat()


def _dots_in_chunks(ends: tf.Tensor, left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    count = tf.shape(ends)[0]
    padded = tf.pad(tf.transpose(ends), [[0, 0], [0, -count % EDGE_CHUNK]])
    targets, sources = tf.unstack(tf.reshape(padded, [2, -1, EDGE_CHUNK]))
    dots = tf.map_fn(
        lambda chunk: tf.reduce_sum(tf.gather(left, chunk[0]) * tf.gather(right, chunk[1]), axis=1),
        (targets, sources),
        fn_output_signature=left.dtype,
    )
    return tf.reshape(dots, [-1])[:count]
