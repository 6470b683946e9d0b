"""The baselines that pool a bag without a graph: max, mean, ABMIL, gated ABMIL, CLAM-MB and DSMIL."""

import keras
import tensorflow as tf

from cscc_tf.grading import messages
from cscc_tf.grading.losses import top_tiles
from cscc_tf.grading.messages import Graph
from cscc_tf.grading.metrics import CLASSES
from cscc_tf.grading.network import AttentionScores, BagNetwork, Tensors, dense

ABMIL_HIDDEN = 128
CLAM_TILES, CLAM_SLIDE_SHARE = 8, 0.7


@keras.saving.register_keras_serializable("cscc_tf")
class Pooling(BagNetwork):
    """The element-wise maximum or mean of the projected tiles."""

    published_width, published_dropout = 256, 0.25

    def assemble(self) -> None:
        self.project = dense(self.features, self.width, "relu")
        self.classify = dense(self.width, CLASSES)

    def forward(self, graph: Graph, tiles: tf.Tensor, training: bool) -> dict[str, tf.Tensor]:
        hidden = self.drop(self.project(tiles), training=training)
        return {"logits": self.classify(messages.pool_per_slide(graph, hidden, self.options.model))}


@keras.saving.register_keras_serializable("cscc_tf")
class Abmil(BagNetwork):
    """Attention pooling, plain or gated (Ilse et al. 2018)."""

    published_width, published_dropout = 500, 0.0

    def assemble(self) -> None:
        self.project = dense(self.features, self.width, "relu")
        self.attend = AttentionScores(self.width, ABMIL_HIDDEN, gated=self.options.model == "gated_abmil")
        self.classify = dense(self.width, CLASSES)

    def forward(self, graph: Graph, tiles: tf.Tensor, training: bool) -> dict[str, tf.Tensor]:
        hidden = self.drop(self.project(tiles), training=training)
        attention = messages.softmax_per_slide(graph, self.attend(hidden))
        logits = self.classify(messages.pool_per_slide(graph, attention * hidden))
        return {"logits": logits, "attention": attention[:, 0]}


@keras.saving.register_keras_serializable("cscc_tf")
class ClamMb(BagNetwork):
    """One attention branch and one tile classifier per grade (Lu et al. 2021)."""

    published_width, published_dropout = 512, 0.25

    def assemble(self) -> None:
        self.project = dense(self.features, self.width, "relu")
        self.attend = AttentionScores(self.width, self.width // 2, gated=True, branches=CLASSES)
        self.classify = dense(self.width, CLASSES, bias=False)
        self.bias = self.add_weight(name="bias", shape=(CLASSES,), initializer="zeros")
        self.classify_tiles = dense(self.width, 2 * CLASSES)

    def forward(self, graph: Graph, tiles: tf.Tensor, training: bool) -> dict[str, tf.Tensor]:
        hidden = self.drop(self.project(tiles), training=training)
        branches = messages.softmax_per_slide(graph, self.attend(hidden))
        # A branch's classifier is linear, so it can come before the pooling, on far fewer numbers.
        logits = messages.pool_per_slide(graph, branches * self.classify(hidden)) + self.bias
        negative, positive = tf.split(self.classify_tiles(hidden), 2, axis=1)
        attention = _branch_of_call(graph, branches, logits)
        return {
            "logits": logits,
            "attention": attention,
            "branches": branches,
            "margins": positive - negative,
        }

    def slide_losses(self, batch: Tensors, outputs: Tensors) -> tf.Tensor:
        tiles = clam_tile_loss(outputs["branches"], outputs["margins"], batch["sizes"], batch["grade"])
        return CLAM_SLIDE_SHARE * super().slide_losses(batch, outputs) + (1 - CLAM_SLIDE_SHARE) * tiles


def clam_tile_loss(branches: tf.Tensor, margins: tf.Tensor, sizes: tf.Tensor, grade: tf.Tensor) -> tf.Tensor:
    """Smooth hinge: the true branch's top tiles are positive; its last, and others' top, are negative."""
    flat, branch = tf.reshape(margins, [-1]), tf.range(CLASSES)[:, None]
    most = tf.gather(flat, top_tiles(branches, sizes, CLAM_TILES)[0] * CLASSES + branch)
    least = tf.gather(flat, top_tiles(tf.math.reciprocal(branches), sizes, CLAM_TILES)[0] * CLASSES + branch)
    own = (tf.nn.softplus(1 - most) + tf.nn.softplus(1 + least)) / 2
    each = tf.where(branch == grade[:, None, None], own, tf.nn.softplus(1 + most))
    used = tf.sequence_mask(sizes // 2, tf.shape(each)[2], tf.float32)
    return tf.math.divide_no_nan(tf.reduce_sum(tf.reduce_mean(each, 1) * used, 1), tf.reduce_sum(used, 1))


@keras.saving.register_keras_serializable("cscc_tf")
class Dsmil(BagNetwork):
    """Attention by likeness to each grade's highest-scoring tile (Li et al. 2021)."""

    published_width, published_dropout = 128, 0.0

    def assemble(self) -> None:
        self.classify_tiles = dense(self.features, CLASSES)
        self.queries = [dense(self.features, self.width, "relu"), dense(self.width, self.width, "tanh")]
        self.classify = dense(CLASSES * self.features, CLASSES)

    def forward(self, graph: Graph, tiles: tf.Tensor, training: bool) -> dict[str, tf.Tensor]:
        tile_logits, queries = self.classify_tiles(tiles), self.queries[1](self.queries[0](tiles))
        grid, real = messages.tile_grid(messages.slide_sizes(graph))
        padded = tf.where(real[..., None], tf.gather(tile_logits, grid), tf.float32.min)
        critical = tf.gather(queries, tf.gather(grid, tf.argmax(padded, axis=1), batch_dims=1))
        likeness = tf.reduce_sum(queries[:, None, :] * messages.slide_to_tiles(graph, critical), axis=-1)
        branches = messages.softmax_per_slide(graph, likeness * self.width**-0.5)
        # The map of the pooled vectors is linear, so it can come first, on far fewer numbers.
        kernel = tf.transpose(tf.reshape(self.classify.kernel, [CLASSES, self.features, CLASSES]), [1, 0, 2])
        mapped = self.drop(tiles, training=training) @ tf.reshape(kernel, [self.features, -1])
        shares = tf.reduce_sum(branches[..., None] * tf.reshape(mapped, [-1, CLASSES, CLASSES]), axis=1)
        logits = messages.pool_per_slide(graph, shares) + self.classify.bias
        return {
            "logits": logits,
            "probabilities": tf.nn.softmax(tf.math.log_sigmoid(logits)),
            "attention": _branch_of_call(graph, branches, logits),
            "critical_logits": messages.pool_per_slide(graph, tile_logits, "max"),
        }

    def slide_losses(self, batch: Tensors, outputs: Tensors) -> tf.Tensor:
        target = tf.one_hot(batch["grade"], CLASSES)
        bag = tf.nn.sigmoid_cross_entropy_with_logits(target, outputs["logits"])
        tile = tf.nn.sigmoid_cross_entropy_with_logits(target, outputs["critical_logits"])
        return tf.reduce_mean(bag + tile, axis=1) / 2


def _branch_of_call(graph: Graph, branches: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """Each tile's attention in the branch of its slide's predicted grade."""
    called = messages.slide_to_tiles(graph, tf.one_hot(tf.argmax(logits, axis=1), CLASSES))
    return tf.reduce_sum(branches * called, axis=1)
