"""The cSCCNet authors' `.h5` files: ResNet50, average pooling, dropout and one sigmoid unit.

Keras's own loading by name leaves a layer random when its name differs, without a word. Here every
array of the file must find its place, and every place its array.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from cohorts.errors import InputError
from cohorts.problems import quoted

TILE_SIZE, WIDTH = 512, 2048
REMEDY = "Give one of the cSCCNet authors' two .h5 files, or a network built exactly as theirs."
LARGEST_ARRAY, MOST_ARRAYS = 3 * 3 * 512 * 512, 1000
LAYER_CLASSES = {
    *("Functional", "Model", "Sequential", "InputLayer", "ZeroPadding2D", "Conv2D", "BatchNormalization"),
    *("Activation", "MaxPooling2D", "Add", "GlobalAveragePooling2D", "Flatten", "Dropout", "Dense"),
}
# A file of weights alone shows its weightless layers only by their default names.
FOREIGN_LAYER = re.compile(r"global_max_pool|rescaling|resizing|center_crop|lambda|tf[._]")


class PublishedNetwork(NamedTuple):
    """A tile's score is sigmoid(encoder(tile) @ weights + bias), for RGB 0..255."""

    encoder: Any
    weights: np.ndarray
    bias: float


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Every array of a Keras 2 file of weights or of a whole model, as "layer/weight". No code is run."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. {REMEDY}")
    if not h5py.is_hdf5(path):
        raise InputError(
            f"{path} is not an HDF5 file ({path.stat().st_size:,} bytes). A small file is a Git LFS pointer "
            "or a web page: download the file itself, which has about 100 MB or more."
        )
    try:
        with h5py.File(path, "r") as file:
            if "model_config" in file.attrs:
                _check_design(json.loads(file.attrs["model_config"]))
            return _arrays(file.get("model_weights", file))
    except (OSError, RuntimeError) as error:
        raise InputError(f"{path} is damaged or cut short ({error}). Download it again.") from None
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        cause = error if isinstance(error, ValueError) else "it is not laid out as Keras 2 saves a network"
        raise InputError(f"{path} cannot be imported: {cause}. {REMEDY}") from None


def build_network(path: Path, arrays: dict[str, np.ndarray]) -> PublishedNetwork:
    """The network that `read_arrays(path)` holds. Refused unless the two match in every weight."""
    from cscc_tf.networks.backbones import load_backbone

    encoder = load_backbone("ResNet50", TILE_SIZE, pretrained=False, scaling="unit")
    places = {"/".join(weight.path.split("/")[-2:]): weight for weight in encoder.weights}
    if unloaded := [
        name for name in places if name not in arrays or arrays[name].shape != places[name].shape
    ]:
        raise InputError(
            f"{path} would leave {len(unloaded)} of ResNet50's {len(places)} weights unloaded "
            f"({quoted(unloaded)}). {REMEDY}"
        )
    head = {name: array for name, array in arrays.items() if name not in places}
    if [array.shape for array in head.values()] != [(WIDTH, 1), (1,)]:
        found = quoted(f"{name} {array.shape}" for name, array in head.items()) if head else "nothing"
        raise InputError(f"{path} must hold one sigmoid unit after ResNet50, and holds {found}. {REMEDY}")
    for name, weight in places.items():
        weight.assign(arrays[name])
    kernel, bias = head.values()
    return PublishedNetwork(encoder, kernel[:, 0], float(bias[0]))


def _names(group: h5py.Group, attribute: str) -> list[str]:
    return np.asarray(group.attrs[attribute]).astype(str).tolist()


def _arrays(root: h5py.Group) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    for layer in _names(root, "layer_names"):
        if FOREIGN_LAYER.match(layer):
            raise ValueError(f"it has a layer '{layer}', which the published network lacks")
        stored = _names(root[layer], "weight_names")
        # A network nested in another is one "layer" whose weights carry the inner layers' names.
        nested = len({name.rpartition("/")[0] for name in stored}) > 1
        for name in stored:
            *_, owner, weight = ["", *name.removesuffix(":0").split("/")]
            key = f"{owner if nested else layer}/{weight}"
            if key in arrays or len(arrays) == MOST_ARRAYS:
                raise ValueError(f"it has more weights than the published network, such as '{key}'")
            arrays[key] = _values(key, root[layer][name], root.file)
    return arrays


def _values(name: str, dataset: h5py.Dataset, file: h5py.File) -> np.ndarray:
    if dataset.file != file or dataset.external or dataset.is_virtual:
        raise ValueError(f"'{name}' is stored in another file")
    if dataset.size > LARGEST_ARRAY or dataset.dtype.kind != "f":
        raise ValueError(f"'{name}' {dataset.shape} is no weight of the published network")
    values = np.asarray(dataset, np.float32)
    if not np.isfinite(values).all():
        raise ValueError(f"'{name}' holds values that are not finite")
    return values


def _layers(model: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield model
    for layer in model["config"].get("layers", []):
        yield from _layers(layer)


def _check_design(model: dict[str, Any]) -> None:
    """What the weights' shapes cannot show: the pooling, the output, the tile size, other arithmetic."""
    activations = []
    for layer in _layers(model):
        kind, config = layer["class_name"], layer["config"]
        shape = config.get("batch_input_shape") or config.get("batch_shape") or [None, None]
        if kind not in LAYER_CLASSES:
            raise ValueError(f"it has a {kind} layer, which the published network lacks")
        if kind == "InputLayer" and shape[1] not in (None, TILE_SIZE):
            raise ValueError(f"it takes tiles of {shape[1]} px, not {TILE_SIZE}")
        if config.get("activation", "linear") != "linear":
            activations.append(config["activation"])
    if activations[-1:] != ["sigmoid"] or set(activations[:-1]) != {"relu"}:
        raise ValueError("its activations are not ReLU throughout with a sigmoid at the end")
