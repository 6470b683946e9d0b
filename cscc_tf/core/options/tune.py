"""Settings of `cscc tune` and `validate --tune`."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from cscc_tf.core.options.base import Options


class TuneOptions(Options):
    """The search for settings."""

    method: Literal["auto", "bayesian", "hyperband", "random", "grid"] = "auto"
    """KerasTuner's oracle. `auto`: Hyperband when all layers are trained, Bayesian otherwise."""
    space: Path | None = None
    """A YAML file of the settings to search. Empty: the built-in space for the target and recipe."""
    objective: Literal["auto", "auc", "c_index", "log_loss", "f1"] = "auto"
    """What scores a trial. `auto`: the AUC for roi and risk, the C-index with `time`, macro F1 for grade."""
    split: Literal["patient", "centre"] = "patient"
    """Inner folds: groups of patients, or one centre at a time."""
    folds: int | None = Field(default=None, ge=1, le=50)
    """Patient folds per trial; 1 is a single 80:20 split. Empty: 1 when all layers are trained, else 3."""
