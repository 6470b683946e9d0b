"""Pooling without attention."""

import keras
import tensorflow as tf

from cscc_tf.methods.mil import messages
from cscc_tf.methods.mil.messages import Graph
from cscc_tf.methods.mil.network import BagNetwork, dense


@keras.saving.register_keras_serializable("cscc_tf")
class Pooling(BagNetwork):
    """The element-wise maximum or mean of the projected tiles."""

    published_width, published_dropout = 256, 0.25

    def assemble(self) -> None:
        self.project = dense(self.features, self.width, "relu")
        self.classify = dense(self.width, self.classes)

    def forward(self, graph: Graph, tiles: tf.Tensor, training: bool) -> dict[str, tf.Tensor]:
        hidden = self.drop(self.project(tiles), training=training)
        return {"logits": self.classify(messages.pool_per_slide(graph, hidden, self.options.model))}
