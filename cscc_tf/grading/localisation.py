"""Whether attention falls where a pathologist outlined tumour."""

import numpy as np

from analysis.auc import auc
from cscc_tf.grading.bags import GRADES

HOT = 0.5


def heat(attention: np.ndarray) -> np.ndarray:
    """Attention stretched to 0..1 within the slide. Constant attention gives 0."""
    spread = np.ptp(attention)
    return (attention - attention.min()) / spread if spread else np.zeros_like(attention)


def localisation(attention: np.ndarray, inside: np.ndarray, tile_grades: np.ndarray) -> dict[str, float]:
    """Scores of one slide. `inside` is 1, 0 or NaN per tile; `tile_grades` is 0 to 3 or NaN."""
    hot, known, within = heat(attention), ~np.isnan(inside), inside == 1
    worst = tile_grades == np.max(tile_grades, initial=1, where=~np.isnan(tile_grades))
    total = max(attention[known].sum(), np.finfo(np.float32).tiny)
    return {
        "area_inside": _mean(within[known]),
        "attention_inside": float(attention[within].sum() / total),
        "tile_auc": auc(inside, attention).auc,
        "hot_inside": _mean(hot[within] >= HOT),
        "area_worst": _mean(worst[known]) if worst.any() else np.nan,
        "attention_worst": float(attention[worst].sum() / total) if worst.any() else np.nan,
        **{f"heat_{grade}": _mean(hot[tile_grades == c]) for c, grade in enumerate(GRADES)},
    }


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else np.nan
