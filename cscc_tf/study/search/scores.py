"""Scores for comparing settings. Every trial is judged on the same points and tumours, whatever its tiles."""

import numpy as np
import pandas as pd

from analysis.auc import placements
from cscc_tf.methods.confusion import confusion_counts, macro_f1
from cscc_tf.slides.tiles import TileGrid
from cscc_tf.study.evaluation.grade_metrics import FIRST_HIGH_RISK

# Keeps one confident mistake from deciding a log loss.
CLIP = 1e-4


def scores_at(probes: TileGrid, tiles: TileGrid, scores: np.ndarray) -> np.ndarray:
    """For the centre of each probe tile, the score of the tile that covers it. Unscored tissue gets 0."""
    from scipy.spatial import KDTree

    distance, nearest = KDTree(tiles.xy + tiles.extent / 2).query(probes.xy + probes.extent / 2, p=np.inf)
    return np.where(distance <= tiles.extent / 2 + 0.5, np.nan_to_num(scores[nearest]), 0.0)


def auc_within_folds(cases: pd.DataFrame) -> float:
    """The share of same-fold pairs that are ranked correctly, from `fold`, `truth` and `score`.

    A pair with an unscored case counts a half, so a trial gains nothing by failing to score hard cases.
    """
    right = pairs = 0.0
    for _, fold in cases.groupby("fold"):
        scored = fold.dropna(subset="score")
        event = scored.truth.to_numpy() == 1
        all_pairs, scored_pairs = (
            (fold.truth == 1).sum() * (fold.truth == 0).sum(),
            event.sum() * (~event).sum(),
        )
        area = placements(event, scored.score.to_numpy())[event].mean() if scored_pairs else 0.0
        right += area * scored_pairs + (all_pairs - scored_pairs) / 2
        pairs += all_pairs
    return right / pairs if pairs else np.nan


def log_loss(cases: pd.DataFrame) -> float:
    """The mean cross-entropy. An unscored case takes the prevalence."""
    score = cases.score.fillna(cases.truth.mean()).clip(CLIP, 1 - CLIP)
    return float(-np.log(score.where(cases.truth == 1, 1 - score)).mean())


def risk_metrics(cases: pd.DataFrame) -> dict[str, float]:
    return {"auc": auc_within_folds(cases), "log_loss": log_loss(cases)}


def slide_metrics(cases: pd.DataFrame, probabilities: np.ndarray) -> dict[str, float]:
    """A NaN row is a slide that this trial's tiles could not grade. It counts as a mistake."""
    truth, ungraded, levels = cases.truth.to_numpy(), np.isnan(probabilities[:, 0]), probabilities.shape[1]
    predicted = np.where(ungraded, (truth + 1) % levels, np.nan_to_num(probabilities).argmax(axis=1))
    of_truth = np.where(ungraded, 1 / levels, probabilities[np.arange(len(truth)), truth])
    high = cases.assign(truth=truth >= FIRST_HIGH_RISK, score=probabilities[:, FIRST_HIGH_RISK:].sum(axis=1))
    return {
        "f1": float(macro_f1(confusion_counts(truth, predicted, levels))),
        "auc": auc_within_folds(high),
        "log_loss": float(-np.log(np.maximum(of_truth, CLIP)).mean()),
    }
