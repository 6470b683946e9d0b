"""int8 for transformers: the dense layers alone, with a range of its own for every token.

A few tokens and channels of a transformer are hundreds of times larger than the rest, so one fixed range per
layer loses the features. Here channels are first balanced against the weights (SmoothQuant; Xiao et al.,
2023), and each token's range is taken as it passes, so no tile is clipped for being unlike the calibration.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from openvino import Model, passes
from openvino import opset13 as ops

from cscc_tf.networks.hardware import compile_for_cpu
from cscc_tf.networks.quantising import LEVELS, whole_weights

MEASURED_TILES = 4  # only each channel's mean and deviation are needed
# Every deviation is raised by this share of the mean one: a unit that the calibration leaves silent may fire.
DEVIATION_FLOOR = 0.5
TINY = np.float32(1e-9)


def has_attention(graph: Any) -> bool:
    return any(
        layer.get_type_name() in ("Softmax", "ScaledDotProductAttention")
        and len(layer.get_output_partial_shape(0)) > 2
        for layer in graph.get_ops()
    )


def dense_to_int8(graph: Any, tiles: Sequence[np.ndarray]) -> Any | None:
    """The graph with its dense layers in int8, balanced on these tiles. None if it has no such layer."""
    graph, folding = graph.clone(), passes.Manager()
    folding.register_pass(passes.ConstantFolding())
    folding.run_passes(graph)
    if not (groups := _dense_layers(graph)):
        return None
    for layers, (mean, deviation) in zip(groups, _moments(graph, tiles), strict=True):
        _quantise(layers, mean, _balance(deviation, [_matrix(layer) for layer in layers]))
    graph.validate_nodes_and_infer_types()
    return graph


def _dense_layers(graph: Any) -> list[list[Any]]:
    """The products of many tokens with a fixed matrix, grouped by the tokens that they read."""
    groups: dict[Any, list[Any]] = {}
    for layer in graph.get_ordered_ops():
        if layer.get_type_name() != "MatMul" or layer.get_attributes()["transpose_a"]:
            continue
        tokens, matrix = layer.input_values()
        is_fixed = matrix.get_node().get_type_name() == "Constant" and len(matrix.shape) == 2
        if is_fixed and any(
            side.is_dynamic or side.get_length() > 1 for side in list(tokens.partial_shape)[:-1]
        ):
            groups.setdefault((tokens.get_node().get_name(), tokens.get_index()), []).append(layer)
    return list(groups.values())


def _matrix(layer: Any) -> np.ndarray:
    """A dense layer's weights, (outputs, inputs)."""
    matrix = layer.input_value(1).get_node().data.astype(np.float32, copy=False)
    return matrix if layer.get_attributes()["transpose_b"] else matrix.T


def _moments(graph: Any, tiles: Sequence[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
    """The mean and the standard deviation of each channel that `_dense_layers` read."""
    graph, means = graph.clone(), []
    for first, *_ in _dense_layers(graph):
        tokens = ops.convert(first.input_value(0), np.float32)
        axes = np.arange(len(first.get_input_partial_shape(0)) - 1)
        means += [ops.reduce_mean(tokens, axes), ops.reduce_mean(tokens * tokens, axes)]
    measuring = Model(means, graph.get_parameters())
    measuring.reshape([1, *tiles[0].shape])
    request = compile_for_cpu(measuring, "float32", 1).create_infer_request()
    seen = [request.infer(tile[None]).to_tuple() for tile in tiles[:MEASURED_TILES]]
    found = [np.mean(values, axis=0) for values in zip(*seen, strict=True)]
    pairs = zip(found[::2], found[1::2], strict=True)
    return [(mean, np.sqrt(np.maximum(square - mean**2, 0))) for mean, square in pairs]


def _balance(deviation: np.ndarray, matrices: Sequence[np.ndarray]) -> np.ndarray:
    """What each channel is divided by, and its weights multiplied by, so that both round equally well."""
    squares = np.concatenate(matrices) ** 2
    influence = np.sqrt((squares / (squares.sum(1, keepdims=True) + TINY**2)).sum(0))
    return np.sqrt((deviation + DEVIATION_FLOOR * deviation.mean() + TINY) / (influence + TINY))


def _quantise(layers: Sequence[Any], mean: np.ndarray, balance: np.ndarray) -> None:
    """Replace layers that read the same tokens: tokens = mean + balance * (low + span * level / 255)."""
    tokens, top = layers[0].input_value(0), np.float32(LEVELS - 1)
    rows = ops.reshape(ops.convert(tokens, np.float32), [1, -1, len(mean)], False)
    balanced = ops.multiply(ops.subtract(rows, mean), 1 / balance)
    low = ops.reduce_min(balanced, [2], True)
    span = ops.maximum(ops.reduce_max(balanced, [2], True) - low, TINY)
    shares = (balanced - low) * ops.divide(np.float32(1), span)
    levels = ops.fake_quantize(shares, np.float32(0), np.float32(1), np.float32(0), top, LEVELS)
    # As a 1 x 1 convolution: without VNNI, OpenVINO's int8 matrix product is no faster than float32's.
    image = ops.transpose(ops.reshape(levels, [1, 1, -1, len(mean)], False), [0, 3, 1, 2])
    leading = ops.slice(ops.shape_of(tokens), [0], [-1], [1])
    for layer in layers:
        matrix = _matrix(layer)
        whole, scale = whole_weights((matrix * (balance / top))[:, :, None, None])
        kernel = ops.multiply(ops.convert(ops.constant(np.ascontiguousarray(whole)), np.float32), scale)
        maps = ops.convolution(image, kernel, [1, 1], [0, 0], [0, 0], [1, 1])
        sums = ops.reshape(ops.transpose(maps, [0, 2, 3, 1]), [1, -1, len(matrix)], False)
        totals = (whole.sum((1, 2, 3)) * scale.ravel() * top).astype(np.float32)
        values = ops.add(sums * span + ops.multiply(low, totals), matrix @ mean)
        values = ops.reshape(values, ops.concat([leading, ops.constant([len(matrix)], np.int64)], 0), False)
        layer.output(0).replace(ops.convert(values, layer.get_element_type()).output(0))
