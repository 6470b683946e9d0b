"""From a Keras encoder to OpenVINO graphs. Only training needs this; prediction reads the result."""

import logging
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from typing import Any

import numpy as np


def to_openvino(network: Any, size: int) -> Any:
    """A graph from one uint8 RGB tile to its features. It can be reshaped if the network can."""
    import openvino
    import tensorflow as tf
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    from cscc_tf.networks.vit.layer import VitLayer

    if len(network.layers) == 2 and isinstance(network.layers[1], VitLayer):
        return network.layers[1].to_graph()  # a TensorFlow graph holds at most 2 GB
    side = None if network.input_shape[1] is None else size
    signature = [tf.TensorSpec((1, side, side, 3), tf.uint8)]
    encode = tf.function(
        lambda tile: network(tf.cast(tile, tf.float32), training=False), signature, autograph=False
    )
    return openvino.convert_model(convert_variables_to_constants_v2(encode.get_concrete_function()).graph)


def to_int8(graph: Any, tiles: Sequence[np.ndarray]) -> Any:
    """Quantise a graph, with activation ranges taken from these tiles."""
    from cscc_tf.networks.dense_int8 import dense_to_int8, has_attention
    from cscc_tf.networks.quantising import is_plain, quantised

    if is_plain(graph):
        return quantised(graph, tiles)
    if has_attention(graph) and (reduced := dense_to_int8(graph, tiles)) is not None:
        return reduced
    import nncf

    nncf.set_log_level(logging.ERROR)
    graph.reshape([1, *tiles[0].shape])
    calibration = nncf.Dataset([tile[None] for tile in tiles])
    # 7-bit weights, or a CPU without VNNI would clip sums that the others do not.
    portable = nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.ENABLE)
    # NNCF draws its own progress bars and has no switch for them.
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        return nncf.quantize(
            graph,
            calibration,
            subset_size=len(tiles),
            preset=nncf.QuantizationPreset.MIXED,
            advanced_parameters=portable,
        )
