"""Vision transformers on real weights and real tiles, beside PyTorch in float32. About two minutes."""

import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

import cscc_tf
from benchmarks.harness import PEER_PYTHON, SHARED, Row, call, process
from cscc_tf.core.executor import available_threads
from cscc_tf.networks.encoder import Encoder
from cscc_tf.networks.engine import encode
from cscc_tf.networks.hardware import Precision
from cscc_tf.networks.reduced import study_precision
from cscc_tf.networks.weights import locate

BACKBONES = ("hf://facebook/dinov2-small", "hf://google/vit-base-patch16-224")
SIZE, TILES, PEER_BATCHES = 224, 16, (2, 16)
SOURCES = ("cscc_sccnet", "ebhi_colon", "oral_scc")
PEER = Path(__file__).parent / "support" / "vit_peer.py"


def real_tiles() -> np.ndarray:
    """Public H&E of skin, colon and mouth. The last tile is half glass, as one at a section's edge is."""
    groups = [sorted((SHARED / "data" / "tiles" / name).rglob("*.[jp][pn]g")) for name in SOURCES]
    files = [groups[number % 3][number * 37 % len(groups[number % 3])] for number in range(TILES)]
    tiles = np.stack([Image.open(file).convert("RGB").resize((SIZE, SIZE)) for file in files])
    tiles[-1, :, SIZE // 2 :] = 243
    return tiles


def encoded(name: str, encoder: Encoder, precision: Precision, tiles: np.ndarray) -> tuple[Row, np.ndarray]:
    engine = encoder.engine(SIZE, precision)
    start, cpu = time.perf_counter(), time.process_time()
    features = encode(engine, tiles.__getitem__, np.arange(len(tiles)))
    return Row(name, time.perf_counter() - start, note=_cpu_time(time.process_time() - cpu)), features


def beside_pytorch(backbone: str, tiles: np.ndarray, work: Path) -> list[Row]:
    name, settings = Path(backbone).name, cscc_tf.load_settings(None, {"cache": str(work / "cache")})
    folder = locate(backbone)

    def prepare() -> tuple[Encoder, Precision]:
        encoder = Encoder.of_backbone(backbone, SIZE, settings)
        return encoder, study_precision(encoder, SIZE, settings.precision)

    once = call(f"{name}: compile and calibrate, once", prepare)
    encoder, precision = prepare()
    exact, expected = encoded(f"{name}: float32", encoder, "float32", tiles)
    default, features = encoded(f"{name}: default, {precision}", encoder, precision, tiles)
    peers = []
    if PEER_PYTHON:
        files = work / "tiles.npy", work / "features.npy"
        np.save(files[0], tiles)
        timed = json.loads(
            process("", PEER_PYTHON, PEER, folder, *files, available_threads(), *PEER_BATCHES).note
        )
        peer = Row("PyTorch", timed["seconds"], note=_cpu_time(timed["cpu_seconds"]))
        error, expected = np.abs(expected - np.load(files[1])).max(), np.load(files[1])
        exact, default = (
            exact.versus(peer).noting(f"{exact.note}; largest error {error:.0e}"),
            default.versus(peer),
        )
        peers = [replace(peer, name=f"{name}: PyTorch")]
    cosines = (
        (features * expected).sum(1) / np.linalg.norm(features, axis=1) / np.linalg.norm(expected, axis=1)
    )
    agreement = f"cosine: mean {cosines.mean():.4f}, lowest {cosines.min():.4f}"
    return [*peers, exact, default.noting(f"{default.note}; {agreement}"), once]


def _cpu_time(seconds: float) -> str:
    return f"{1000 * seconds / TILES:.0f} ms of CPU a tile"


def run(work: Path) -> list[Row]:
    tiles = real_tiles()
    return [row for backbone in BACKBONES for row in beside_pytorch(backbone, tiles, work)]
