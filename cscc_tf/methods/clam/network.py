"""Clustering-constrained attention, with several branches."""

import keras
import tensorflow as tf

from cscc_tf.methods.mil import messages
from cscc_tf.methods.mil.messages import Graph, branch_of_call, top_tiles
from cscc_tf.methods.mil.network import AttentionScores, BagNetwork, Tensors, dense

CLAM_TILES, CLAM_SLIDE_SHARE = 8, 0.7


@keras.saving.register_keras_serializable("cscc_tf")
class ClamMb(BagNetwork):
    """One attention branch and one tile classifier per level (Lu et al. 2021)."""

    published_width, published_dropout = 512, 0.25

    def assemble(self) -> None:
        self.project = dense(self.features, self.width, "relu")
        self.attend = AttentionScores(self.width, self.width // 2, gated=True, branches=self.classes)
        self.classify = dense(self.width, self.classes, bias=False)
        self.bias = self.add_weight(name="bias", shape=(self.classes,), initializer="zeros")
        self.classify_tiles = dense(self.width, 2 * self.classes)

    def forward(self, graph: Graph, tiles: tf.Tensor, training: bool) -> dict[str, tf.Tensor]:
        hidden = self.drop(self.project(tiles), training=training)
        branches = messages.softmax_per_slide(graph, self.attend(hidden))
        # A branch's classifier is linear, so it can come before the pooling, on far fewer numbers.
        logits = messages.pool_per_slide(graph, branches * self.classify(hidden)) + self.bias
        negative, positive = tf.split(self.classify_tiles(hidden), 2, axis=1)
        attention = branch_of_call(graph, branches, logits)
        return {
            "logits": logits,
            "attention": attention,
            "branches": branches,
            "margins": positive - negative,
        }

    def slide_losses(self, batch: Tensors, outputs: Tensors) -> tf.Tensor:
        tiles = clam_tile_loss(outputs["branches"], outputs["margins"], batch["sizes"], batch["label"])
        return CLAM_SLIDE_SHARE * super().slide_losses(batch, outputs) + (1 - CLAM_SLIDE_SHARE) * tiles


def clam_tile_loss(branches: tf.Tensor, margins: tf.Tensor, sizes: tf.Tensor, level: tf.Tensor) -> tf.Tensor:
    """Smooth hinge: the true branch's top tiles are positive; its last, and others' top, are negative."""
    levels = margins.shape[1]
    flat, branch = tf.reshape(margins, [-1]), tf.range(levels)[:, None]
    most = tf.gather(flat, top_tiles(branches, sizes, CLAM_TILES)[0] * levels + branch)
    least = tf.gather(flat, top_tiles(tf.math.reciprocal(branches), sizes, CLAM_TILES)[0] * levels + branch)
    own = (tf.nn.softplus(1 - most) + tf.nn.softplus(1 + least)) / 2
    each = tf.where(branch == level[:, None, None], own, tf.nn.softplus(1 + most))
    used = tf.sequence_mask(sizes // 2, tf.shape(each)[2], tf.float32)
    return tf.math.divide_no_nan(tf.reduce_sum(tf.reduce_mean(each, 1) * used, 1), tf.reduce_sum(used, 1))
