"""What the user asks of a table."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from analysis.planning.stages import COMPUTED
from cohorts.headers import find_column, header_key
from cohorts.staging import Variants

NONE = "none"
EXCLUDE = "(excluded)"
# Not `weight`, which is usually the patient's.
WEIGHTS = ("sampling_weight", "sampling_weights")


@dataclass(frozen=True)
class Question:
    """What the user asks. Of a column, None means the usual one, if any, and "none" means no column."""

    outcome: str = "metastasis"
    score: str = "score"
    against: Sequence[str] | None = None
    call: str | None = None
    cutoff: float | None = None
    patient: str | None = None
    centre: str | None = None
    fold: str | None = None
    tiles: str | None = None
    time: str | None = None
    death: str | None = None
    matched: str | None = None
    weights: str | None = None
    adjust: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    subgroups: tuple[str, ...] = ()
    prevalence: tuple[float, ...] = ()
    horizons: tuple[float, ...] = ()
    risk_thresholds: tuple[float, ...] = ()
    imputations: int = 20
    variants: Variants = Variants()

    @property
    def columns(self) -> tuple[str | None, ...]:
        """Those that are read besides the outcome and the score. A fault in any other stops nothing."""
        named = (self.call, self.patient, self.centre, self.fold, self.tiles, self.time, self.death)
        weights = [self.weights] if self.weights else WEIGHTS
        terms = (*self.adjust, *self.covariates, *self.subgroups)
        return (*(self.against or COMPUTED), *named, self.matched, *weights, *terms)


def column_for(frame: pd.DataFrame, named: str | None, *usual: str) -> str | None:
    if named is not None:
        return None if named == NONE and NONE not in frame else find_column(frame, named)
    headers = {header_key(header): header for header in reversed(frame.columns)}
    found = (name if name in frame else headers.get(header_key(name)) for name in usual)
    return next((name for name in found if name and frame[name].notna().any()), None)
