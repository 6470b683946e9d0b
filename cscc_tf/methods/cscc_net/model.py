"""A cSCCNet folder: networks, their compiled form and model.json."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from cohorts.outcome import METASTASIS, Outcome
from cscc_tf.core.models import verified_record
from cscc_tf.methods.calls import RiskScale
from cscc_tf.methods.cscc_net.aggregate import Cutoffs
from cscc_tf.methods.cscc_net.heads import Head
from cscc_tf.networks.encoder import Encoder
from cscc_tf.networks.familiarity import Familiarity
from cscc_tf.networks.hardware import Precision
from cscc_tf.slides.tiles import TileSpec

FORMAT = 2
ARRAYS, FAMILIARITY = "arrays.npz", "familiarity.npz"


class LogitError(BaseModel, frozen=True):
    """The logit in the model's own precision = slope x this precision's + shift, give or take `margin`."""

    slope: float = 1.0
    shift: float = 0.0
    margin: float = 0.0


class Reduced(BaseModel, frozen=True):
    """What one precision did to this model, measured when it was made."""

    errors: dict[str, LogitError]
    tiles: int
    probe_error: float
    """The features' relative error on the probe tiles, which another CPU must roughly repeat."""


class Screen(BaseModel, frozen=True):
    """The low-resolution screen and its check on training patients left out in turn."""

    size: int
    threshold: float
    """Tiles whose screen logit is lower are skipped."""
    kept: float
    """Share of selected tiles that it kept."""
    rejected: float
    """Share of unselected tiles that it skipped."""
    calls_changed: int
    calls_restored: int = 0
    """Calls that it would have changed, had prediction not undone it for being so close."""
    tumours: int
    passed: bool


class CsccNetFile(BaseModel, frozen=True):
    """The content of model.json. Format 1 lacks `outcome`, `scale` and `precision`."""

    format: int = FORMAT
    kind: Literal["risk"] = "risk"
    recipe: Literal["fast", "paper", "imported"]
    tiles: TileSpec
    cutoffs: Cutoffs
    outcome: Outcome = METASTASIS
    scale: RiskScale | None = None
    encoders: dict[Literal["area", "risk"], Literal["encoder", "area_encoder", "risk_encoder"]]
    """Each network's encoder folder. Without `area`, all tissue is selected."""
    precision: Precision = "float32"
    """Of the features that the heads learnt from."""
    precisions: dict[Precision, Reduced] = {}
    screen: Screen | None = None
    seen: dict[str, Any]
    files: dict[str, str] = {}
    """SHA-256 of each file of the model."""

    @property
    def own_precision(self) -> Precision:
        """The one whose scores are the model's. bfloat16 stands for float32, which it only rounds."""
        return "int8" if self.precision == "int8" else "float32"


@dataclass(frozen=True, eq=False)
class CompiledNetworks:
    folder: Path
    record: CsccNetFile
    heads: dict[str, Head]
    """Under "area", "risk" and "screen", as far as the model has them."""
    probes: dict[str, np.ndarray]
    """Synthetic `tiles`, and under each encoder's name their float32 features."""
    familiarity: Familiarity | None = None

    @classmethod
    def load(cls, folder: Path) -> "CompiledNetworks":
        """Read a model folder and check that it is whole. No code in it is run."""
        folder = Path(folder).absolute()
        record = verified_record(folder, CsccNetFile, "risk", FORMAT)
        with np.load(folder / ARRAYS) as stored:
            arrays = dict(stored)
        names = [*record.encoders, *(["screen"] if record.screen else [])]
        heads = {name: Head(arrays[f"{name}_weights"], float(arrays[f"{name}_bias"])) for name in names}
        probes = {name: arrays[f"probe_{name}"] for name in ("tiles", *record.encoders.values())}
        familiarity = Familiarity.load(folder / FAMILIARITY) if FAMILIARITY in record.files else None
        return cls(folder, record, heads, probes, familiarity)

    @property
    def spec(self) -> TileSpec:
        return self.record.tiles

    @property
    def cutoffs(self) -> Cutoffs:
        return self.record.cutoffs

    @property
    def passes(self) -> list[tuple[Encoder, list[str]]]:
        """Each encoder in the order they run, with the networks whose heads read it."""
        folders = self.record.encoders
        ordered = dict.fromkeys(folder for _, folder in sorted(folders.items()))
        return [
            (Encoder(self.folder / at), [name for name in folders if folders[name] == at]) for at in ordered
        ]
