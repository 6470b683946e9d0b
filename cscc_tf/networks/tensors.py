"""Reading PyTorch weights as NumPy arrays, without PyTorch and without running code from the file."""

import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import safetensors.numpy

from cohorts.errors import InputError
from cscc_tf.networks.weights import weight_files

Tensors = dict[str, np.ndarray]

_STORAGES = {
    "FloatStorage": np.float32,
    "HalfStorage": np.float16,
    "BFloat16Storage": ml_dtypes.bfloat16,
    "DoubleStorage": np.float64,
    "LongStorage": np.int64,
}


def read_tensors(folder: Path) -> Tensors:
    """Every tensor of a folder's safetensors or pytorch_model.bin, by name, in float32."""
    if not (files := weight_files(folder)):
        raise InputError(f"{folder} has no model.safetensors or pytorch_model.bin. Copy the whole model.")
    tensors: Tensors = {}
    for file in files:
        try:
            found = _state_dict(file) if file.suffix == ".bin" else safetensors.numpy.load_file(file)
        except Exception as error:  # a damaged pickle can raise any type
            raise InputError(
                f"{file} cannot be read as a network's weights ({error}). Copy it again, or save the "
                "network's state_dict as model.safetensors."
            ) from error
        if twice := found.keys() & tensors.keys():
            raise InputError(f"{folder} holds {min(twice)} in two files. Keep one set of weights there.")
        tensors |= {name: found.pop(name).astype(np.float32, copy=False) for name in list(found)}
    return tensors


def _state_dict(file: Path) -> Tensors:
    with zipfile.ZipFile(file) as archive:
        root = archive.namelist()[0].split("/")[0]
        found = _TensorUnpickler(archive, root).load()
    if not isinstance(found, dict) or not all(isinstance(value, np.ndarray) for value in found.values()):
        raise ValueError("it holds more than tensors by name, as a training checkpoint does")
    return found


class _TensorUnpickler(pickle.Unpickler):
    """Reads what `torch.save` writes for a state dict. A file that names any other object is refused."""

    def __init__(self, archive: zipfile.ZipFile, root: str) -> None:
        super().__init__(archive.open(f"{root}/data.pkl"))
        self.archive, self.root = archive, root
        self.storages: Tensors = {}

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda storage, start, shape, strides, *_: _view(storage, start, shape, strides)
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "torch", _ if name in _STORAGES:
                return name
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, and only tensors are loaded")

    def persistent_load(self, pid: Any) -> np.ndarray:
        _, kind, key, *_ = pid
        if key not in self.storages:
            content = bytearray(self.archive.read(f"{self.root}/data/{key}"))
            self.storages[key] = np.frombuffer(content, _STORAGES[kind])
        return self.storages[key]


def _view(storage: np.ndarray, start: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> np.ndarray:
    """Part of a storage. NumPy checks that it lies within it."""
    step = storage.itemsize
    return np.ndarray(shape, storage.dtype, storage.view(np.uint8), start * step, [step * n for n in strides])
