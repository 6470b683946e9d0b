"""Measuring what other precisions than its own do to a model, and choosing among them on this machine."""

import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cscc_tf.methods.cscc_net.model import CompiledNetworks, LogitError, Reduced
from cscc_tf.networks.engine import encode
from cscc_tf.networks.hardware import Precision, has_gpu, reduced_precisions

SAFETY = 3.0  # the margin, as a multiple of the largest error seen: int8 errors have long tails
WORTHWHILE = 0.1  # a typical error above this share of the logits' spread would mostly be rescored
PROBE_TOLERANCE = 1.5

_chosen: dict[tuple[Path, str], Precision] = {}  # each process probes a model once
_choosing = threading.Lock()


def logit_error(reduced: np.ndarray, exact: np.ndarray) -> LogitError:
    """The straight line that best maps reduced logits to exact ones, and a margin around it."""
    # Where the sample's logits hardly vary a slope would fit noise.
    varied = exact.std() > 5 * (exact - reduced).std()
    slope = float(np.polyfit(reduced, exact, 1)[0]) if varied else 1.0
    shift = float((exact - slope * reduced).mean())
    worst = float(np.abs(exact - slope * reduced - shift).max())
    return LogitError(slope=slope, shift=shift, margin=SAFETY * worst + 1e-3)


def measure(model: CompiledNetworks, tiles: Sequence[np.ndarray]) -> dict[Precision, Reduced]:
    """Each precision's error on these tiles.

    For a model of floats, the reduced ones that are accurate enough to pay. For one of int8, also float32.
    """

    def logits(precision: Precision) -> dict[str, np.ndarray]:
        found: dict[str, np.ndarray] = {}
        for encoder, names in model.passes:
            engine = encoder.engine(model.spec.size, precision)
            features = encode(engine, tiles.__getitem__, np.arange(len(tiles)))
            found |= {name: model.heads[name].logits(features) for name in names}
        return found

    own = model.record.own_precision
    exact, measured = logits(own), dict[Precision, Reduced]()
    others: list[Precision] = ["float32"] if own == "int8" else reduced_precisions()
    if own == "int8":
        measured[own] = Reduced(errors={}, tiles=len(tiles), probe_error=probe_error(model, own))
    for precision in others:
        reduced = logits(precision)
        errors = {name: logit_error(reduced[name], exact[name]) for name in exact}
        noise = {name: (exact[name] - error.slope * reduced[name]).std() for name, error in errors.items()}
        if own == "int8" or all(noise[name] <= WORTHWHILE * max(exact[name].std(), 2.0) for name in exact):
            probe = probe_error(model, precision)
            measured[precision] = Reduced(errors=errors, tiles=len(tiles), probe_error=probe)
    return measured


def probe_error(model: CompiledNetworks, precision: Precision) -> float:
    """How far this machine's features of the model's probe tiles are from the stored float32 ones."""
    tiles, errors = model.probes["tiles"], []
    for encoder, _ in model.passes:
        features = encode(
            encoder.engine(model.spec.size, precision), tiles.__getitem__, np.arange(len(tiles))
        )
        exact = model.probes[encoder.folder.name]
        errors.append(np.linalg.norm(features - exact) / max(float(np.linalg.norm(exact)), 1e-12))
    return float(np.max(errors))


def choose_precision(model: CompiledNetworks, setting: str) -> Precision:
    """int8 for a model that learnt from it, or else the fastest that was measured.

    Either must be as accurate on this CPU as on the one that measured it.
    """
    learnt_int8 = model.record.own_precision == "int8"
    if setting != "auto" or (not learnt_int8 and has_gpu()):
        return "float32"
    key = model.folder, model.record.model_dump_json()
    with _choosing:
        if key not in _chosen:
            candidates: list[Precision] = ["int8"] if learnt_int8 else reduced_precisions()
            _chosen[key] = next((name for name in candidates if _holds_here(model, name)), "float32")
    return _chosen[key]


def _holds_here(model: CompiledNetworks, precision: Precision) -> bool:
    known = model.record.precisions.get(precision)
    return known is not None and probe_error(model, precision) <= PROBE_TOLERANCE * known.probe_error + 1e-4
