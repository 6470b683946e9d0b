"""A vision transformer as an OpenVINO graph."""

from typing import Any

import openvino

from cscc_tf.networks.graph_ops import GraphOps, tile_input
from cscc_tf.networks.tensors import Tensors
from cscc_tf.networks.vit.model import Vit, features


def to_graph(vit: Vit, weights: Tensors, size: int) -> Any:
    """A graph from one uint8 RGB tile to its features. It shares the weights' memory."""
    ops, (tile, values) = GraphOps(), tile_input(size)
    constants = {name: ops.constant(weight) for name, weight in weights.items()}
    return openvino.Model([features(ops, vit, constants, values, size)], [tile], "vit")
