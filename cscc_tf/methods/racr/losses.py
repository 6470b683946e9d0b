"""RACR-MIL's two ranking losses and its depth loss. Each gives one value per slide."""

import tensorflow as tf

from cscc_tf.methods.mil.messages import top_tiles

PSEUDO_LABEL_PROBABILITY = 0.6
INTER_TILES = 128
INTRA_TILES = 50
INTRA_MARGIN = 0.1
DEPTH_SCALE_MM = 2.0


def inter_grade_loss(
    ranked: tf.Tensor, probabilities: tf.Tensor, sizes: tf.Tensor, draw: tf.Tensor
) -> tf.Tensor:
    """A tile that is surely one grade worse than another should rank above it.

    `draw` holds a uniform random number per tile, which picks at most 128 tiles of each grade.
    """
    labelled = probabilities > PSEUDO_LABEL_PROBABILITY
    tiles, real = top_tiles(tf.where(labelled, draw[:, None], -1.0), sizes, INTER_TILES)
    pairs = real[:, :-1, :, None] & real[:, 1:, None, :]
    return _mean_pair_loss(ranked, tiles[:, :-1], tiles[:, 1:], pairs)


def intra_grade_loss(
    ranked: tf.Tensor, weights: tf.Tensor, probabilities: tf.Tensor, sizes: tf.Tensor
) -> tf.Tensor:
    """Of two tiles of one grade, the clearly surer one should rank higher."""
    surest, real = top_tiles(probabilities, sizes, INTRA_TILES)
    attended = tf.broadcast_to(top_tiles(weights[:, None], sizes, INTRA_TILES)[0], tf.shape(surest))
    twice = tf.reduce_any((attended[..., None] == surest[:, :, None, :]) & real[:, :, None, :], axis=-1)
    tiles, real = tf.concat([surest, attended], -1), tf.concat([real, real & ~twice], -1)

    grade = tf.range(probabilities.shape[1])[:, None]
    real &= tf.gather(tf.argmax(probabilities, axis=1, output_type=tf.int32), tiles) == grade
    sureness = tf.gather(tf.reduce_max(probabilities, axis=1), tiles)
    clearly = sureness[:, :, None, :] - sureness[..., None] > INTRA_MARGIN
    return _mean_pair_loss(ranked, tiles, tiles, clearly & real[..., None] & real[:, :, None, :])


def depth_loss(error: tf.Tensor, form: str) -> tf.Tensor:
    """Geman-McClure: quadratic for small errors in mm, and flat for large ones."""
    square = tf.square(error / DEPTH_SCALE_MM)
    return 2 * square / (square + 4) if form == "barron" else square / (square + 2)


def _mean_pair_loss(ranked: tf.Tensor, lower: tf.Tensor, higher: tf.Tensor, pairs: tf.Tensor) -> tf.Tensor:
    """Mean softplus(lower - higher) over the (slide, grade, i, j) in `pairs`; 0 for a slide with none."""
    slide, grade, i, j = tf.unstack(tf.where(pairs), 4, axis=1)
    below = tf.gather(ranked, tf.gather_nd(lower, tf.stack([slide, grade, i], 1)))
    above = tf.gather(ranked, tf.gather_nd(higher, tf.stack([slide, grade, j], 1)))
    return tf.math.unsorted_segment_mean(tf.nn.softplus(below - above), slide, tf.shape(pairs)[0])
