"""What RACR-MIL and its baselines have in common, as Keras 3 models over flat batches."""

from collections.abc import Mapping
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.methods.mil.messages import Graph, graph_tensor

Tensors = Mapping[str, tf.Tensor]


def dense(inputs: int, units: int, activation: str | None = None, bias: bool = True) -> keras.layers.Dense:
    """A built layer: a network has all its weights without being called."""
    layer = keras.layers.Dense(units, activation, use_bias=bias, kernel_initializer="zeros")
    layer.build((None, inputs))
    return layer


def layer_norm(width: int) -> keras.layers.LayerNormalization:
    layer = keras.layers.LayerNormalization(epsilon=1e-5)
    layer.build((None, width))
    return layer


class Block(keras.layers.Layer):
    """A layer that makes its weights in `__init__`. It is applied through named methods, given a graph."""

    def __init__(self) -> None:
        super().__init__()
        self.built = True


class AttentionScores(Block):
    """a' tanh(V h), or gated a' (tanh(V h) * sigmoid(U h)), for each of `branches` (Ilse et al. 2018)."""

    def __init__(self, width: int, hidden: int, *, gated: bool = False, branches: int = 1, bias: bool = True):
        super().__init__()
        self.hidden = dense(width, hidden, "tanh", bias)
        self.gate = dense(width, hidden, "sigmoid", bias) if gated else None
        self.score = dense(hidden, branches, bias=False)

    def call(self, tiles: tf.Tensor) -> tf.Tensor:
        hidden = self.hidden(tiles)
        return self.score(hidden if self.gate is None else hidden * self.gate(tiles))


class BagNetwork(keras.Model):
    """Maps the tensors of `batches.pack` to `logits` and `probabilities` per slide.

    Networks that have them add `attention` and `tile_probabilities` per tile and `depth` per slide.
    """

    published_width: ClassVar[int]
    published_dropout: ClassVar[float]

    def __init__(self, features: int, classes: int, options: GradeOptions, name: str | None = None) -> None:
        super().__init__(name=name)
        self.features, self.classes, self.options = features, classes, options
        self.width = options.width or self.published_width
        self.drop = keras.layers.Dropout(
            self.published_dropout if options.dropout is None else options.dropout
        )
        self.centre = self.add_weight(name="centre", shape=(features,), initializer="zeros", trainable=False)
        self.scale = self.add_weight(name="scale", shape=(features,), initializer="ones", trainable=False)
        self.assemble()
        self.built = True

    def assemble(self) -> None:
        """Make the layers."""
        raise NotImplementedError

    def forward(self, graph: Graph, tiles: tf.Tensor, training: bool) -> dict[str, tf.Tensor]:
        raise NotImplementedError

    def call(self, batch: Tensors, training: bool = False) -> dict[str, tf.Tensor]:
        tiles = (tf.cast(batch["features"], tf.float32) - self.centre) * self.scale
        outputs = self.forward(graph_tensor(batch), tiles, training)
        return {"probabilities": tf.nn.softmax(outputs["logits"])} | outputs

    def slide_losses(self, batch: Tensors, outputs: Tensors) -> tf.Tensor:
        """One loss per slide, given the `label` in `batch`."""
        return tf.nn.sparse_softmax_cross_entropy_with_logits(batch["label"], outputs["logits"])

    def initialise(self, rng: np.random.Generator, depth: float = 0.0) -> None:
        """Start afresh in place, random streams included, so that a traced step serves every fold."""
        for variable in self.variables:
            variable.assign(_starting_value(variable, rng))

    def get_config(self) -> dict[str, Any]:
        sizes = {"features": self.features, "classes": self.classes}
        return sizes | {"options": self.options.model_dump(), "name": self.name}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "BagNetwork":
        # The networks of format 1 all have the four grades, and do not say so.
        return cls(
            config["features"],
            config.get("classes", 4),
            GradeOptions.model_validate(config["options"]),
            config["name"],
        )


def _starting_value(variable: keras.Variable, rng: np.random.Generator) -> np.ndarray:
    shape = tuple(variable.shape)
    match variable.name:
        case "kernel":
            limit = np.sqrt(6 / (np.prod(shape[:-1]) + shape[-1]))  # Glorot
            return rng.uniform(-limit, limit, shape)
        case "filters":
            return rng.uniform(-1, 1, shape) / np.sqrt(shape[0] * shape[1])
        case "prototypes" | "class_token":
            return rng.standard_normal(shape)
        case "bias" | "beta" | "centre":
            return np.zeros(shape)
        case "gamma" | "scale" | "sharpness":
            return np.ones(shape)
        case "seed_generator_state":
            return np.array([rng.integers(2**31), 0])
    raise NotImplementedError(f"no starting value for {variable.path}")
