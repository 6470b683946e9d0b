"""Everything that the report of a risk study is written from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cohorts.splits import Fold
from cscc_tf.core.settings import Settings
from cscc_tf.risk.aggregate import Cutoffs
from cscc_tf.risk.local_cutoff import LocalCutoff
from cscc_tf.risk.model import Record
from cscc_tf.risk.scored import ScoredSlide
from cscc_tf.slides.tiles import TileSpec


@dataclass(frozen=True, eq=False)
class Training:
    """What the folds learnt. Each table has a `fold` column, and no rows where it does not apply."""

    history: pd.DataFrame
    cutoffs: pd.DataFrame
    trials: pd.DataFrame
    chosen: pd.DataFrame
    """The settings that each fold's search changed."""
    in_sample: pd.DataFrame
    """Calls of the training tumours, if the study has a single fold."""
    trials_per_fold: int
    precision: str | None
    """Of the frozen features; None if all layers were trained."""
    centre_guesses: pd.DataFrame | None


@dataclass(frozen=True, eq=False)
class Frozen:
    """A model that was made elsewhere."""

    name: str
    record: Record
    local: LocalCutoff | None
    ignored: Sequence[str]
    """Warnings about settings that the model overrules."""


@dataclass(frozen=True, eq=False)
class RiskFindings:
    source: Path
    cohort: pd.DataFrame
    folds: Sequence[Fold]
    design: str
    """A phrase that can follow "tested by"."""
    settings: Settings
    spec: TileSpec
    predictions: pd.DataFrame
    tiles: pd.DataFrame
    """Every tile of the test patients, with its `fold` and its outline `label`."""
    slides: Sequence[ScoredSlide]
    cutoffs: Mapping[str, Cutoffs]
    """By fold."""
    excluded: pd.DataFrame
    notes: Sequence[str]
    """Doubts about the input files."""
    origin: Training | Frozen

    @property
    def has_area_model(self) -> bool:
        if isinstance(self.origin, Frozen):
            return "area" in self.origin.record.encoders
        return self.settings.risk.area_model
