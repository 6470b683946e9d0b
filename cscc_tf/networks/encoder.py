"""A tile encoder on disk: its Keras network beside the compiled graphs that prediction runs."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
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
from cscc_tf.networks.hardware import Precision, has_gpu, openvino_core
from cscc_tf.networks.weights import backbone_identity

NETWORK, IDENTITY = "network.keras", "identity.txt"
FILES = (NETWORK, "float32.bin", "float32.xml", IDENTITY)
SIZES = "sizes.json"
CACHE_FORMAT = 1


@dataclass(frozen=True)
class Encoder:
    """A folder that holds a network from RGB tiles (0..255) to feature vectors."""

    folder: Path

    @classmethod
    def save(cls, network: Any, size: int, folder: Path, identity: str | None = None) -> "Encoder":
        """Store a Keras network and compile it."""
        with atomic(folder / NETWORK) as partial:
            network.save(partial)
        _save_graph(to_openvino(network, size), folder / "float32.xml")
        # Written last: an encoder is whole when it has an identity.
        write_text(folder / IDENTITY, identity or file_hash(folder / NETWORK))
        return cls(folder)

    @classmethod
    def of_backbone(cls, backbone: str, size: int, settings: Settings) -> "Encoder":
        """A frozen backbone, compiled once into the cache. Only that first time imports TensorFlow."""
        weights = backbone_identity(backbone, pretrained=settings.pretrained, seed=settings.seed)
        identity = digest(CACHE_FORMAT, weights, size)
        folder = settings.cache_folder / "encoders" / identity
        with locked(folder):
            # The sizes are written last, and show any file that was cut short since.
            if not (folder / SIZES).is_file() or (folder / SIZES).read_bytes() != _sizes(folder).encode():
                from cscc_tf.networks.backbones import load_backbone

                network = load_backbone(backbone, size, pretrained=settings.pretrained, seed=settings.seed)
                cls.save(network, size, folder, identity)
                write_text(folder / SIZES, _sizes(folder))
        return cls(folder)

    @property
    def is_whole(self) -> bool:
        return all((self.folder / name).is_file() for name in FILES)

    @property
    def identity(self) -> str:
        """Changes when the weights do."""
        return (self.folder / IDENTITY).read_text()

    @property
    def takes_any_size(self) -> bool:
        return bool(openvino_core().read_model(self.folder / "float32.xml").is_dynamic())

    def copy_to(self, folder: Path) -> "Encoder":
        for name in FILES:
            with atomic(folder / name) as partial:
                shutil.copyfile(self.folder / name, partial)
        return Encoder(folder)

    def network(self) -> Any:
        """The Keras network. Loading runs no code from the file."""
        from cscc_tf.networks.backbones import load_network

        return load_network(self.folder / NETWORK)

    def quantise(self, tiles: Sequence[np.ndarray]) -> None:
        """Add the int8 graph, calibrated on these tiles."""
        graph = openvino_core().read_model(self.folder / "float32.xml")
        _save_graph(to_int8(graph, tiles), self.folder / "int8.xml")

    def engine(self, size: int, precision: Precision) -> Engine:
        """The encoder, ready to run on tiles of this size. Kept for the next call."""
        graph = self.folder / ("int8.xml" if precision == "int8" else "float32.xml")
        try:
            engine = _engine(graph, graph.stat().st_mtime_ns, size, precision)
        except (FileNotFoundError, RuntimeError) as error:
            raise InputError(
                f"Cannot run {graph} on {size}-px tiles: {str(error).strip().splitlines()[-1]}. "
                "Copy the whole model folder again, or delete that folder if it is in the cache."
            ) from error
        note_device(engine.device)
        return engine


def _sizes(folder: Path) -> str:
    return json.dumps({name: (folder / name).stat().st_size for name in FILES if (folder / name).is_file()})


@lru_cache(maxsize=6)  # two networks in two precisions, a screen, and one to spare
def _engine(graph: Path, modified: int, size: int, precision: Precision) -> Engine:
    if precision == "float32" and has_gpu():
        return KerasEngine(Encoder(graph.parent).network(), size)
    return CpuEngine(graph, size, precision)


def _save_graph(graph: Any, path: Path) -> None:
    import openvino

    # OpenVINO writes both files itself and reports a full disk as a bare RuntimeError.
    with atomic(path) as xml, atomic(path.with_suffix(".bin")) as weights:
        try:
            openvino.serialize(graph, xml, weights)
        except RuntimeError as error:
            raise InputError(f"Cannot write {path}. Free some space and run the same command.") from error
