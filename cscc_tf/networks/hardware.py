"""What this machine can compute with, found without importing TensorFlow where possible."""

import shutil
from functools import cache
from typing import Any, Literal

Precision = Literal["int8", "bfloat16", "float32"]


@cache
def openvino_core() -> Any:
    import openvino

    return openvino.Core()


@cache
def has_gpu() -> bool:
    if shutil.which("nvidia-smi") is None:
        return False
    import tensorflow as tf

    return bool(tf.config.list_physical_devices("GPU"))


def reduced_precisions() -> list[Precision]:
    """The precisions below float32 that this CPU runs faster, fastest first."""
    features = openvino_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    names: dict[str, Precision] = {"INT8": "int8", "BF16": "bfloat16"}
    return [precision for name, precision in names.items() if name in features]


def feature_precision(setting: str) -> Precision:
    """The precision of cached features. Never int8, whose calibration would tie them to other patients."""
    reduced = setting == "auto" and not has_gpu() and "bfloat16" in reduced_precisions()
    return "bfloat16" if reduced else "float32"
