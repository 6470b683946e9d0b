"""Attention-based multiple-instance learning."""

import keras
import tensorflow as tf

from cscc_tf.methods.mil import messages
from cscc_tf.methods.mil.messages import Graph
from cscc_tf.methods.mil.network import AttentionScores, BagNetwork, Tensors, dense
from cscc_tf.methods.racr.losses import ranking_loss

ABMIL_HIDDEN = 128


@keras.saving.register_keras_serializable("cscc_tf")
class Abmil(BagNetwork):
    """Attention pooling, plain or gated (Ilse et al. 2018), with RACR-MIL's ranking losses if asked."""

    published_width, published_dropout = 500, 0.0

    def assemble(self) -> None:
        self.project = dense(self.features, self.width, "relu")
        self.attend = AttentionScores(self.width, ABMIL_HIDDEN, gated=self.options.model == "gated_abmil")
        self.classify = dense(self.width, self.classes)
        if self.options.ranks:
            self.draws = keras.random.SeedGenerator(0)

    def forward(self, graph: Graph, tiles: tf.Tensor, training: bool) -> dict[str, tf.Tensor]:
        hidden = self.drop(self.project(tiles), training=training)
        scores = self.attend(hidden)[:, 0]
        attention = messages.softmax_per_slide(graph, scores)
        logits = self.classify(messages.pool_per_slide(graph, attention[:, None] * hidden))
        outputs = {"logits": logits, "scores": scores, "attention": attention}
        if self.options.ranks:
            outputs["tile_probabilities"] = tf.stop_gradient(tf.nn.softmax(self.classify(hidden)))
        return outputs

    def slide_losses(self, batch: Tensors, outputs: Tensors) -> tf.Tensor:
        total = super().slide_losses(batch, outputs)
        return total + ranking_loss(batch, outputs, self.options, self.draws) if self.options.ranks else total
