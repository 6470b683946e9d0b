"""Whether attention falls where a pathologist outlined tumour."""

import numpy as np

from analysis.auc import auc
from cohorts.schema import GRADES

HOT = 0.5


def heat(attention: np.ndarray) -> np.ndarray:
    """Attention stretched to 0..1 within the slide. Constant attention gives 0."""
    spread = np.ptp(attention)
    return (attention - attention.min()) / spread if spread else np.zeros_like(attention)


def localisation(attention: np.ndarray, inside: np.ndarray, tile_grades: np.ndarray) -> dict[str, float]:
    """Scores of one slide. `inside` is 1, 0 or NaN per tile; `tile_grades` is 0 to 3 or NaN."""
    hot, within = heat(attention), inside == 1
    worst = tile_grades == np.max(tile_grades, initial=1, where=~np.isnan(tile_grades))
    # Incomplete outlines label only the tiles inside, of which any share would be all.
    complete = not np.isnan(inside).any()

    def share(tiles: np.ndarray, weights: np.ndarray | None = None) -> float:
        return float(np.average(tiles, weights=weights)) if complete else np.nan

    return {
        "area_inside": share(within),
        "attention_inside": share(within, attention),
        "tile_auc": auc(inside, attention).auc,
        "hot_inside": _mean(hot[within] >= HOT),
        "area_worst": share(worst) if worst.any() else np.nan,
        "attention_worst": share(worst, attention) if worst.any() else np.nan,
        **{f"heat_{grade}": _mean(hot[tile_grades == c]) for c, grade in enumerate(GRADES)},
    }


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else np.nan
