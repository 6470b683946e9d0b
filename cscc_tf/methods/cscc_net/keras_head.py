"""A head as a Keras 3 file, written without importing Keras, which takes longer than training the head."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from cohorts.files import atomic
from cscc_tf.methods.cscc_net.heads import Head


def save_keras_head(head: Head, path: Path) -> None:
    """What `keras.saving.load_model` reads as one dense sigmoid unit."""
    import h5py

    layers = [
        _entry("keras.layers", "InputLayer", name="features", batch_shape=[None, len(head.weights)]),
        _entry("keras.layers", "Dense", name="unit", units=1, activation="sigmoid", dtype="float32"),
    ]
    with h5py.File(weights := io.BytesIO(), "w") as file:
        file["layers/dense/vars/0"] = np.asarray(head.weights[:, None], np.float32)
        file["layers/dense/vars/1"] = np.array([head.bias], np.float32)
    members = {
        "metadata.json": json.dumps({"keras_version": "3"}).encode(),
        "config.json": json.dumps(_entry("keras", "Sequential", name="head", layers=layers)).encode(),
        "model.weights.h5": weights.getvalue(),
    }
    with atomic(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)


def _entry(module: str, kind: str, **config: Any) -> dict[str, Any]:
    return {"module": module, "class_name": kind, "config": config, "registered_name": None}
