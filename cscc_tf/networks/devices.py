"""Where training runs, in which precision, and how much of a batch fits there at once."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np
import psutil
import tensorflow as tf

from cohorts.errors import InputError
from cscc_tf.core.device_log import note_device
from cscc_tf.core.executor import workers_on_this_machine
from cscc_tf.networks.hardware import is_faster, tensorflow_device

# Weights, gradients and their sum, Adam's two moments, the best epoch, and a checkpoint being written.
COPIES_OF_WEIGHTS = 8
SMALLEST_PASS = 2

# Each new network is traced once, which TensorFlow takes for one function being traced again and again.
tf.get_logger().addFilter(lambda record: "tf.function retracing" not in record.getMessage())


def every_device() -> tf.distribute.Strategy:
    """All visible GPUs, or the one device that there is."""
    note_device(tensorflow_device())
    several = len(tf.config.list_logical_devices("GPU")) > 1
    return tf.distribute.MirroredStrategy() if several else tf.distribute.get_strategy()


def training_policy(precision: str) -> str:
    """The Keras dtype policy: mixed only where the hardware has 16-bit arithmetic."""
    if precision == "float32":
        return "float32"
    if gpus := tf.config.get_visible_devices("GPU"):
        details = map(tf.config.experimental.get_device_details, gpus)
        oldest = min(detail.get("compute_capability", (0, 0)) for detail in details)
        return "mixed_bfloat16" if oldest >= (8, 0) else "mixed_float16" if oldest >= (7, 0) else "float32"
    return "mixed_bfloat16" if is_faster("bfloat16") else "float32"


@contextmanager
def computing_in(network: keras.Model, policy: str) -> Iterator[None]:
    """Compute in `policy` for now, and in float32 afterwards. Pixels are always scaled in float32."""
    kept = (keras.Model, keras.layers.InputLayer, keras.layers.Rescaling, keras.layers.Resizing)
    layers = [layer for layer in network._flatten_layers() if not isinstance(layer, kept)]
    for layer in layers:
        layer.dtype_policy = policy
    try:
        yield
    finally:
        for layer in layers:
            layer.dtype_policy = "float32"


def device_memory() -> int:
    """Bytes that training may use on each device. Workers on one machine share its devices equally."""
    sharing = workers_on_this_machine()
    if tf.config.get_visible_devices("GPU"):
        from tensorflow.python.client import device_lib

        gpus = [device for device in device_lib.list_local_devices() if device.device_type == "GPU"]
        return int(0.8 * min(device.memory_limit for device in gpus) / sharing)
    # Dask knows the limits of containers and job schedulers, which the machine's own figures hide.
    from distributed.system import memory_limit

    return int(min(0.6 * memory_limit() / sharing, 0.9 * psutil.virtual_memory().available))


def bytes_per_tile(forward: Callable[[Any], Any], size: int) -> int:
    """The memory that one tile takes in a training step: about that of all its forward tensors."""
    traced = tf.function(forward, autograph=False).get_concrete_function(tf.TensorSpec((1, size, size, 3)))
    from_tile, total = {traced.inputs[0].name}, 0
    for operation in traced.graph.get_operations():
        if any(tensor.name in from_tile for tensor in operation.inputs):
            from_tile.update(tensor.name for tensor in operation.outputs)
            if operation.type not in ("Identity", "Reshape"):
                total += sum((out.shape.num_elements() or 0) * out.dtype.size for out in operation.outputs)
    return total


def passes_that_fit(
    tiles: int, per_tile: int, variables: Iterable[Any], asked: int | None, section: str
) -> int:
    """Into how many passes one device splits its share of a batch. Refuses what cannot fit."""
    memory = device_memory()
    fixed = COPIES_OF_WEIGHTS * sum(4 * math.prod(variable.shape) for variable in variables)
    most, least = (memory - fixed) // per_tile, min(SMALLEST_PASS, tiles)
    if most < least:
        raise InputError(
            f"Training needs about {(fixed + least * per_tile) / 1e9:.1f} GB for {least} tiles at a time, "
            f"and {memory / 1e9:.1f} GB are free for it. Use smaller tiles, a smaller network or more memory."
        )
    needed = math.ceil(tiles / most)
    if asked is not None and asked < needed:
        raise InputError(
            f"{section}.accumulation={asked} puts {math.ceil(tiles / asked)} tiles in memory at once, about "
            f"{(fixed + math.ceil(tiles / asked) * per_tile) / 1e9:.1f} GB, and {memory / 1e9:.1f} GB are "
            f"free for it. Set {section}.accumulation={needed}, or leave it empty."
        )
    return min(asked or needed, math.ceil(tiles / least))


def in_passes(strategy: Any, passes: int, weights: np.ndarray, *arrays: np.ndarray) -> Iterator[tuple]:
    """A batch as equal parts per pass and device: weights first. Repeats of weight 0 even them out."""
    devices = strategy.num_replicas_in_sync
    places = np.arange(passes * devices * math.ceil(len(weights) / (passes * devices)))
    weights = np.pad(weights, (0, len(places) - len(weights)))
    for parts in places.reshape(passes, devices, -1):
        if weights[parts].any():
            shares = [(weights[part], *(array[part % len(array)] for array in arrays)) for part in parts]
            yield strategy.experimental_distribute_values_from_function(
                lambda context, shares=shares: tuple(
                    map(tf.constant, shares[context.replica_id_in_sync_group])
                )
            )


def on_every_device(strategy: Any, step: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a step that takes one part from `in_passes`. Its results are summed over the devices."""
    return tf.function(lambda *part: strategy.reduce("SUM", strategy.run(step, part), None), autograph=False)


class GradientSum:
    """Gradients added up over the passes of a batch, on each device, then applied once."""

    def __init__(self, variables: list[Any]) -> None:
        self.variables = variables
        local = {"synchronization": tf.VariableSynchronization.ON_READ, "trainable": False}
        self.sums = [
            tf.Variable(tf.zeros(variable.shape), aggregation=tf.VariableAggregation.SUM, **local)
            for variable in variables
        ]

    def add(self, tape: tf.GradientTape, loss: Any) -> None:
        gradients = tape.gradient(loss, [variable.value for variable in self.variables])
        for total, gradient in zip(self.sums, gradients, strict=True):
            if gradient is not None:
                total.assign_add(tf.convert_to_tensor(gradient))

    def apply(self, optimizer: Any, adjust: Callable[[list[Any]], list[Any]] = list) -> None:
        gradients = adjust([tf.identity(total) for total in self.sums])
        if isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
            gradients = _overflowing_together(gradients)
        optimizer.apply(gradients, self.variables)
        for total in self.sums:
            total.assign(tf.zeros(total.shape))


def _overflowing_together(gradients: list[Any]) -> list[Any]:
    """The gradients, with a NaN on every device if any device has overflowed.

    Keras decides whether to skip a step before it sums the devices' gradients, and asks only one of them.
    """
    finite = tf.reduce_all([tf.reduce_all(tf.math.is_finite(gradient)) for gradient in gradients])
    flag = tf.distribute.get_replica_context().all_reduce("SUM", tf.where(finite, 0.0, math.nan))
    return [gradients[0] + flag, *gradients[1:]]


def for_policy(optimizer: keras.optimizers.Optimizer, policy: str) -> keras.optimizers.Optimizer:
    """float16 gradients vanish unless the loss is scaled."""
    return keras.optimizers.LossScaleOptimizer(optimizer) if policy == "mixed_float16" else optimizer
