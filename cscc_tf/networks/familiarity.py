"""Whether a slide is like those a model was trained on, by its mean features and by its stain.

Both limits come from training slides' distances from the *other* patients' slides, so they say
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

FORMAT = 2
# Fewer cannot show how far the oddest one in twenty lies.
LEAST_PATIENTS = 20
TOO_FEW = (
    "No slide was checked for being unlike the training slides: the model has too few of them on record to "
    f"judge. That needs {LEAST_PATIENTS} patients or more."
)
FOLDS = 10
MOST_AXES = 32
# The feature limit lies this many standard deviations above the mean log distance. In a small cohort that is
# steadier than a quantile, which one odd slide sets.
FEATURE_DEVIATIONS = 2.0
STAIN_COVERAGE, STAIN_MARGIN = 0.99, 1.25
# Shares of their length by which a slide's features move in int8 arithmetic, and when it is scanned again.
QUANTISATION_ERROR, RESCAN_SHIFT = 0.05, 0.13
# A slide is judged on at least this many tiles if it has them. In training, SINGLE_TILES of them show how far
# one tile strays.
LEAST_TILES, SINGLE_TILES = 8, 4
TILE_COUNTS = 2 ** np.arange(11)
# A uniform cohort must not make ordinary day-to-day changes of stain look strange.
LEAST_STAIN_SPREAD, LEAST_STAIN_LIMIT = 0.03, 4.0
# Fields that vary by factors, with the words for a low and for a high value.
STAIN_AMOUNTS = {
    "haematoxylin_strength": ("its haematoxylin is much paler", "its haematoxylin is much darker"),
    "eosin_strength": ("its eosin is much paler", "its eosin is much darker"),
    "white": ("it is much darker overall", "it is much brighter overall"),
}


@dataclass(frozen=True, eq=False)
class Appearance:
    """What one slide looks like."""

    mean: np.ndarray
    """The mean features of `n_tiles` tiles."""
    n_tiles: int
    singles: np.ndarray
    """The features of a few of those tiles."""
    stain: np.ndarray | None
    """As STAIN_FIELDS. None for a ready-made bag, which has no stain to judge."""

    @classmethod
    def of(
        cls, features: np.ndarray, stain: np.ndarray | None, mean: np.ndarray | None = None
    ) -> "Appearance":
        """From the features of at least one tile, and their `mean` if that is known."""
        count = len(features)
        singles = np.array(features[np.unique(np.arange(SINGLE_TILES) * count // SINGLE_TILES)], np.float32)
        return cls(features.mean(0, np.float32) if mean is None else mean, count, singles, stain)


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
        centre, kept = vectors.mean(0), min(MOST_AXES, 3 * count // 4, width // 2)
        squares, axes = _main_axes(offsets := vectors - centre, kept)
        rest = max((offsets**2).sum() - squares.sum(), 0) / count
        remainder = float(rest / (width - kept) + QUANTISATION_ERROR**2 / width)
        return cls(centre, axes, np.maximum(squares / count, remainder), remainder)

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
    power: float = 1.0
    """Features are raised to this. The root of rectified features lets the rarely active ones count."""
    least_tiles: int = 1
    """For `typical_tiles`. These two defaults are those of format 1."""

    @classmethod
    def fit(cls, slides: Sequence[Appearance], patients: Sequence[str]) -> "Familiarity | None":
        """Learn from the training slides. None when there are too few patients to set a limit."""
        names, owners = np.unique(np.asarray(patients, str), return_inverse=True)
        if len(names) < LEAST_PATIENTS:
            return None
        means, folds = np.array([slide.mean for slide in slides]), owners % FOLDS
        power = 0.5 if means.min() >= 0 else 1.0
        vectors = _directions(means, power)
        whole, single = np.empty((2, len(slides)))
        for fold in range(FOLDS):
            cloud = FeatureCloud.fit(vectors[folds != fold])
            for own in np.flatnonzero(folds == fold).tolist():
                whole[own] = cloud.distances(vectors[own])
                single[own] = cloud.distances(_directions(slides[own].singles, power)).mean()
        limits = _feature_limits(whole, single, np.array([slide.n_tiles for slide in slides]))
        unknown = np.full(len(STAIN_FIELDS), np.nan)
        stains = np.array([unknown if slide.stain is None else slide.stain for slide in slides])
        stain_range = _stain_range(_stain_values(stains), folds)
        return cls(FeatureCloud.fit(vectors), TILE_COUNTS, limits, *stain_range, power, LEAST_TILES)

    def reason(self, slide: Appearance) -> str:
        """Why the slide is unfamiliar, as a sentence, or "" if it is not."""
        reasons = [self._tissue_reason(slide.mean, slide.n_tiles), self._stain_reason(slide.stain)]
        text = "; ".join(filter(None, reasons))
        return text and f"{text[0].upper()}{text[1:]}."

    def _tissue_reason(self, slide_mean: np.ndarray, n_tiles: int) -> str:
        limit = math.exp(np.interp(np.log(n_tiles), np.log(self.tile_counts), np.log(self.feature_limits)))
        ratio = math.sqrt(max(float(self.cloud.distances(_directions(slide_mean, self.power))), 0) / limit)
        if ratio <= 1:
            return ""
        return (
            f"its tissue looks unlike that of the training slides ({math.ceil(100 * (ratio - 1))}% beyond "
            f"their range, judged on {n_tiles:,} tile{'s' * (int(n_tiles) != 1)})"
        )

    def _stain_reason(self, stain: np.ndarray | None) -> str:
        if stain is None or not math.isfinite(self.stain_limit):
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
    def load(cls, path: Path) -> "Familiarity | None":
        """None for a file of format 1 that was fitted to too few slides: it has an axis for every four."""
        with np.load(path) as stored:
            if stored["format"] > FORMAT:
                raise InputError(f"{path} was made by a newer cscc-tf. Upgrade cscc-tf to use it.")
            cloud = FeatureCloud(*(stored[field.name][()] for field in fields(FeatureCloud)))
            if stored["format"] == 1 and len(cloud.axes) < min(LEAST_PATIENTS // 4, len(cloud.centre) // 2):
                return None
            return cls(
                cloud, **{field.name: stored[field.name][()] for field in fields(cls) if field.name in stored}
            )


def typical_tiles(area_scores: np.ndarray, selected: np.ndarray, least: int = LEAST_TILES) -> np.ndarray:
    """The tiles that a slide is judged on: the selected ones, or every scored one if none is.

    Fewer than `least` are made up with the next highest `area_scores`. An unscored tile's is NaN.
    """
    scored = ~np.isnan(area_scores)
    if not selected.any():
        return np.flatnonzero(scored)
    best = np.lexsort((-area_scores, ~selected))
    return np.sort(best[: max(selected.sum(), min(least, scored.sum()))])


def _main_axes(offsets: np.ndarray, kept: int) -> tuple[np.ndarray, np.ndarray]:
    """The sum of squares along each of the first principal axes, and those axes."""
    count, width = offsets.shape
    if 3 * count < width or not kept:
        _, singular, axes = np.linalg.svd(offsets, full_matrices=False)
        return singular[:kept] ** 2, axes[:kept]
    from scipy.linalg import eigh  # For thousands of slides, far quicker than all the singular vectors.

    squares, axes = eigh(offsets.T @ offsets, subset_by_index=(width - kept, width - 1))
    return squares[::-1], axes.T[::-1].copy()


def _directions(features: np.ndarray, power: float) -> np.ndarray:
    features = np.copysign(np.abs(np.asarray(features, np.float64)) ** power, features)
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


def _feature_limits(whole: np.ndarray, single: np.ndarray, n_tiles: np.ndarray) -> np.ndarray:
    """The limit at each of TILE_COUNTS, from each slide's distance and the mean distance of its single tiles.

    The distance of a mean of n tiles has a part of the slide's own, and a part that falls as 1 / n.
    """
    several = n_tiles > 1
    falling = (single - whole)[several] / (1 - 1 / n_tiles[several]) / np.maximum(single[several], 1e-12)
    share = float(np.median(falling).clip(0, 0.95)) if several.any() else 0.0
    logs = np.log(np.maximum(whole / (1 - share + share / n_tiles), RESCAN_SHIFT**2 / 100))
    at_one_tile = np.exp(logs.mean() + FEATURE_DEVIATIONS * logs.std(ddof=1))
    return np.maximum(at_one_tile * (1 - share + share / TILE_COUNTS), RESCAN_SHIFT**2)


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
    return *_centre_and_spread(values[measured]), max(STAIN_MARGIN * limit, LEAST_STAIN_LIMIT)
