"""Attention-based multiple-instance learning."""

import keras
import tensorflow as tf

from cscc_tf.methods.mil import messages
from cscc_tf.methods.mil.messages import Graph
from cscc_tf.methods.mil.network import AttentionScores, BagNetwork, dense

ABMIL_HIDDEN = 128


@keras.saving.register_keras_serializable("cscc_tf")
class Abmil(BagNetwork):
    """Attention pooling, plain or gated (Ilse et al. 2018)."""

    published_width, published_dropout = 500, 0.0

    def assemble(self) -> None:
        self.project = dense(self.features, self.width, "relu")
        self.attend = AttentionScores(self.width, ABMIL_HIDDEN, gated=self.options.model == "gated_abmil")
        self.classify = dense(self.width, self.classes)

    def forward(self, graph: Graph, tiles: tf.Tensor, training: bool) -> dict[str, tf.Tensor]:
        hidden = self.drop(self.project(tiles), training=training)
        attention = messages.softmax_per_slide(graph, self.attend(hidden))
        logits = self.classify(messages.pool_per_slide(graph, attention * hidden))
        return {"logits": logits, "attention": attention[:, 0]}
