"""From tile scores to one call per tumour (Peleva et al., npj Precision Oncology 2025)."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cohorts.cases import Cohort
from cscc_tf.core.options.risk import Aggregate
from cscc_tf.methods.calls import call_of, with_unused_slides

QUANTILES = {"median": 0.5, "p75": 0.75, "p90": 0.9, "max": 1.0}
HIGH_TILE = 0.5
FEW_INFORMATIVE = 20
RESAMPLES = 1000
NONE_SELECTED = "The area model selected no tile."
COLUMNS = (
    *("tumour_id", "score", "call", "score_low", "score_high", "spans_cutoff"),
    *("n_tissue", "n_roi", "n_informative", "low_confidence", "note"),
)


@dataclass(frozen=True)
class Cutoffs:
    """The rule that makes a call. The defaults are the published ones."""

    roi: float = 0.65
    """A tile is selected at this area score or above."""
    band: tuple[float, float] | None = (0.3, 0.7)
    """Risk scores set aside as borderline, both ends included."""
    risk: float = 0.2
    """A tumour is high risk when its score exceeds this."""
    aggregate: Aggregate = "median"
    method: str = "The published cut-offs."
    """How these values were chosen."""

    def borderline(self, scores: np.ndarray) -> np.ndarray:
        if self.band is None:
            return np.zeros(scores.shape, bool)
        return (scores >= self.band[0]) & (scores <= self.band[1])

    def table(self) -> pd.DataFrame:
        """The rule as a row of cutoffs.csv."""
        low, high = self.band or (np.nan, np.nan)
        rule = {"area_cutoff": self.roi, "band_low": low, "band_high": high, "risk_cutoff": self.risk}
        return pd.DataFrame([rule | {"aggregate": self.aggregate, "method": self.method}])

    @classmethod
    def of_row(cls, row: Any) -> "Cutoffs":
        band = None if pd.isna(row.band_low) else (float(row.band_low), float(row.band_high))
        return cls(float(row.area_cutoff), band, float(row.risk_cutoff), row.aggregate, row.method)


def tumour_scores(scores: np.ndarray, cutoffs: Cutoffs) -> np.ndarray:
    """Merge each row of selected tiles' risk scores, without the borderline ones unless all are."""
    kept = ~cutoffs.borderline(scores)
    kept |= ~kept.any(axis=1, keepdims=True)
    count = kept.sum(axis=1)
    if cutoffs.aggregate not in QUANTILES:
        values = scores > HIGH_TILE if cutoffs.aggregate == "share_high" else scores
        return (values * kept).sum(axis=1) / count
    ordered = np.sort(np.where(kept, scores, np.inf), axis=1)
    position = QUANTILES[cutoffs.aggregate] * (count - 1)
    below, above = (ordered[np.arange(len(scores)), end(position).astype(int)] for end in (np.floor, np.ceil))
    return below + (above - below) * (position % 1)


def tumour_score(scores: np.ndarray, cutoffs: Cutoffs) -> float:
    """One tumour's score; NaN without tiles."""
    return float(tumour_scores(scores[None], cutoffs)[0]) if len(scores) else np.nan


def score_interval(scores: np.ndarray, cutoffs: Cutoffs) -> tuple[float, float]:
    """The 95% percentile interval from resampling tiles. One tile says nothing of spread: 0 to 1."""
    if len(scores) < 2:
        return 0.0, 1.0
    rng, ordered = np.random.default_rng(0), np.sort(scores)
    draws = (ordered[rng.integers(len(scores), size=(100, len(scores)))] for _ in range(RESAMPLES // 100))
    low, high = np.quantile(np.concatenate([tumour_scores(draw, cutoffs) for draw in draws]), [0.025, 0.975])
    return float(low), float(high)


def is_selected(tiles: pd.DataFrame, roi_cutoff: float) -> np.ndarray:
    """The tiles that enter a tumour's score."""
    return ((tiles.roi_score >= roi_cutoff) & tiles.risk_score.notna()).to_numpy()


def selected_scores(tiles: pd.DataFrame, roi_cutoff: float) -> dict[Any, np.ndarray]:
    """The risk scores of each tumour's selected tiles, over all its slides."""
    selected = tiles[is_selected(tiles, roi_cutoff)]
    return {key: group.to_numpy(float) for key, group in selected.groupby("tumour_id").risk_score}


def call_tumours(
    tiles: pd.DataFrame, cutoffs: Cutoffs, tumours: Iterable[str], *, intervals: bool = True
) -> pd.DataFrame:
    """One row for each id in `tumours`. A tumour with no selected tile is not assessable, never low risk."""
    selected, tissue = selected_scores(tiles, cutoffs.roi), tiles.tumour_id.value_counts().to_dict()
    rows = []
    for tumour in dict.fromkeys(tumours):
        scores, n_tissue = selected.get(tumour, np.empty(0)), tissue.get(tumour, 0)
        score, informative = tumour_score(scores, cutoffs), int((~cutoffs.borderline(scores)).sum())
        low, high = score_interval(scores, cutoffs) if intervals and len(scores) else (np.nan, np.nan)
        doubtful = len(scores) > 0 and informative < FEW_INFORMATIVE
        counts = n_tissue, len(scores), informative
        spans = low <= cutoffs.risk < high
        rows.append(
            (tumour, score, call_of(score, cutoffs.risk), low, high, spans, *counts, doubtful, _note(*counts))
        )
    return pd.DataFrame(rows, columns=COLUMNS)


def call_cohort(tiles: pd.DataFrame, cutoffs: Cutoffs, cohort: Cohort) -> pd.DataFrame:
    """One row for each tumour of `cohort`, marked if its call was made without some of its slides."""
    rows = cohort.rows[cohort.eligible]
    tumours = call_tumours(tiles[tiles.slide.isin(rows.slide)], cutoffs, cohort.rows.tumour_id)
    return with_unused_slides(tumours, cohort, tiles.slide).assign(cutoff=cutoffs.risk)


def _note(tissue: int, selected: int, informative: int) -> str:
    if not tissue:
        return "No usable tissue."
    if not selected:
        return NONE_SELECTED
    if not informative:
        return "Every selected tile is borderline, so all of them were used."
    return f"Fewer than {FEW_INFORMATIVE} informative tiles." if informative < FEW_INFORMATIVE else ""
