"""int8 for plain convolutional graphs, such as a ResNet's, in a form that no CPU's arithmetic can overflow.

An x86 CPU without VNNI adds the products of two neighbouring channels in 16 bits, and clips the sum. Weights
are scaled so that no such pair can reach that limit. One int8 graph therefore serves every CPU.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from openvino import Model
from openvino import opset13 as ops

from cscc_tf.networks.hardware import CONVOLUTIONAL, compile_for_cpu

PLAIN = CONVOLUTIONAL - {"FakeQuantize"} | {"Reshape"}
KEEP_LEVELS = ("Pad", "MaxPool")
LEVELS = 256
PAIR_LIMIT = 127  # with half a unit of rounding in each weight, 255 x 128 < 2**15


def is_plain(graph: Any) -> bool:
    """Whether the graph is made of convolutions, ReLUs, sums and pooling alone."""
    layers = graph.get_ordered_ops()
    kernels = [_source(layer, 1) for layer in layers if _is(layer, "Convolution")]
    is_known = all(layer.get_type_name() in PLAIN for layer in layers)
    return is_known and bool(kernels) and all(_is(kernel, "Constant") for kernel in kernels)


def quantised(graph: Any, tiles: Sequence[np.ndarray]) -> Any:
    """A plain graph in int8, with the range of each activation taken from these tiles."""
    graph = graph.clone()
    ranges = _ranges(graph, tiles)
    for layer, (low, high) in zip(_activations(graph), ranges, strict=True):
        _quantise_activation(layer.output(0), low, high)
    for layer in graph.get_ordered_ops():
        if _is(layer, "Convolution"):
            kernel, scale = whole_weights(_source(layer, 1).get_data())
            weights = ops.multiply(ops.convert(ops.constant(kernel), np.float32), scale)
            layer.input(1).replace_source_output(weights.output(0))
    return graph


def whole_weights(kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A kernel (outputs, inputs, height, width) as int8, and each output's scale."""
    if kernel.shape[1] % 2:  # which weights are paired then depends on the CPU
        largest = 2 * np.abs(kernel)
    else:
        pairs = kernel.reshape(len(kernel), -1, 2, *kernel.shape[2:])
        largest = np.maximum(pairs.clip(min=0).sum(2), -pairs.clip(max=0).sum(2))
    scale = np.maximum(largest.max((1, 2, 3), keepdims=True) / PAIR_LIMIT, 1e-12).astype(np.float32)
    return np.rint(kernel / scale).astype(np.int8), scale


def _activations(graph: Any) -> list[Any]:
    """The layers whose output is held in 8 bits: those that feed a convolution, and projected shortcuts."""
    found = {}
    for layer in graph.get_ordered_ops():
        if _is(layer, "Convolution"):
            source = _source(layer, 0)
            while source.get_type_name() in KEEP_LEVELS:
                source = _source(source, 0)
            found[source.get_name()] = source
        elif _is(layer, "Add") and not any(_is(_source(layer, side), "Constant") for side in (0, 1)):
            sides = [_source(layer, side) for side in (0, 1)]
            found |= {side.get_name(): side for side in sides if _is_projection(side)}
    return list(found.values())


def _is_projection(layer: Any) -> bool:
    """Whether this is the bias of a convolution that shares its input with another branch."""
    convolution = _source(layer, 0)
    shared = _is(convolution, "Convolution") and len(convolution.input_value(0).get_target_inputs()) > 1
    return _is(layer, "Add") and shared


def _ranges(graph: Any, tiles: Sequence[np.ndarray]) -> np.ndarray:
    """The lowest and the highest value of each of `_activations`."""
    graph = graph.clone()
    graph.reshape([1, *tiles[0].shape])
    axes = np.arange(4)
    ends = [
        end(layer.output(0), axes)
        for layer in _activations(graph)
        for end in (ops.reduce_min, ops.reduce_max)
    ]
    request = compile_for_cpu(Model(ends, graph.get_parameters()), "float32", 1).create_infer_request()
    seen = np.array([request.infer(tile[None]).to_tuple() for tile in tiles]).reshape(len(tiles), -1, 2)
    return np.column_stack([seen[..., 0].min(0), seen[..., 1].max(0)])


def _quantise_activation(values: Any, low: float, high: float) -> None:
    """Round to unsigned levels, one of which is exactly zero, since padding is."""
    step = max(max(high, 0) - min(low, 0), 1e-6) / (LEVELS - 1)
    low = step * round(min(low, 0) / step)
    ends = [np.float32(low), np.float32(low + step * (LEVELS - 1))]
    readers = list(values.get_target_inputs())
    rounded = ops.fake_quantize(values, *ends, *ends, LEVELS)
    for reader in readers:
        reader.replace_source_output(rounded.output(0))


def _source(layer: Any, place: int) -> Any:
    return layer.input_value(place).get_node()


def _is(layer: Any, kind: str) -> bool:
    return bool(layer.get_type_name() == kind)
