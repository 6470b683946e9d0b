"""RACR-MIL's two ranking losses and its depth loss. Each gives one value per slide."""

import keras
import tensorflow as tf

from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.methods.mil.messages import top_tiles
from cscc_tf.methods.mil.network import Tensors
from cscc_tf.methods.mil.recipes import RECIPES

PSEUDO_LABEL_PROBABILITY = 0.6
INTRA_TILES = 50
INTRA_MARGIN = 0.1
DEPTH_SCALE_MM = 2.0


def ranking_loss(
    batch: Tensors, outputs: Tensors, options: GradeOptions, draws: keras.random.SeedGenerator
) -> tf.Tensor:
    """Both ranking losses, weighted, from a network's `scores`, `attention` and `tile_probabilities`."""
    ranked = outputs["scores" if options.rank_on == "scores" else "attention"]
    probabilities, sizes = outputs["tile_probabilities"], batch["sizes"]
    draw = keras.random.uniform(tf.shape(ranked), seed=draws)
    most = options.ranked_tiles or RECIPES["paper"]["ranked_tiles"]
    inter = inter_grade_loss(ranked, probabilities, sizes, draw, most)
    intra = intra_grade_loss(ranked, outputs["attention"], probabilities, sizes, draw, most)
    return batch["ranking"] * (options.inter_weight * inter + options.intra_weight * intra)


def inter_grade_loss(
    ranked: tf.Tensor, probabilities: tf.Tensor, sizes: tf.Tensor, draw: tf.Tensor, most: int
) -> tf.Tensor:
    """A tile that is surely one grade worse than another should rank above it.

    `draw` holds a uniform random number per tile, which picks the `most` tiles of each grade that are paired.
    """
    labelled = probabilities > PSEUDO_LABEL_PROBABILITY
    tiles, real = top_tiles(tf.where(labelled, draw[:, None], -1.0), sizes, most)
    pairs = real[:, :-1, :, None] & real[:, 1:, None, :]
    return _mean_pair_loss(ranked, tiles[:, :-1], tiles[:, 1:], pairs)


def intra_grade_loss(
    ranked: tf.Tensor,
    weights: tf.Tensor,
    probabilities: tf.Tensor,
    sizes: tf.Tensor,
    draw: tf.Tensor,
    most: int,
) -> tf.Tensor:
    """Of two tiles of one grade, the clearly surer one should rank higher.

    `draw` picks the `most` candidates of each grade that are paired.
    """
    surest, real = top_tiles(probabilities, sizes, INTRA_TILES)
    attended = tf.broadcast_to(top_tiles(weights[:, None], sizes, INTRA_TILES)[0], tf.shape(surest))
    twice = tf.reduce_any((attended[..., None] == surest[:, :, None, :]) & real[:, :, None, :], axis=-1)
    tiles, real = tf.concat([surest, attended], -1), tf.concat([real, real & ~twice], -1)

    grade = tf.range(probabilities.shape[1])[:, None]
    real &= tf.gather(tf.argmax(probabilities, axis=1, output_type=tf.int32), tiles) == grade
    keys = tf.where(real, tf.gather(draw, tiles), -1.0)
    drawn, place = tf.math.top_k(keys, tf.minimum(most, tf.shape(keys)[2]))
    tiles, real = tf.gather(tiles, place, batch_dims=2), drawn >= 0
    sureness = tf.gather(tf.reduce_max(probabilities, axis=1), tiles)
    clearly = sureness[:, :, None, :] - sureness[..., None] > INTRA_MARGIN
    return _mean_pair_loss(ranked, tiles, tiles, clearly & real[..., None] & real[:, :, None, :])


def depth_loss(error: tf.Tensor, form: str) -> tf.Tensor:
    """Geman-McClure: quadratic for small errors in mm, and flat for large ones."""
    square = tf.square(error / DEPTH_SCALE_MM)
    return 2 * square / (square + 4) if form == "barron" else square / (square + 2)


def _mean_pair_loss(ranked: tf.Tensor, lower: tf.Tensor, higher: tf.Tensor, pairs: tf.Tensor) -> tf.Tensor:
    """Mean softplus(lower - higher) over the (slide, grade, i, j) in `pairs`; 0 for a slide with none."""
    gaps = tf.gather(ranked, lower)[..., None] - tf.gather(ranked, higher)[:, :, None, :]
    counted = tf.cast(pairs, tf.float32)
    total = tf.reduce_sum(tf.nn.softplus(gaps) * counted, [1, 2, 3])
    return tf.math.divide_no_nan(total, tf.reduce_sum(counted, [1, 2, 3]))
