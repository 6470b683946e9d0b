"""Dual-stream multiple-instance learning."""

import keras
import tensorflow as tf

from cscc_tf.methods.mil import messages
from cscc_tf.methods.mil.messages import Graph, branch_of_call
from cscc_tf.methods.mil.network import BagNetwork, Tensors, dense


@keras.saving.register_keras_serializable("cscc_tf")
class Dsmil(BagNetwork):
    """Attention by likeness to each level's highest-scoring tile (Li et al. 2021)."""

    published_width, published_dropout = 128, 0.0

    def assemble(self) -> None:
        self.classify_tiles = dense(self.features, self.classes)
        self.queries = [dense(self.features, self.width, "relu"), dense(self.width, self.width, "tanh")]
        self.classify = dense(self.classes * self.features, self.classes)

    def forward(self, graph: Graph, tiles: tf.Tensor, training: bool) -> dict[str, tf.Tensor]:
        tile_logits, queries = self.classify_tiles(tiles), self.queries[1](self.queries[0](tiles))
        grid, real = messages.tile_grid(messages.slide_sizes(graph))
        padded = tf.where(real[..., None], tf.gather(tile_logits, grid), tf.float32.min)
        critical = tf.gather(queries, tf.gather(grid, tf.argmax(padded, axis=1), batch_dims=1))
        likeness = tf.reduce_sum(queries[:, None, :] * messages.slide_to_tiles(graph, critical), axis=-1)
        branches = messages.softmax_per_slide(graph, likeness * self.width**-0.5)
        # The map of the pooled vectors is linear, so it can come first, on far fewer numbers.
        kernel = tf.transpose(
            tf.reshape(self.classify.kernel, [self.classes, self.features, self.classes]), [1, 0, 2]
        )
        mapped = self.drop(tiles, training=training) @ tf.reshape(kernel, [self.features, -1])
        shares = tf.reduce_sum(
            branches[..., None] * tf.reshape(mapped, [-1, self.classes, self.classes]), axis=1
        )
        logits = messages.pool_per_slide(graph, shares) + self.classify.bias
        return {
            "logits": logits,
            "probabilities": tf.nn.softmax(tf.math.log_sigmoid(logits)),
            "attention": branch_of_call(graph, branches, logits),
            "critical_logits": messages.pool_per_slide(graph, tile_logits, "max"),
        }

    def slide_losses(self, batch: Tensors, outputs: Tensors) -> tf.Tensor:
        target = tf.one_hot(batch["label"], self.classes)
        bag = tf.nn.sigmoid_cross_entropy_with_logits(target, outputs["logits"])
        tile = tf.nn.sigmoid_cross_entropy_with_logits(target, outputs["critical_logits"])
        return tf.reduce_mean(bag + tile, axis=1) / 2
