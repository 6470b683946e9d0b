"""The precision of a study's features: int8 where the encoder bears it, calibrated on no patient."""

import json

import numpy as np

from cohorts.files import write_json
from cohorts.locks import locked
from cscc_tf.networks.calibration import painted_tiles
from cscc_tf.networks.encoder import Encoder
from cscc_tf.networks.engine import encode
from cscc_tf.networks.hardware import Precision, float_precision, is_faster

CHECK = "int8.json"
CALIBRATION_SIDE, CALIBRATION_TILES, CHECK_TILES = 224, 12, 4
LEAST_COSINE = 0.99


def study_precision(encoder: Encoder, size: int, setting: str) -> Precision:
    """The precision in which this machine encodes for a study, with a backbone in the cache.

    An int8 graph that another machine left in the cache is used too, and so are the features that it made.
    """
    if setting != "auto" or encoder.runs_on_gpu:
        return "float32"
    with locked(encoder.folder):
        cosine = _recorded_cosine(encoder)
        if cosine is None and is_faster("int8"):
            cosine = _quantise_and_check(encoder, size)
    return "int8" if cosine is not None and cosine >= LEAST_COSINE else float_precision(setting)


def model_precision(learnt: Precision, setting: str) -> Precision:
    """The precision that gives a model the kind of features that it `learnt` from: int8, or else floats."""
    return "int8" if learnt == "int8" else float_precision(setting)


def _recorded_cosine(encoder: Encoder) -> float | None:
    """None if the int8 graph is missing, or is no longer the one that was checked."""
    try:
        check = json.loads((encoder.folder / CHECK).read_bytes())
        return check["cosine"] if check["graph"] == encoder.int8_identity else None
    except (FileNotFoundError, ValueError):
        return None


def _quantise_and_check(encoder: Encoder, size: int) -> float:
    """Add the int8 graph. Gives the mean cosine of its features with float32's, on other painted tiles."""
    side = min(size, CALIBRATION_SIDE) if encoder.takes_any_size else size
    encoder.quantise(painted_tiles(side, CALIBRATION_TILES, seed=0))
    read, numbers = painted_tiles(side, CHECK_TILES, seed=1).__getitem__, np.arange(CHECK_TILES)
    reduced = encode(encoder.engine(side, "int8"), read, numbers)
    exact = encode(encoder.engine(side, "float32"), read, numbers)
    lengths = np.linalg.norm(reduced, axis=1) * np.linalg.norm(exact, axis=1)
    cosine = float(np.mean((reduced * exact).sum(1) / np.maximum(lengths, 1e-12)))
    write_json(encoder.folder / CHECK, {"graph": encoder.int8_identity, "cosine": cosine})
    return cosine
