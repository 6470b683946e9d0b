"""Scores for comparing settings. Every trial is judged on the same points and tumours, whatever its tiles."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from cohorts.outcome import GRADE, Outcome
from cscc_tf.methods.confusion import confusion_counts, macro_f1
from cscc_tf.methods.ranking import ranking
from cscc_tf.slides.tiles import TileGrid
from cscc_tf.study.evaluation.grade_metrics import FIRST_HIGH_RISK

# Keeps one confident mistake from deciding a log loss.
CLIP = 1e-4


def scores_at(
    probes: TileGrid, chosen: np.ndarray, tiles: TileGrid, score: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """For each `chosen` probe tile, the score of the tile that covers its centre. Unscored tissue gets 0."""
    from scipy.spatial import KDTree

    centres = probes.xy[chosen] + probes.extent / 2
    distance, nearest = KDTree(tiles.xy + tiles.extent / 2).query(centres, p=np.inf)
    return np.where(distance <= tiles.extent / 2 + 0.5, np.nan_to_num(score(nearest)), 0.0)


def ranked_within_folds(cases: pd.DataFrame) -> float:
    """The study's own AUC within folds, from `fold`, `truth` and `score`; with `months`, its C-index.

    A pair with an unscored case counts a half, so a trial gains nothing by failing to score hard cases.
    """

    def pairs(rows: pd.DataFrame) -> float:
        events = rows.truth.astype(float).groupby(rows.fold).agg(["sum", "size"])
        return float(events["sum"] @ (events["size"] - ("months" not in rows) * events["sum"]))

    outcome, scored = (
        Outcome("truth", "time", time="months") if "months" in cases else Outcome("truth"),
        cases.dropna(subset="score"),
    )
    value = np.nan_to_num(ranking(outcome, scored, scored.score, fold=scored.fold)[outcome.metric], nan=0.5)
    return 0.5 + (value - 0.5) * pairs(scored) / pairs(cases) if pairs(cases) else np.nan


def log_loss(cases: pd.DataFrame) -> float:
    """The mean cross-entropy. An unscored case takes the prevalence."""
    score = cases.score.fillna(cases.truth.mean()).clip(CLIP, 1 - CLIP)
    return float(-np.log(score.where(cases.truth == 1, 1 - score)).mean())


def risk_metrics(cases: pd.DataFrame) -> dict[str, float]:
    if "months" in cases:
        return {"c_index": ranked_within_folds(cases)}
    return {"auc": ranked_within_folds(cases), "log_loss": log_loss(cases)}


def slide_metrics(cases: pd.DataFrame, probabilities: np.ndarray, outcome: Outcome) -> dict[str, float]:
    """A NaN row is a slide that this trial's tiles could not grade. It counts as a mistake."""
    truth, ungraded, levels = cases.truth.to_numpy(), np.isnan(probabilities[:, 0]), probabilities.shape[1]
    predicted = np.where(ungraded, (truth + 1) % levels, np.nan_to_num(probabilities).argmax(axis=1))
    of_truth = np.where(ungraded, 1 / levels, probabilities[np.arange(len(truth)), truth])
    # Moderate or poor against the rest; for other levels, the mean of each against the rest.
    sides = (
        [np.arange(FIRST_HIGH_RISK, levels)] if outcome == GRADE else [[level] for level in np.unique(truth)]
    )
    areas = [
        ranked_within_folds(
            cases.assign(truth=np.isin(truth, side), score=probabilities[:, side].sum(axis=1))
        )
        for side in sides
    ]
    return {
        "f1": float(macro_f1(confusion_counts(truth, predicted, levels))),
        "auc": float(pd.Series(areas).mean()),
        "log_loss": float(-np.log(np.maximum(of_truth, CLIP)).mean()),
    }
