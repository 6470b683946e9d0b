"""A vision transformer as a Keras layer, for a GPU and for fine-tuning."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from cscc_tf.networks.tensors import Tensors
from cscc_tf.networks.vit.graph import to_graph
from cscc_tf.networks.vit.model import Vit, features


class KerasOps:
    """The methods of GraphOps, on Keras tensors of one type."""

    def __init__(self, dtype: str) -> None:
        self.dtype = dtype

    def __getattr__(self, name: str) -> Any:
        """Those that Keras has under the same name."""
        return getattr(ops, name)

    def constant(self, values: np.ndarray) -> Any:
        return ops.cast(values.astype(np.float32), self.dtype)

    def concatenate(self, parts: Sequence[Any]) -> Any:
        return ops.concatenate(parts, -1)

    def linear(self, values: Any, weight: Any) -> Any:
        return ops.matmul(values, ops.transpose(weight))

    def standardised(self, values: Any, epsilon: float) -> Any:
        values = ops.cast(values, "float32")
        centred = values - ops.mean(values, -1, keepdims=True)
        variance = ops.mean(ops.square(centred), -1, keepdims=True)
        return ops.cast(centred * ops.rsqrt(variance + epsilon), self.dtype)

    def activation(self, values: Any, name: str) -> Any:
        if name.startswith("gelu"):
            return ops.gelu(values, approximate=name == "gelu_tanh")
        return ops.silu(values) if name == "silu" else ops.relu(values)

    def attention(self, query: Any, key: Any, value: Any) -> Any:
        scores = ops.matmul(query * query.shape[3] ** -0.5, ops.swapaxes(key, 2, 3))
        return ops.matmul(ops.softmax(scores), value)

    def patches(self, images: Any, kernel: Any) -> Any:
        images, kernel = ops.transpose(images, (0, 2, 3, 1)), ops.transpose(kernel, (2, 3, 1, 0))
        maps = ops.conv(images, kernel, tuple(kernel.shape[:2]), data_format="channels_last")
        return ops.reshape(maps, (-1, maps.shape[1] * maps.shape[2], maps.shape[3]))

    def prepend(self, prefix: Any, tokens: Any) -> Any:
        return ops.concatenate(
            [ops.tile(ops.expand_dims(prefix, 0), (ops.shape(tokens)[0], 1, 1)), tokens], 1
        )

    def tokens(self, tokens: Any, start: int, stop: int) -> Any:
        return tokens[:, start:stop]


@keras.saving.register_keras_serializable("cscc_tf")
class VitLayer(keras.layers.Layer):
    """RGB tiles of `size` pixels, 0..255, to features. `vit` is a Vit as JSON."""

    def __init__(self, vit: str, size: int, **options: Any) -> None:
        super().__init__(**options)
        self.vit, self.size = Vit.model_validate_json(vit), size
        self.kept = [self.add_weight(shape, "zeros", name=name) for name, shape in self.vit.shapes.items()]
        self.built = True

    def call(self, tiles: Any) -> Any:
        weights = {weight.name: ops.cast(weight, self.compute_dtype) for weight in self.kept}
        tiles = ops.reshape(tiles, (-1, self.size, self.size, 3))
        return features(KerasOps(self.compute_dtype), self.vit, weights, tiles, self.size)

    def compute_output_shape(self, shape: Sequence[int | None]) -> tuple[int | None, int]:
        return shape[0], self.vit.width * len(self.vit.pooling.split("+"))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"vit": self.vit.model_dump_json(), "size": self.size}

    def to_graph(self) -> Any:
        return to_graph(self.vit, {weight.name: weight.numpy() for weight in self.kept}, self.size)


def to_keras(vit: Vit, weights: Tensors, size: int) -> keras.Model:
    """An encoder of float RGB tiles (n, size, size, 3), 0..255, to features (n, d)."""
    layer, tiles = VitLayer(vit.model_dump_json(), size), keras.Input((size, size, 3), name="tiles")
    layer.set_weights([weights[name] for name in vit.shapes])
    return keras.Model(tiles, layer(tiles), name="encoder")
