"""An ONNX image network as an encoder's graph, with its pixel scaling and pooling."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import openvino
from openvino import opset13
from PIL import Image

from cohorts.errors import InputError
from cscc_tf.networks.dense_int8 import has_attention
from cscc_tf.networks.graph_ops import GraphOps, tile_input
from cscc_tf.networks.hardware import openvino_core
from cscc_tf.networks.pixels import Pixels, Preprocessing, required_preprocessing
from cscc_tf.networks.resampling import prepared
from cscc_tf.networks.vit.model import pooled
from cscc_tf.networks.weights import Pooling, onnx_settings_folder

TOKENS = "last_hidden_state"  # transformers' name; its `pooler_output` may come from an untrained layer
BYTES = Preprocessing(Pixels((0.0,) * 3, (1 / 255,) * 3), None, Image.Resampling.BICUBIC)


def onnx_graph(file: Path, pooling: Pooling | None, size: int) -> Any:
    """A graph from one uint8 RGB tile to its features."""
    try:
        return _wrapped(openvino_core().read_model(file), file, pooling, size)
    except (RuntimeError, openvino.frontend.GeneralFailure, openvino.frontend.OpConversionFailure) as error:
        cause = " ".join(str(error).strip().splitlines()[-2:])[:300]
        raise InputError(
            f"{file} cannot be run as an ONNX network on one tile ({cause}). Copy it again with any data "
            "files, or export it again with standard operators and a batch of one."
        ) from error


def _wrapped(body: Any, file: Path, pooling: Pooling | None, size: int) -> Any:
    ops, image = GraphOps(), body.inputs[0] if len(body.inputs) == 1 else None
    shape = [] if image is None else [n.get_length() if n.is_static else None for n in image.partial_shape]
    if image is None or len(shape) != 4 or (shape[1] not in (3, None) and shape[3] != 3):
        raise InputError(f"{file} is not an image encoder: it must take one RGB image and nothing else.")
    if shape[0] not in (1, None):  # its layers have that number built in
        raise InputError(
            f"{file} takes {shape[0]} images at once. Export it with a batch of one or a free one."
        )
    channels_last = shape[3] == 3
    height, width = shape[1:3] if channels_last else shape[2:]
    if height != width:
        raise InputError(
            f"{file} takes images of {height} x {width} px, but tiles are square. Export it again."
        )
    takes_bytes = image.element_type == openvino.Type.u8
    stated = BYTES if takes_bytes else required_preprocessing(onnx_settings_folder(file))
    fixed = height or ((stated.side or size) if has_attention(body) else None)
    side = fixed or size
    body.reshape([1, side, side, 3] if channels_last else [1, 3, side, side])
    output = _features_output(body, file)
    features = _pooled(ops, output, file, pooling, channels_last)
    tile, values = tile_input(size if fixed else -1)
    values = prepared(ops, values, size, side, stated.resample, stated.pixels)
    values = ops.transpose(values, (0, 2, 3, 1)) if channels_last else values
    body.get_parameters()[0].output(0).replace(opset13.convert(values, image.element_type).output(0))
    return openvino.Model([opset13.convert(features, np.float32)], [tile], "onnx")


def _features_output(body: Any, file: Path) -> Any:
    outputs = [output for output in body.outputs if TOKENS in output.names] or body.outputs
    if len(outputs) != 1 or "logits" in outputs[0].names:
        names = ", ".join(output.any_name for output in outputs)
        raise InputError(
            f"{file} gives {names}. Export it without a classifier and with one output, the features, or "
            f"name that output {TOKENS}."
        )
    return outputs[0].node.input_value(0)


def _pooled(ops: GraphOps, output: Any, file: Path, pooling: Pooling | None, channels_last: bool) -> Any:
    rank = len(output.partial_shape)
    if rank == 3:
        count = output.shape[1]
        prefix = count - math.isqrt(count) ** 2  # the patches form a square
        if prefix or pooling in (None, "mean"):
            return ops.concatenate(pooled(ops, output, prefix, pooling or ("class" if prefix else "mean")))
    elif rank == 4 and pooling in (None, "mean"):
        _, first, second, third = output.shape
        return ops.mean(output, (1, 2) if first == second and (channels_last or second != third) else (2, 3))
    elif rank == 2 and pooling is None:
        return output
    raise InputError(
        f"{file} gives an output of shape {output.partial_shape}, which has no "
        + (
            f"tokens for #{pooling}. Leave that out of `backbone`."
            if pooling
            else "features. Export it again."
        )
    )
