"""timm's plain ResNets (He et al. 2016) as OpenVINO graphs, straight from their weights: no TensorFlow."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
from openvino import Model
from openvino import opset13 as ops
from safetensors.numpy import load_file

ARCHITECTURES = ("resnet18", "resnet34", "resnet50", "resnet101", "resnet152")
BATCH_NORM_EPSILON = 1e-5


def resnet_graph(folder: Path) -> Any | None:
    """A graph from one uint8 RGB tile of any size to its features. None if `folder` holds another network."""
    config, file = json.loads((folder / "config.json").read_bytes()), folder / "model.safetensors"
    is_plain = config.get("architecture") in ARCHITECTURES and not config.get("model_args")
    if not (is_plain and "pretrained_cfg" in config and file.is_file()):
        return None
    layers = _Layers(load_file(file))
    mean, std = (255 * np.array(config["pretrained_cfg"][name]) for name in ("mean", "std"))
    tile = ops.parameter([1, -1, -1, 3], np.uint8)
    values = ops.transpose(ops.convert(tile, np.float32), np.array([0, 3, 1, 2]))
    values = ops.add(ops.multiply(values, _per_channel(1 / std)), _per_channel(-mean / std))
    values = ops.relu(layers.convolution(values, "conv1", "bn1", stride=2))
    values = ops.max_pool(values, [2, 2], [1, 1], [1, 1], [1, 1], [3, 3]).output(0)
    for stage in range(1, 5):
        blocks = (f"layer{stage}.{number}" for number in count())
        for block in takewhile(lambda name: layers.has(f"{name}.conv1"), blocks):
            values = layers.block(values, block, stride=2 if stage > 1 and block.endswith(".0") else 1)
    return Model([ops.reduce_mean(values, np.array([2, 3]))], [tile])


@dataclass(frozen=True)
class _Layers:
    """Layers under timm's names."""

    weights: Mapping[str, np.ndarray]

    def has(self, layer: str) -> bool:
        return f"{layer}.weight" in self.weights

    def block(self, values: Any, name: str, stride: int) -> Any:
        """A residual block, which takes its stride in its first 3 x 3 convolution."""
        strides = (1, stride, 1) if self.has(f"{name}.conv3") else (stride, 1)
        branch = values
        for number, step in enumerate(strides, 1):
            branch = self.convolution(branch, f"{name}.conv{number}", f"{name}.bn{number}", step)
            branch = ops.relu(branch) if number < len(strides) else branch
        if self.has(f"{name}.downsample.0"):
            values = self.convolution(values, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return ops.relu(ops.add(branch, values))

    def convolution(self, values: Any, name: str, norm: str, stride: int) -> Any:
        """A convolution with its batch normalisation folded in."""
        gamma, beta, mean, variance = (
            self.weights[f"{norm}.{part}"].astype(np.float32)
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gamma / np.sqrt(variance + BATCH_NORM_EPSILON)
        kernel = self.weights[f"{name}.weight"].astype(np.float32) * scale[:, None, None, None]
        padding = [kernel.shape[-1] // 2] * 2
        values = ops.convolution(values, ops.constant(kernel), [stride] * 2, padding, padding, [1, 1])
        return ops.add(values, _per_channel(beta - mean * scale))


def _per_channel(values: np.ndarray) -> Any:
    return ops.constant(values.astype(np.float32).reshape(1, -1, 1, 1))
