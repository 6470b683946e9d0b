"""Loading a vision transformer from a folder. Every weight must have its place, or none is used."""

import re
from pathlib import Path

import numpy as np

from cohorts.errors import InputError
from cscc_tf.networks.tensors import Tensors, read_tensors
from cscc_tf.networks.vit.model import Vit
from cscc_tf.networks.vit.timm_format import read_timm
from cscc_tf.networks.vit.transformers_format import read_transformers
from cscc_tf.networks.weights import Pooling, vit_format

START_DEVIATION = 0.02
# Biases that a network may do without, in all its blocks or in none.
_OPTIONAL = re.compile(r".*\.(query|key|value|proj|gate|fc1|fc2)\.bias")


def load_vit(folder: Path, pooling: Pooling | None, *, pretrained: bool, seed: int) -> tuple[Vit, Tensors]:
    """The network in a folder and its weights. `pooling` replaces its own."""
    timm = vit_format(folder) == "timm"
    tensors = read_tensors(folder) if pretrained or timm else {}
    try:
        vit, weights = (read_timm if timm else read_transformers)(folder, tensors)
    except InputError:
        raise
    except KeyError as error:
        raise _misfit(folder, f"{error.args[0]} is missing") from error
    except (ValueError, IndexError) as error:
        raise _misfit(folder, str(error)) from error
    vit = vit.model_copy(update={"pooling": pooling or vit.pooling})
    if vit.width % vit.heads or not vit.grid:
        raise _misfit(
            folder, f"{vit.heads} heads at width {vit.width}, {vit.patch}-px patches at {vit.side} px"
        )
    if "class" in vit.pooling and not vit.class_token:
        raise InputError(f"{folder}: this network has no class token. End `backbone` with #mean.")
    return vit, _checked(folder, vit, weights) if pretrained else _random_start(vit, seed)


def _checked(folder: Path, vit: Vit, weights: Tensors) -> Tensors:
    shapes = vit.shapes
    biased = {found[1] for found in map(_OPTIONAL.fullmatch, weights) if found}
    if unknown := weights.keys() - shapes.keys():
        raise _misfit(folder, f"{min(unknown)} has no place in it")
    for name, shape in shapes.items():
        optional = _OPTIONAL.fullmatch(name)
        if optional and optional[1] not in biased:
            weights[name] = np.zeros(shape, np.float32)
        if name not in weights:
            raise _misfit(folder, f"{name} is missing")
        if weights[name].shape != shape:
            raise _misfit(folder, f"{name} has shape {weights[name].shape}, not {shape}")
        if not np.isfinite(weights[name]).all():
            raise _misfit(folder, f"{name} holds values that are not finite")
    return weights


def _random_start(vit: Vit, seed: int) -> Tensors:
    rng = np.random.default_rng(seed)
    return {
        name: START_DEVIATION * rng.standard_normal(shape, np.float32)
        if len(shape) > 1
        else np.full(shape, not name.endswith(".bias"), np.float32)
        for name, shape in vit.shapes.items()
    }


def _misfit(folder: Path, fault: str) -> InputError:
    return InputError(
        f"{folder}: the weights do not fit the vision transformer that config.json describes ({fault}). "
        "Check that both files are of one model. Export any other architecture to ONNX, and name that file."
    )
