"""A tile encoder on disk: its Keras network beside the compiled graphs that prediction runs."""

import json
import shutil
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from cohorts.errors import InputError
from cohorts.files import atomic, write_text
from cohorts.locks import locked
from cscc_tf.core.device_log import note_device
from cscc_tf.core.hashes import digest, file_hash
from cscc_tf.core.settings import Settings
from cscc_tf.networks.conversion import to_int8, to_openvino
from cscc_tf.networks.engine import CpuEngine, Engine, KerasEngine
from cscc_tf.networks.graphs import direct_graph
from cscc_tf.networks.hardware import Precision, has_gpu, openvino_core
from cscc_tf.networks.weights import backbone_identity, is_onnx, locate

NETWORK, IDENTITY = "network.keras", "identity.txt"
COMPILED = ("float32.bin", "float32.xml", IDENTITY)
INT8 = ("int8.bin", "int8.xml")
SIZES = "sizes.json"
CACHE_FORMAT = 1

_compiling = threading.Lock()


@dataclass(frozen=True)
class Encoder:
    """A folder that holds a network from RGB tiles (0..255) to feature vectors."""

    folder: Path
    build_network: Callable[[], Any] | None = field(default=None, compare=False)
    """Makes the Keras network of a backbone that was compiled without it, if a GPU or a model needs it."""

    @classmethod
    def save(cls, network: Any, size: int, folder: Path, identity: str | None = None) -> "Encoder":
        """Store a Keras network and compile it."""
        _save_network(network, folder)
        _save_compiled(to_openvino(network, size), folder, identity or file_hash(folder / NETWORK))
        return cls(folder)

    @classmethod
    def of_backbone(cls, backbone: str, size: int, settings: Settings) -> "Encoder":
        """A frozen backbone, compiled once into the cache. At most that first time imports TensorFlow."""
        weights = backbone_identity(backbone, pretrained=settings.pretrained, seed=settings.seed)
        identity = digest(CACHE_FORMAT, weights, size)
        folder = settings.cache_folder / "encoders" / identity
        build = partial(_keras_backbone, backbone, size, settings.pretrained, settings.seed)
        with locked(folder):
            # The sizes are written last, and show any file that was cut short since.
            if not (folder / SIZES).is_file() or (folder / SIZES).read_bytes() != _sizes(folder).encode():
                (folder / NETWORK).unlink(missing_ok=True)
                graph = direct_graph(backbone, size, pretrained=settings.pretrained, seed=settings.seed)
                if graph is not None:
                    _save_compiled(graph, folder, identity)
                else:
                    cls.save(build(), size, folder, identity)
                write_text(folder / SIZES, _sizes(folder))
        path = locate(backbone, pretrained=settings.pretrained)
        return cls(folder, None if path and is_onnx(path) else build)

    @property
    def is_whole(self) -> bool:
        return all((self.folder / name).is_file() for name in COMPILED)

    @property
    def identity(self) -> str:
        """Changes when the weights do."""
        return (self.folder / IDENTITY).read_text()

    @property
    def int8_identity(self) -> str:
        """Changes when the int8 graph does: two CPUs may calibrate it a little differently."""
        return digest([file_hash(self.folder / name) for name in INT8])

    @property
    def takes_any_size(self) -> bool:
        return bool(openvino_core().read_model(self.folder / "float32.xml").is_dynamic())

    @property
    def runs_on_gpu(self) -> bool:
        return has_gpu() and (self.build_network is not None or (self.folder / NETWORK).is_file())

    def copy_to(self, folder: Path, precision: Precision = "float32") -> "Encoder":
        """A copy for a model that learnt from features of this precision."""
        self._add_network()
        for name in (NETWORK, *(INT8 if precision == "int8" else ()), *COMPILED):
            if name != NETWORK or (self.folder / name).is_file():
                with atomic(folder / name) as copy:
                    shutil.copyfile(self.folder / name, copy)
        return Encoder(folder)

    @property
    def files(self) -> list[Path]:
        return [path for name in (NETWORK, *INT8, *COMPILED) if (path := self.folder / name).is_file()]

    def network(self) -> Any:
        """The Keras network. Loading runs no code from the file."""
        from cscc_tf.networks.backbones import load_network

        self._add_network()
        return load_network(self.folder / NETWORK)

    def _add_network(self) -> None:
        if self.build_network:
            with locked(self.folder):
                if not (self.folder / NETWORK).is_file():
                    _save_network(self.build_network(), self.folder)
                    write_text(self.folder / SIZES, _sizes(self.folder))

    def quantise(self, tiles: Sequence[np.ndarray]) -> None:
        """Add the int8 graph, calibrated on these tiles."""
        graph = openvino_core().read_model(self.folder / "float32.xml")
        _save_graph(to_int8(graph, tiles), self.folder / "int8.xml")

    def engine(self, size: int, precision: Precision, *, many: bool = False) -> Engine:
        """The encoder, ready to run on tiles of this size, `many` in a row or not. Kept for the next call."""
        graph = self.folder / ("int8.xml" if precision == "int8" else "float32.xml")
        try:
            with _compiling:
                engine = _engine(self, graph, graph.stat().st_mtime_ns, size, precision, many)
        except (FileNotFoundError, RuntimeError) as error:
            raise InputError(
                f"Cannot run {graph} on {size}-px tiles: {str(error).strip().splitlines()[-1]}. "
                "Copy the whole model folder again, or delete that folder if it is in the cache."
            ) from error
        note_device(engine.device)
        return engine


def _keras_backbone(backbone: str, size: int, pretrained: bool, seed: int) -> Any:
    from cscc_tf.networks.backbones import load_backbone

    return load_backbone(backbone, size, pretrained=pretrained, seed=seed)


def _sizes(folder: Path) -> str:
    paths = (folder / name for name in (NETWORK, *COMPILED))
    return json.dumps({path.name: path.stat().st_size for path in paths if path.is_file()})


@lru_cache(maxsize=6)  # two networks in two precisions, a screen, and one to spare
def _engine(
    encoder: Encoder, graph: Path, modified: int, size: int, precision: Precision, many: bool
) -> Engine:
    if precision == "float32" and encoder.runs_on_gpu:
        return KerasEngine(encoder.network(), size)
    return CpuEngine(graph, size, precision, many)


def _save_network(network: Any, folder: Path) -> None:
    with atomic(folder / NETWORK) as temporary:
        network.save(temporary)


def _save_compiled(graph: Any, folder: Path, identity: str) -> None:
    _save_graph(graph, folder / "float32.xml")
    # Written last: an encoder is whole when it has an identity.
    write_text(folder / IDENTITY, identity)


def _save_graph(graph: Any, path: Path) -> None:
    import openvino

    # OpenVINO writes both files itself and reports a full disk as a bare RuntimeError.
    with atomic(path) as xml, atomic(path.with_suffix(".bin")) as weights:
        try:
            openvino.serialize(graph, xml, weights)
        except RuntimeError as error:
            raise InputError(f"Cannot write {path}. Free some space and run the same command.") from error
