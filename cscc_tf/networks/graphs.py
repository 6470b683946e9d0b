"""The backbones that become OpenVINO graphs directly, without TensorFlow."""

from typing import Any

from cohorts.errors import InputError
from cscc_tf.networks.weights import is_onnx, locate, split_pooling, vit_format


def direct_graph(backbone: str, size: int, *, pretrained: bool = True, seed: int = 0) -> Any | None:
    """A graph from one uint8 RGB tile to its features; None for a backbone that Keras must build."""
    path, pooling = locate(backbone, pretrained=pretrained), split_pooling(backbone)[1]
    if path is not None and is_onnx(path):
        from cscc_tf.networks.onnx_file import onnx_graph

        if not pretrained:
            raise InputError(
                f"{path}: an ONNX network cannot start from random weights. Set pretrained=true."
            )
        return onnx_graph(path, pooling, size)
    if path is not None and vit_format(path):
        from cscc_tf.networks.vit.graph import to_graph
        from cscc_tf.networks.vit.loading import load_vit

        return to_graph(*load_vit(path, pooling, pretrained=pretrained, seed=seed), size)
    if path is not None and path.is_dir() and pretrained:
        from cscc_tf.networks.resnet import resnet_graph

        return resnet_graph(path)
    return None
