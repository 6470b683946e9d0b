"""The PatchGCN baseline (Chen et al. 2021), on spatial edges."""

import keras
import tensorflow as tf

from cscc_tf.methods.mil import messages
from cscc_tf.methods.mil.messages import Graph
from cscc_tf.methods.mil.network import AttentionScores, BagNetwork, Block, dense, layer_norm

RESIDUAL_DROPOUT = 0.1
MESSAGE_EPSILON = 1e-7


class SoftmaxConvolution(Block):
    """MLP(x + the neighbours' messages, weighted per channel by a softmax of learnt sharpness)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.sharpness = self.add_weight(name="sharpness", shape=(), initializer="ones")
        self.widen, self.norm = dense(width, 2 * width), layer_norm(2 * width)
        self.narrow = dense(2 * width, width)

    def propagate(self, graph: Graph, tiles: tf.Tensor) -> tf.Tensor:
        sent = messages.from_sources(graph, tf.nn.relu(tiles) + MESSAGE_EPSILON)
        received = messages.sum_per_target(
            graph, messages.softmax_per_target(graph, sent * self.sharpness) * sent
        )
        return self.narrow(tf.nn.relu(self.norm(self.widen(tiles + received))))


@keras.saving.register_keras_serializable("cscc_tf")
class PatchGcn(BagNetwork):
    published_width, published_dropout = 128, 0.25

    def assemble(self) -> None:
        joined = 4 * self.width
        self.project = dense(self.features, self.width, "relu")
        self.convolutions = [SoftmaxConvolution(self.width) for _ in range(3)]
        self.norms = [layer_norm(self.width) for _ in range(2)]
        self.drop_residual = keras.layers.Dropout(RESIDUAL_DROPOUT)
        self.mix = dense(joined, joined, "relu")
        self.attend = AttentionScores(joined, joined, gated=True)
        self.summarise = dense(joined, joined, "relu")
        self.classify = dense(joined, self.classes)

    def forward(self, graph: Graph, tiles: tf.Tensor, training: bool) -> dict[str, tf.Tensor]:
        stages = [self.drop(self.project(tiles), training=training)]
        stages.append(self.convolutions[0].propagate(graph, stages[0]))
        for convolution, norm in zip(self.convolutions[1:], self.norms, strict=True):
            change = tf.nn.relu(norm(convolution.propagate(graph, stages[-1])))
            stages.append(self.drop_residual(stages[-1] + change, training=training))
        hidden = self.drop(self.mix(tf.concat(stages, axis=1)), training=training)
        attention = messages.softmax_per_slide(graph, self.attend(hidden))
        slide = self.summarise(messages.pool_per_slide(graph, attention * hidden))
        return {"logits": self.classify(self.drop(slide, training=training)), "attention": attention[:, 0]}
