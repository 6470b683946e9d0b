"""How well slides were assigned to the levels of an outcome."""

import numpy as np
import pandas as pd

from analysis.auc import auc
from analysis.proportions import share
from cohorts.outcome import GRADE, Outcome
from cohorts.schema import GRADES
from cscc_tf.methods.confusion import confusion_counts, hits, macro_f1, macro_mean

FIRST_HIGH_RISK = GRADES.index("moderate")
RESAMPLES = 2000
SET_ASIDE = (0.0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5)


def _codes(predictions: pd.DataFrame, outcome: Outcome) -> tuple[np.ndarray, np.ndarray]:
    return outcome.codes(predictions[outcome.name]), outcome.codes(predictions["predicted"])


def confusion_table(predictions: pd.DataFrame, outcome: Outcome) -> pd.DataFrame:
    """A row for each true level, and a column of counts for each predicted one."""
    counts = confusion_counts(*_codes(predictions, outcome), len(outcome.levels))
    named = pd.DataFrame(counts, pd.Index(outcome.levels, name=outcome.name), outcome.levels)
    return named.add_prefix("predicted_").reset_index()


def matthews(truth: np.ndarray, predicted: np.ndarray) -> float:
    """Gorodkin's multi-class correlation: 0 if one grade is always predicted, NaN if only one occurs."""
    from sklearn.metrics import matthews_corrcoef

    return matthews_corrcoef(truth, predicted) if len(set(truth)) > 1 else np.nan


def weighted_kappa(truth: np.ndarray, predicted: np.ndarray, levels: int) -> float:
    """Cohen's kappa with quadratic weights on the scale of all levels. NaN if only one level appears."""
    from sklearn.metrics import cohen_kappa_score

    if len({*truth, *predicted}) < 2:
        return np.nan
    return cohen_kappa_score(truth, predicted, labels=range(levels), weights="quadratic")


def _areas(
    truth: np.ndarray, probabilities: np.ndarray, outcome: Outcome, fold: pd.Series | None
) -> dict[str, float]:
    """AUCs within folds: the mean of each level against the rest, and those that the outcome singles out."""
    folds = np.zeros(len(truth)) if fold is None else fold.to_numpy()
    each = [auc(truth == level, probabilities[:, level], fold=folds).auc for level in np.unique(truth)]
    found = {"macro_auc": pd.Series(each).mean()}
    if outcome != GRADE:
        return {"auc": found["macro_auc"]} if len(outcome.levels) == 2 else found
    high, tumour, risk = truth >= FIRST_HIGH_RISK, truth > 0, probabilities[:, FIRST_HIGH_RISK:].sum(1)
    if_tumour = risk / np.maximum(probabilities[:, 1:].sum(1), np.finfo(float).tiny)
    among_tumours = auc(high[tumour], if_tumour[tumour], fold=folds[tumour]).auc
    return {"auc": auc(high, risk, fold=folds).auc, "auc_tumours": among_tumours} | found


def summarise(predictions: pd.DataFrame, outcome: Outcome) -> dict[str, float]:
    """Every metric of slides that have the outcome, `predicted` and the probabilities. Undefined is NaN."""
    (truth, predicted), probabilities = (
        _codes(predictions, outcome),
        predictions[outcome.probability_columns].to_numpy(float),
    )
    counts = confusion_counts(truth, predicted, len(outcome.levels))
    right, present = hits(counts), counts.sum(1)
    with np.errstate(invalid="ignore"):
        recalls = dict(zip(outcome.recall_columns, right / present, strict=True))
    found = {
        "f1": macro_f1(counts),
        "precision": macro_mean(counts, right, counts.sum(0)),
        "recall": macro_mean(counts, right, present),
        **recalls,
        "accuracy": right.sum() / len(truth),
        **_areas(truth, probabilities, outcome, predictions.get("fold")),
        "mcc": matthews(truth, predicted),
    }
    if outcome.kind == "levels":
        found["kappa"] = weighted_kappa(truth, predicted, len(outcome.levels))
    if "grade_set" in predictions:
        found |= {
            "coverage": covered(predictions, outcome).mean(),
            "set_size": predictions["set_size"].mean(),
        }
    if "predicted_thickness_mm" in predictions:
        depth = predictions["thickness_mm"].astype(float)
        found["depth_mae"] = (predictions["predicted_thickness_mm"] - depth).abs().mean()
        found["depth_mae_of_median"] = (predictions["training_median_mm"] - depth).abs().mean()
    return {name: float(value) for name, value in found.items()}


def by_group(predictions: pd.DataFrame, outcome: Outcome, column: str) -> pd.DataFrame:
    """One row of metrics for each fold, or each centre."""
    groups = predictions.groupby(column, sort=False, observed=True)
    return pd.DataFrame([{column: name, "n": len(rows), **summarise(rows, outcome)} for name, rows in groups])


def mean_over_folds(folds: pd.DataFrame) -> pd.Series:
    """Each metric's mean where it is defined. Folds count by their slides (`n`): a tiny one sways little."""
    values = folds.drop(columns="n")
    return values.mul(folds.n, axis=0).sum(min_count=1) / values.notna().mul(folds.n, axis=0).sum()


def resampled_f1(predictions: pd.DataFrame, outcome: Outcome, seed: int) -> np.ndarray:
    """`mean_over_folds` of macro F1 as the patients are resampled. A patient has one weight in all folds.

    The draws depend on the seed and the patients only, so two models' values are paired.
    """
    everyone, folds = pd.Index(predictions["patient_id"].unique()).sort_values(), []
    # Weights that are never zero (Rubin 1981), so that a rare grade cannot drop out of the mean.
    weights = np.random.default_rng(seed).standard_exponential((len(everyone), RESAMPLES), np.float32)
    for _, rows in predictions.groupby("fold"):
        patient, names = pd.factorize(rows["patient_id"], sort=True)
        counts = np.zeros((len(names), len(outcome.levels), len(outcome.levels)))
        np.add.at(counts, (patient, *_codes(rows, outcome)), 1)
        folds.append(macro_f1(np.tensordot(weights[everyone.get_indexer(names)].T, counts, 1)))
    return np.average(folds, axis=0, weights=predictions.groupby("fold").size())


def limits(resampled: np.ndarray) -> tuple[float, float]:
    """The 95% percentile interval."""
    low, high = np.quantile(resampled, [0.025, 0.975])
    return float(low), float(high)


def family_limits(differences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Intervals that hold for all rows at once with 95% confidence, from their paired resamples (max-t)."""
    centre, spread = differences.mean(axis=1), differences.std(axis=1)
    standardised = np.abs(differences - centre[:, None]) / np.maximum(spread, 1e-12)[:, None]
    reach = np.quantile(standardised.max(axis=0), 0.95) * spread
    return centre - reach, centre + reach


def covered(predictions: pd.DataFrame, outcome: Outcome) -> np.ndarray:
    """Whether each slide's set of plausible grades holds its true grade."""
    pairs = zip(predictions[outcome.name], predictions["grade_set"], strict=True)
    return np.array([grade in plausible.split("|") for grade, plausible in pairs], bool)


def accuracy_when_setting_aside(predictions: pd.DataFrame, outcome: Outcome) -> pd.DataFrame:
    """Accuracy on the slides that remain as the least certain share of each fold is referred to a person."""
    certainty = predictions[outcome.probability_columns].max(axis=1).groupby(predictions["fold"].to_numpy())
    # Folds have their own models, so certainty is ranked within each. Tied slides stay or go together.
    less_certain = certainty.rank(method="max") / certainty.transform("size")
    right = np.equal(*_codes(predictions, outcome))
    rows = []
    for aside in SET_ASIDE:
        kept = (less_certain > aside + 1e-9).to_numpy()
        found = share(right[kept], cluster=predictions["patient_id"][kept])
        rows.append((aside, found.n, found.x, found.estimate, found.low, found.high))
    return pd.DataFrame(rows, columns=["set_aside", "n", "correct", "accuracy", "ci_low", "ci_high"])
