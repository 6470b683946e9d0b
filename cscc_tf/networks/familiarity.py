"""Whether a slide is like those a model was trained on, by its mean features and by its stain.

Both limits are quantiles of training slides' distances from the *other* patients' slides, so they say
how far an ordinary new patient may lie. Only summaries are kept, no slide's own values.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from cohorts.errors import InputError
from cohorts.files import atomic
from cscc_tf.slides.tiles import STAIN_FIELDS

FORMAT = 1
LEAST_PATIENTS = 10
FOLDS = 10
MOST_AXES = 32
FEATURE_COVERAGE, STAIN_COVERAGE = 0.975, 0.99
# Features may come from int8 arithmetic, which moves them by about this share of their length.
QUANTISATION_ERROR = 0.05
# A uniform cohort must not make ordinary day-to-day changes of stain look strange.
LEAST_STAIN_SPREAD, LEAST_STAIN_LIMIT = 0.03, 4.0
# Fields that vary by factors, with the words for a low and for a high value.
STAIN_AMOUNTS = {
    "haematoxylin_strength": ("its haematoxylin is much paler", "its haematoxylin is much darker"),
    "eosin_strength": ("its eosin is much paler", "its eosin is much darker"),
    "white": ("it is much darker overall", "it is much brighter overall"),
}


@dataclass(frozen=True, eq=False)
class FeatureCloud:
    """A Gaussian with its own variance along the main `axes` and one shared variance elsewhere."""

    centre: np.ndarray
    axes: np.ndarray
    variances: np.ndarray
    remainder: float

    @classmethod
    def fit(cls, vectors: np.ndarray) -> "FeatureCloud":
        count, width = vectors.shape
        centre = vectors.mean(0)
        _, singular, axes = np.linalg.svd(vectors - centre, full_matrices=False)
        variances, kept = singular**2 / count, min(MOST_AXES, count // 4, width // 2)
        remainder = float(variances[kept:].sum() / (width - kept) + QUANTISATION_ERROR**2 / width)
        return cls(centre, axes[:kept], np.maximum(variances[:kept], remainder), remainder)

    def distances(self, vectors: np.ndarray) -> np.ndarray:
        """Squared Mahalanobis distances, in units of the shared variance."""
        offsets = vectors - self.centre
        along = (offsets @ self.axes.T) ** 2
        return (offsets**2).sum(-1) - along @ (1 - self.remainder / self.variances)


@dataclass(frozen=True, eq=False)
class Familiarity:
    cloud: FeatureCloud
    tile_counts: np.ndarray
    feature_limits: np.ndarray
    """The largest familiar distance at each of `tile_counts`: a mean of few tiles strays further."""
    stain_centre: np.ndarray
    stain_spread: np.ndarray
    stain_limit: float

    @classmethod
    def fit(
        cls, slide_means: np.ndarray, stains: np.ndarray, n_tiles: np.ndarray, patients: Sequence[str]
    ) -> "Familiarity | None":
        """Learn from one row per training slide. None when there are too few patients to set a limit."""
        usable = np.isfinite(slide_means).all(1) & (np.asarray(n_tiles) > 0)
        names, owners = np.unique(np.asarray(patients, str)[usable], return_inverse=True)
        if len(names) < LEAST_PATIENTS:
            return None
        vectors, folds = _directions(slide_means[usable]), owners % FOLDS
        distances = _left_out(lambda known, new: FeatureCloud.fit(known).distances(new), vectors, folds)
        counts, limits = _feature_limits(distances, np.asarray(n_tiles)[usable])
        stain_range = _stain_range(_stain_values(stains[usable]), folds)
        return cls(FeatureCloud.fit(vectors), counts, limits, *stain_range)

    def reason(self, slide_mean: np.ndarray, stain: np.ndarray, n_tiles: int) -> str:
        """Why the slide is unfamiliar, as a sentence, or "" if it is not."""
        reasons = [self._tissue_reason(slide_mean, n_tiles), self._stain_reason(stain)]
        text = "; ".join(filter(None, reasons))
        return text and f"{text[0].upper()}{text[1:]}."

    def _tissue_reason(self, slide_mean: np.ndarray, n_tiles: int) -> str:
        if n_tiles < 1 or not np.isfinite(slide_mean).all():
            return ""
        limit = math.exp(np.interp(np.log(n_tiles), np.log(self.tile_counts), np.log(self.feature_limits)))
        ratio = math.sqrt(max(float(self.cloud.distances(_directions(slide_mean))), 0) / limit)
        if ratio <= 1:
            return ""
        return (
            f"its tissue looks unlike that of the training slides ({math.ceil(100 * (ratio - 1))}% beyond "
            f"their range, judged on {n_tiles:,} tile{'s' * (int(n_tiles) != 1)})"
        )

    def _stain_reason(self, stain: np.ndarray) -> str:
        if not math.isfinite(self.stain_limit):
            return ""
        scores = (_stain_values(stain) - self.stain_centre) / self.stain_spread
        if not np.isfinite(scores).all():
            return "its stain cannot be separated into haematoxylin and eosin"
        worst = int(np.abs(scores).argmax())
        if abs(scores[worst]) <= self.stain_limit:
            return ""
        field = STAIN_FIELDS[worst]
        if field in STAIN_AMOUNTS:
            return f"{STAIN_AMOUNTS[field][int(scores[worst] > 0)]} than in the training slides"
        return f"its {field.partition('_')[0]} has another hue than in the training slides"

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = vars(self.cloud) | vars(self) | {"format": FORMAT}
        del arrays["cloud"]
        with atomic(path) as partial:
            np.savez(partial, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Familiarity":
        with np.load(path) as stored:
            if stored["format"] > FORMAT:
                raise InputError(f"{path} was made by a newer cscc-tf. Upgrade cscc-tf to use it.")
            cloud = FeatureCloud(*(stored[field.name][()] for field in fields(FeatureCloud)))
            return cls(cloud, *(stored[field.name][()] for field in fields(cls)[1:]))


def typical_features(
    features: np.ndarray, scored: np.ndarray, selected: np.ndarray
) -> tuple[np.ndarray, int]:
    """The mean features of a slide's selected tiles (of all scored ones if none is), and their number."""
    tiles = selected if selected.any() else scored
    return features[tiles].mean(axis=0, dtype=np.float32), int(tiles.sum())


def _directions(features: np.ndarray) -> np.ndarray:
    features = np.asarray(features, np.float64)
    return features / np.maximum(np.linalg.norm(features, axis=-1, keepdims=True), 1e-12)


def _left_out(
    distance: Callable[[np.ndarray, np.ndarray], np.ndarray], rows: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """Each row's distance from the rows of the other folds."""
    distances = np.empty(len(rows))
    for fold in np.unique(folds):
        distances[folds == fold] = distance(rows[folds != fold], rows[folds == fold])
    return distances


def _conformal_limit(values: np.ndarray, coverage: float) -> float:
    rank = math.ceil((len(values) + 1) * coverage)
    return float(np.sort(values)[min(rank, len(values)) - 1])


def _feature_limits(distances: np.ndarray, n_tiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A power law of the tile count, from one tile to the most in training, and level beyond."""
    sizes, values = np.log(n_tiles), np.log(np.maximum(distances, 1e-12))
    slope = np.cov(sizes, values, bias=True)[0, 1] / max(sizes.var(), 1e-12)
    slope = np.clip(slope, -1, 0)  # independent tiles would give -1, identical ones 0
    counts = np.unique([1, n_tiles.max()])
    limits = np.exp(_conformal_limit(values - slope * sizes, FEATURE_COVERAGE)) * counts**slope
    return counts, limits + QUANTISATION_ERROR**2


def _stain_values(stains: np.ndarray) -> np.ndarray:
    amounts = np.isin(STAIN_FIELDS, list(STAIN_AMOUNTS))
    return np.where(amounts, np.log(np.maximum(stains, 1e-6)), stains)


def _centre_and_spread(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # Wide percentiles, as a centre with few patients is part of the range and no outlier.
    low, centre, high = np.percentile(values, [5, 50, 95], axis=0)
    return centre, np.maximum((high - low) / 3.29, LEAST_STAIN_SPREAD)


def _stain_range(values: np.ndarray, folds: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    measured = np.isfinite(values).all(1)
    if len(np.unique(folds[measured])) < 2:
        return np.zeros(values.shape[1]), np.ones(values.shape[1]), math.inf

    def distance(known: np.ndarray, new: np.ndarray) -> np.ndarray:
        centre, spread = _centre_and_spread(known)
        return np.abs((new - centre) / spread).max(1)

    limit = _conformal_limit(_left_out(distance, values[measured], folds[measured]), STAIN_COVERAGE)
    return *_centre_and_spread(values[measured]), max(limit, LEAST_STAIN_LIMIT)
