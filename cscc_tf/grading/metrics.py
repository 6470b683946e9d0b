"""How well grades were predicted. Grades are 0 to 3; probabilities have one column per grade."""

import numpy as np
import pandas as pd

from analysis.auc import auc
from analysis.proportions import share
from cohorts.schema import GRADES
from cscc_tf.grading.bags import PROBABILITIES

CLASSES = len(GRADES)
FIRST_HIGH_RISK = GRADES.index("moderate")
RESAMPLES = 2000
SET_ASIDE = (0.0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5)


def codes(grades: pd.Series) -> np.ndarray:
    """Grade names as 0 to 3, and -1 where unknown."""
    return pd.Index(GRADES).get_indexer(grades.astype(object))


def confusion(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Counts by (true, predicted) grade. Leading axes of `predicted` are kept."""
    one_hot = np.eye(CLASSES, dtype=int)
    return one_hot[truth].T @ one_hot[predicted]


def macro_f1(counts: np.ndarray) -> np.ndarray:
    return _macro(counts, 2 * _hits(counts), counts.sum(-1) + counts.sum(-2))


def matthews(counts: np.ndarray) -> float:
    """Gorodkin's multi-class correlation: 0 if one grade is always predicted, NaN if only one occurs."""
    true, called, n = counts.sum(1), counts.sum(0), float(counts.sum())
    if np.count_nonzero(true) < 2:
        return np.nan
    spread = (n * n - called @ called) * (n * n - true @ true)
    return float((np.trace(counts) * n - true @ called) / np.sqrt(spread)) if spread else 0.0


def weighted_kappa(counts: np.ndarray) -> float:
    """Cohen's kappa with quadratic weights on the four-grade scale."""
    cost = np.subtract.outer(np.arange(CLASSES), np.arange(CLASSES)) ** 2
    by_chance = (cost * np.outer(counts.sum(1), counts.sum(0))).sum() / counts.sum()
    return float(1 - (cost * counts).sum() / by_chance) if by_chance else np.nan


def summarise(predictions: pd.DataFrame) -> dict[str, float]:
    """Every metric of slides that have `grade`, `predicted` and the probabilities. Undefined is NaN."""
    truth, probabilities = codes(predictions["grade"]), predictions[PROBABILITIES].to_numpy(float)
    counts = confusion(truth, codes(predictions["predicted"]))
    hits, present = _hits(counts), counts.sum(1)
    high, tumour = truth >= FIRST_HIGH_RISK, truth > 0
    risk = probabilities[:, FIRST_HIGH_RISK:].sum(1)
    risk_if_tumour = risk / np.maximum(probabilities[:, 1:].sum(1), np.finfo(float).tiny)
    found = {
        "f1": macro_f1(counts),
        "precision": _macro(counts, hits, counts.sum(0)),
        "recall": _macro(counts, hits, present),
        **{grade: hits[c] / present[c] if present[c] else np.nan for c, grade in enumerate(GRADES)},
        "accuracy": hits.sum() / len(truth),
        "auc": auc(high, risk).auc,
        "auc_tumours": auc(high[tumour], risk_if_tumour[tumour]).auc,
        "mcc": matthews(counts),
        "kappa": weighted_kappa(counts),
    }
    if "grade_set" in predictions:
        found |= {"coverage": covered(predictions).mean(), "set_size": predictions["set_size"].mean()}
    if "predicted_thickness_mm" in predictions:
        depth = predictions["thickness_mm"].astype(float).where(tumour)
        found["depth_mae"] = (predictions["predicted_thickness_mm"] - depth).abs().mean()
        found["depth_mae_of_median"] = (predictions["training_median_mm"] - depth).abs().mean()
    return {name: float(value) for name, value in found.items()}


def by_group(predictions: pd.DataFrame, column: str) -> pd.DataFrame:
    """One row of metrics for each fold, or each centre."""
    groups = predictions.groupby(column, sort=False, observed=True)
    return pd.DataFrame([{column: name, "n": len(rows), **summarise(rows)} for name, rows in groups])


def resampled_f1(predictions: pd.DataFrame, seed: int) -> np.ndarray:
    """The folds' mean macro F1 as each fold's patients are resampled.

    The draws depend on the seed and the patients only, so two models' values are paired.
    """
    rng, folds = np.random.default_rng(seed), []
    for _, rows in predictions.groupby("fold"):
        patient, names = pd.factorize(rows["patient_id"], sort=True)
        counts = np.zeros((len(names), CLASSES, CLASSES))
        np.add.at(counts, (patient, codes(rows["grade"]), codes(rows["predicted"])), 1)
        # Weights that are never zero (Rubin 1981), so that a rare grade cannot drop out of the mean.
        weights = rng.exponential(size=(RESAMPLES, len(names)))
        folds.append(macro_f1(np.tensordot(weights, counts, 1)))
    return np.mean(folds, axis=0)


def covered(predictions: pd.DataFrame) -> np.ndarray:
    """Whether each slide's set of plausible grades holds its true grade."""
    pairs = zip(predictions["grade"], predictions["grade_set"], strict=True)
    return np.array([grade in plausible.split("|") for grade, plausible in pairs], bool)


def accuracy_when_setting_aside(predictions: pd.DataFrame) -> pd.DataFrame:
    """Accuracy on the slides that remain as the least certain share of each fold is referred to a person."""
    certainty = predictions[PROBABILITIES].max(axis=1).groupby(predictions["fold"].to_numpy())
    # Folds have their own models, so certainty is ranked within each. Tied slides stay or go together.
    less_certain = certainty.rank(method="max") / certainty.transform("size")
    right = codes(predictions["grade"]) == codes(predictions["predicted"])
    rows = []
    for aside in SET_ASIDE:
        kept = (less_certain > aside + 1e-9).to_numpy()
        found = share(right[kept], cluster=predictions["patient_id"][kept])
        rows.append((aside, found.n, found.x, found.estimate, found.low, found.high))
    return pd.DataFrame(rows, columns=["set_aside", "n", "correct", "accuracy", "ci_low", "ci_high"])


def _hits(counts: np.ndarray) -> np.ndarray:
    return np.diagonal(counts, axis1=-2, axis2=-1)


def _macro(counts: np.ndarray, numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Mean over the grades that truly occur. One that occurs and is never predicted counts as 0."""
    return np.mean(numerator / np.maximum(denominator, 1e-12), axis=-1, where=counts.sum(-1) > 0)
