"""RACR-MIL (Choudhary et al. 2023): graph layers, attention pooling, cosine prototypes and a depth head."""

import keras
import numpy as np
import tensorflow as tf

from cscc_tf.methods.mil import messages
from cscc_tf.methods.mil.messages import Graph
from cscc_tf.methods.mil.network import AttentionScores, BagNetwork, Block, Tensors, dense
from cscc_tf.methods.racr import losses

NORM_EPSILON = 1e-8


def unit(vectors: tf.Tensor) -> tf.Tensor:
    square = tf.reduce_sum(tf.square(vectors), axis=-1, keepdims=True)
    return vectors * tf.math.rsqrt(tf.maximum(square, NORM_EPSILON**2))


class GraphLayer(Block):
    """H + ReLU(G H W). G is the normalised adjacency, or one head of attention over the neighbours."""

    def __init__(self, width: int, learnt: bool) -> None:
        super().__init__()
        self.width, self.learnt = width, learnt
        self.value = dense(width, width, bias=False)
        if learnt:
            self.query, self.key = dense(width, width, bias=False), dense(width, width, bias=False)

    def edge_weights(self, graph: Graph, tiles: tf.Tensor) -> tf.Tensor:
        if not self.learnt:
            return messages.normalised_weights(graph)
        # (h Q)(h K)' is h (Q K') h', which maps the tiles once and not twice.
        both = tf.matmul(self.query.kernel, self.key.kernel, transpose_b=True) * self.width**-0.5
        return messages.softmax_per_target(graph, messages.edge_dots(graph, tiles @ both, tiles))

    def propagate(self, graph: Graph, tiles: tf.Tensor) -> tf.Tensor:
        weights = self.edge_weights(graph, tiles)
        return tiles + tf.nn.relu(messages.weighted_sum(graph, weights, self.value(tiles)))


class CosineClassifier(Block):
    """Logits from the cosine between a linear map of the input and one prototype per grade."""

    def __init__(self, width: int, classes: int, temperature: float) -> None:
        super().__init__()
        self.temperature = temperature
        self.embed = dense(width, width, bias=False)
        self.prototypes = self.add_weight(name="prototypes", shape=(classes, width), initializer="ones")

    def call(self, vectors: tf.Tensor) -> tf.Tensor:
        prototypes = unit(tf.convert_to_tensor(self.prototypes))
        return tf.matmul(unit(self.embed(vectors)), prototypes, transpose_b=True) / self.temperature


@keras.saving.register_keras_serializable("cscc_tf")
class RacrMil(BagNetwork):
    published_width, published_dropout = 256, 0.25

    def assemble(self) -> None:
        width, options = self.width, self.options
        self.project = dense(self.features, width, "relu")
        # The second layer feeds only the depth head.
        count = 0 if options.edges == "none" else 1 + options.depth
        self.graph_layers = [GraphLayer(width, options.edges == "learnt") for _ in range(count)]
        self.attend = AttentionScores(width, width, bias=False)
        self.classify = CosineClassifier(width, self.classes, options.temperature)
        self.draws = keras.random.SeedGenerator(0)
        if options.depth:
            self.attend_depth = AttentionScores(width, width, bias=False)
            self.regress = dense(width, 1)

    def initialise(self, rng: np.random.Generator, depth: float = 0.0) -> None:
        super().initialise(rng)
        if self.options.depth:
            # The depth loss is flat far from the truth, so the head starts at the median depth.
            self.regress.set_weights([np.zeros((self.width, 1)), np.array([depth])])

    def forward(self, graph: Graph, tiles: tf.Tensor, training: bool) -> dict[str, tf.Tensor]:
        hidden = self.drop(self.project(tiles), training=training)
        if self.graph_layers:
            hidden = self.graph_layers[0].propagate(graph, hidden)
        scores = self.attend(hidden)[:, 0]
        attention, directions = messages.softmax_per_slide(graph, scores), unit(hidden)
        outputs = {
            "logits": self.classify(messages.pool_per_slide(graph, attention[:, None] * directions)),
            "scores": scores,
            "attention": attention,
            "tile_probabilities": tf.stop_gradient(tf.nn.softmax(self.classify(directions))),
        }
        return outputs | ({"depth": self._depth(graph, hidden)} if self.options.depth else {})

    def _depth(self, graph: Graph, hidden: tf.Tensor) -> tf.Tensor:
        if self.graph_layers:
            hidden = self.graph_layers[1].propagate(graph, hidden)
        attention = messages.softmax_per_slide(graph, self.attend_depth(hidden))
        return self.regress(messages.pool_per_slide(graph, attention * hidden))[:, 0]

    def slide_losses(self, batch: Tensors, outputs: Tensors) -> tf.Tensor:
        options, total = self.options, super().slide_losses(batch, outputs)
        if options.ranking:
            total += losses.ranking_loss(batch, outputs, options, self.draws)
        if options.depth:
            missed = losses.depth_loss(outputs["depth"] - batch["depth"], options.depth_loss)
            total += options.depth_weight * batch["depth_share"] * missed
        return total
