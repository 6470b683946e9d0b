"""What this machine can compute with, found without importing TensorFlow where possible."""

import math
import shutil
import time
from functools import cache
from typing import Any, Literal

import numpy as np

Precision = Literal["int8", "bfloat16", "float32"]

CAPABILITIES: dict[Precision, str] = {"int8": "INT8", "bfloat16": "BF16"}
CONVOLUTIONAL = {"Parameter", "Constant", "Result", "Convert", "Transpose", "Multiply", "Add", "Subtract"}
CONVOLUTIONAL |= {"Convolution", "Relu", "Pad", "MaxPool", "ReduceMean", "FakeQuantize"}
# A reduced precision must take at most this share of float32's time.
FAST_ENOUGH = 0.9
TIMED_RUNS, TIMED_CHANNELS, TIMED_SIDE, TIMED_LAYERS = 10, 128, 16, 3


@cache
def openvino_core() -> Any:
    import openvino

    return openvino.Core()


def compile_for_cpu(graph: Any, precision: Precision, threads: int) -> Any:
    """Compile an OpenVINO graph so that each of `threads` requests runs on one core."""
    options = {
        "INFERENCE_PRECISION_HINT": "bf16" if precision == "bfloat16" else "f32",
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
        "NUM_STREAMS": threads,
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,
    }
    if precision == "int8" and is_convolutional(graph):
        # Or each residual sum is made a kernel of its own, which the convolution feeds in float32.
        options["SNIPPETS_MODE"] = "DISABLE"
    return openvino_core().compile_model(graph, "CPU", options)


def is_convolutional(graph: Any) -> bool:
    """Whether the graph is made of convolutions, ReLUs, sums and pooling alone, so takes any batch."""
    return all(layer.get_type_name() in CONVOLUTIONAL for layer in graph.get_ops())


@cache
def gpu_names() -> tuple[str, ...]:
    """The model of each GPU that TensorFlow can use."""
    if shutil.which("nvidia-smi") is None:
        return ()
    import tensorflow as tf

    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return tuple(detail.get("device_name", "unnamed") for detail in details)


def has_gpu() -> bool:
    return bool(gpu_names())


@cache
def cpu_device() -> str:
    """This CPU, as the console and run.json name it."""
    return f"CPU ({openvino_core().get_property('CPU', 'FULL_DEVICE_NAME').strip()})"


def tensorflow_device(most: int | None = None) -> str:
    """The first `most` GPUs, or the CPU if there is none, as the console and run.json name them."""
    if not (names := gpu_names()[:most]):
        return cpu_device()
    return f"{'GPU' if len(names) == 1 else f'{len(names)} GPUs'} ({', '.join(dict.fromkeys(names))})"


def reduced_precisions() -> list[Precision]:
    """The precisions below float32 that this CPU runs faster, int8 first."""
    return [precision for precision in CAPABILITIES if is_faster(precision)]


def float_precision(setting: str) -> Precision:
    """This machine's fastest precision that needs no calibration."""
    return "bfloat16" if setting == "auto" and not has_gpu() and is_faster("bfloat16") else "float32"


def is_faster(precision: Precision) -> bool:
    return time_share(precision) <= FAST_ENOUGH


@cache
def time_share(precision: Precision) -> float:
    """A reduced precision's time, as a share of float32's. Some CPUs list one that they only simulate."""
    if CAPABILITIES[precision] not in openvino_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        return math.inf
    names: tuple[Precision, ...] = (precision, "float32")
    requests = {name: compile_for_cpu(_convolutions(name), name, 1).create_infer_request() for name in names}
    pixels = np.ones((1, TIMED_CHANNELS, TIMED_SIDE, TIMED_SIDE), np.float32)
    # Each run takes about a millisecond, so the shortest is one that no other process interrupted.
    best = dict.fromkeys(names, math.inf)
    for name in names * TIMED_RUNS:
        start = time.perf_counter()
        requests[name].infer(pixels, share_inputs=True, share_outputs=True)
        best[name] = min(best[name], time.perf_counter() - start)
    return best[precision] / best["float32"]


def _convolutions(precision: Precision) -> Any:
    """A few layers like those of a ResNet. For int8 they are quantised as an encoder's are."""
    import openvino
    from openvino import opset13 as ops

    def quantised(values: Any, low: float, levels: int) -> Any:
        ends = [np.float32(low), np.float32(1)] * 2
        return ops.fake_quantize(values, *ends, levels) if precision == "int8" else values

    values = pixels = ops.parameter([1, TIMED_CHANNELS, TIMED_SIDE, TIMED_SIDE], np.float32)
    kernel = np.random.default_rng(0).uniform(-1, 1, (TIMED_CHANNELS, TIMED_CHANNELS, 3, 3))
    for _ in range(TIMED_LAYERS):
        weights = quantised(ops.constant(kernel.astype(np.float32)), -1, 255)
        values = ops.relu(ops.convolution(quantised(values, 0, 256), weights, *[[1, 1]] * 4))
    return openvino.Model([values], [pixels])
