"""The array operations that encoders are written in, as nodes of an OpenVINO graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import openvino
from openvino import opset13 as ops


class GraphOps:
    """KerasOps has the same methods. Tokens are (n, count, width)."""

    def constant(self, values: np.ndarray) -> Any:
        return openvino.op.Constant(np.require(values, np.float32, ["C", "W"]), shared_memory=True)

    def reshape(self, values: Any, shape: Sequence[int]) -> Any:
        return ops.reshape(values, list(shape), False)

    def transpose(self, values: Any, order: Sequence[int]) -> Any:
        return ops.transpose(values, list(order))

    def concatenate(self, parts: Sequence[Any]) -> Any:
        return ops.concat(list(parts), -1)

    def mean(self, values: Any, axis: int | Sequence[int]) -> Any:
        return ops.reduce_mean(values, np.atleast_1d(axis), False)

    def take(self, values: Any, indices: np.ndarray, axis: int) -> Any:
        return ops.gather(values, indices, axis)

    def floor(self, values: Any) -> Any:
        return ops.floor(values)

    def clip(self, values: Any, low: float, high: float) -> Any:
        return ops.clamp(values, low, high)

    def matmul(self, left: Any, right: Any) -> Any:
        return ops.matmul(left, right, False, False)

    def linear(self, values: Any, weight: Any) -> Any:
        return ops.matmul(values, weight, False, True)

    def standardised(self, values: Any, epsilon: float) -> Any:
        return ops.mvn(values, [len(values.shape) - 1], True, epsilon, "inside_sqrt")

    def activation(self, values: Any, name: str) -> Any:
        if name.startswith("gelu"):
            return ops.gelu(values, "tanh" if name == "gelu_tanh" else "erf")
        return ops.swish(values) if name == "silu" else ops.relu(values)

    def attention(self, query: Any, key: Any, value: Any) -> Any:
        scores = ops.matmul(query, key, False, True) * self.constant(np.array(query.shape[3] ** -0.5))
        return self.matmul(ops.softmax(scores, 3), value)

    def patches(self, images: Any, kernel: Any) -> Any:
        width, _, *patch = kernel.shape
        maps = ops.convolution(images, kernel, patch, [0, 0], [0, 0], [1, 1])
        return self.reshape(self.transpose(maps, (0, 2, 3, 1)), (1, -1, width))

    def prepend(self, prefix: Any, tokens: Any) -> Any:
        return ops.concat([ops.unsqueeze(prefix, 0), tokens], 1)

    def tokens(self, tokens: Any, start: int, stop: int) -> Any:
        return ops.slice(tokens, [start], [stop], [1], [1])


def tile_input(size: int) -> tuple[Any, Any]:
    """A graph's parameter, one uint8 RGB tile, and its values in float32. Size -1 takes any tile."""
    tile = ops.parameter([1, size, size, 3], np.uint8, name="tile")
    return tile, ops.convert(tile, np.float32)
