"""Batch normalisation for training: one fused kernel, and inference statistics measured afterwards.

Keras 3 builds the layer from float32 arithmetic, which costs more time and memory than the convolutions
around it. Its moving averages also trail the weights by hundreds of steps, so that a short run would
leave a network that is right only in training mode.
"""

from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np
import tensorflow as tf


@dataclass(eq=False)
class Moments:
    """The mean and variance of the batch that each layer was last traced with."""

    layers: dict[str, Any] = field(default_factory=dict)
    latest: dict[str, tuple[Any, Any]] = field(default_factory=dict)

    def adopt(self, batches: list[dict[str, tuple[Any, Any]]]) -> None:
        """Make the average over these batches the layers' inference statistics."""
        for key in batches[0]:
            mean, variance = np.mean([batch[key] for batch in batches], axis=0)
            self.layers[key].moving_mean.assign(mean)
            self.layers[key].moving_variance.assign(variance)


class FusedNormalization(keras.layers.Layer):
    """Runs another layer's normalisation, on that layer's own variables."""

    def __init__(self, original: Any, moments: Moments) -> None:
        super().__init__(name=original.name, autocast=False)
        self.original, self.moments, self.key = original, moments, str(len(moments.layers))
        moments.layers[self.key] = original
        self.built = True

    def compute_output_spec(self, inputs: Any, **_: Any) -> Any:
        return keras.KerasTensor(inputs.shape, self.original.compute_dtype)

    def call(self, inputs: Any, training: bool = False, mask: None = None) -> Any:
        layer, width = self.original, inputs.shape[-1]
        flat = inputs.shape.rank != 4
        outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            tf.reshape(inputs, (-1, 1, 1, width)) if flat else inputs,
            layer.gamma.value if layer.scale else tf.ones(width),
            layer.beta.value if layer.center else tf.zeros(width),
            None if training else layer.moving_mean.value,
            None if training else layer.moving_variance.value,
            epsilon=layer.epsilon,
            is_training=bool(training),
        )
        self.moments.latest[self.key] = mean, variance
        return tf.reshape(outputs, tf.shape(inputs)) if flat else outputs


def with_fused_normalization(network: keras.Model) -> tuple[keras.Model, Moments]:
    """The same network, sharing all its variables, which never updates its moving statistics itself."""
    moments = Moments()

    def replaced(layer: Any) -> Any:
        if not isinstance(layer, keras.layers.BatchNormalization):
            return layer
        channels_last = layer.axis in (-1, layer.input_spec.ndim - 1)
        return FusedNormalization(layer, moments) if channels_last else layer

    if not any(isinstance(layer, keras.layers.BatchNormalization) for layer in network._flatten_layers()):
        return network, moments
    return keras.models.clone_model(network, clone_function=replaced, recursive=True), moments
