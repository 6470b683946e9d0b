"""Running an encoder over tiles, with reading overlapped: OpenVINO on a CPU, TensorFlow on a GPU."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from cscc_tf.core.executor import available_threads
from cscc_tf.networks.hardware import (
    Precision,
    compile_for_cpu,
    cpu_device,
    is_convolutional,
    openvino_core,
    tensorflow_device,
)
from cscc_tf.networks.read_ahead import Value, read_ahead

Read = Callable[[int], np.ndarray | None]
GPU_BATCH = 16
# One tile this small takes less time to compute than the weights take to fetch.
SMALL_SIDE, SMALL_BATCH = 64, 8


class Engine(Protocol):
    width: int
    device: str

    def stream(self, read: Read, indices: Iterable[int]) -> Iterator[np.ndarray | None]:
        """The features of each tile, in order; None where `read` lost the tile."""


def _threaded(work: Callable[[int], Value], indices: Iterable[int], ahead: int) -> Iterator[Value]:
    with ThreadPoolExecutor(available_threads()) as pool:
        yield from read_ahead(pool, work, indices, ahead)


class CpuEngine:
    """Each core reads and encodes tiles alone, so no core waits and no result depends on their number.

    `many` promises long streams, in which small tiles are encoded several at a time.
    """

    def __init__(self, graph: Path, size: int, precision: Precision, many: bool = False) -> None:
        model = openvino_core().read_model(graph)
        self._batch = SMALL_BATCH if many and size <= SMALL_SIDE and is_convolutional(model) else 1
        self._shape = (self._batch, size, size, 3)
        model.reshape(list(self._shape))
        self._compiled = compile_for_cpu(model, precision, available_threads())
        self.device = cpu_device()
        # OpenVINO's bindings set themselves up on first use, and deadlock if two threads do that at once.
        blank = np.zeros(self._shape, np.uint8)
        self.width = len(self._compiled.create_infer_request().infer(blank, share_inputs=True)[0][0])

    def stream(self, read: Read, indices: Iterable[int]) -> Iterator[np.ndarray | None]:
        own, wanted = threading.local(), list(map(int, indices))

        def encode(start: int) -> list[np.ndarray | None]:
            if not hasattr(own, "request"):
                own.request, own.pixels = (
                    self._compiled.create_infer_request(),
                    np.zeros(self._shape, np.uint8),
                )
            tiles = [read(index) for index in wanted[start : start + self._batch]]
            if all(tile is None for tile in tiles):
                return tiles
            for row, tile in enumerate(tiles):
                own.pixels[row] = 0 if tile is None else tile
            features = own.request.infer(own.pixels, share_inputs=True)[0]
            return [None if tile is None else features[row] for row, tile in enumerate(tiles)]

        starts = range(0, len(wanted), self._batch)
        return chain.from_iterable(_threaded(encode, starts, ahead=4 * available_threads()))


class KerasEngine:
    """Batches for a GPU, read by the CPU's cores while the last batch runs."""

    def __init__(self, network: Any, size: int) -> None:
        import tensorflow as tf

        tf.config.experimental.enable_tensor_float_32_execution(False)
        self._encode = tf.function(
            lambda tiles: network(tf.cast(tiles, tf.float32), training=False),
            [tf.TensorSpec((None, size, size, 3), tf.uint8)],
            autograph=False,
        )
        self.width = int(network.output_shape[-1])
        self.device = tensorflow_device(most=1)

    def stream(self, read: Read, indices: Iterable[int]) -> Iterator[np.ndarray | None]:
        tiles = _threaded(read, indices, ahead=4 * GPU_BATCH)
        while batch := list(islice(tiles, GPU_BATCH)):
            found = [tile for tile in batch if tile is not None]
            features = iter(self._encode(np.stack(found)).numpy() if found else ())
            yield from (None if tile is None else next(features) for tile in batch)


def encode(engine: Engine, read: Read, indices: np.ndarray, dtype: type = np.float32) -> np.ndarray:
    """One row of features per index. A lost tile's row is NaN."""
    features: np.ndarray = np.full((len(indices), engine.width), np.nan, dtype)
    for row, values in enumerate(engine.stream(read, indices)):
        if values is not None:
            features[row] = values
    return features
