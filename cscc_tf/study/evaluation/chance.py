"""Whether a model did better than chance."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from analysis.chance import against_chance, luck_spread
from analysis.rows import Z
from cohorts.outcome import Outcome
from cscc_tf.methods.confusion import confusion_counts, macro_f1

_SHUFFLES = 200


@dataclass(frozen=True)
class ChanceCheck:
    """A measure beside its value under chance. `model` is "risk", "area" or "grade"."""

    model: str
    measure: str
    estimate: float
    chance: float
    above_chance: bool
    ci_low: float = math.nan
    ci_high: float = math.nan


def ranking_check(model: str, measure: str, row: Mapping[str, Any], *, folded: bool) -> ChanceCheck:
    """From a row of `methods.ranking.ranking`. It is `folded` if several folds' models gave the scores."""
    estimate = row["auc"] if "auc" in row else row["c_index"]
    above = against_chance(estimate, row["low"], row["high"], folded=folded) == "above"
    return ChanceCheck(model, measure, estimate, 0.5, above, row["low"], row["high"])


def agreement_check(slides: pd.DataFrame, outcome: Outcome) -> ChanceCheck:
    """Accuracy against that of the same calls dealt at random within each fold.

    This is the score test of Cohen's kappa, with its variance taken over patients. If most slides are in
    folds with one level only, as when one patient is left out at a time, the folds are taken together.
    """
    truth, called = outcome.codes(slides[outcome.name]), outcome.codes(slides.predicted)
    folds = pd.factorize(np.asarray(slides.get("fold", np.zeros(len(slides)))))[0]
    limit = Z * luck_spread(folds.any())
    if (pd.Series(truth).groupby(folds).transform("nunique") == 1).mean() > 0.5:
        folds = np.zeros_like(folds)
    # Each fold's shares of the levels. The last place is for slides that got no call.
    true_share, called_share = shares = np.zeros((2, folds.max() + 1, len(outcome.levels) + 1))
    for share, codes in zip(shares, (truth, called), strict=True):
        np.add.at(share, (folds, codes), 1 / np.bincount(folds)[folds])
    expected, right = (true_share * called_share).sum(axis=1)[folds], truth == called
    excess = right - called_share[folds, truth] - true_share[folds, called] + expected
    by_patient = pd.Series(excess).groupby(slides.patient_id.to_numpy()).sum()
    above = by_patient.sum() > limit * math.hypot(*by_patient) + 1e-9
    return ChanceCheck("grade", "Accuracy", right.mean(), expected.mean(), bool(above))


def luck_level(objective: str, truth: np.ndarray, *, folded: bool) -> float:
    """A search's `objective` as one trial reaches it without any signal, about one time in forty.

    For the log loss, it is that of always giving each level its share.
    """
    codes = np.unique(truth, return_inverse=True)[1]
    counts, rng, spread = np.bincount(codes), np.random.default_rng(0), luck_spread(folded)
    if objective == "log_loss":
        return float(-counts @ np.log(counts / len(codes)) / len(codes))
    if objective == "f1":
        shuffled = (confusion_counts(codes, rng.permutation(codes), len(counts)) for _ in range(_SHUFFLES))
        usual, high = np.quantile([macro_f1(table) for table in shuffled], [0.5, 0.975])
        return float(usual + spread * (high - usual))
    if objective == "c_index":
        return 0.5 + spread * Z / math.sqrt(12 * counts[-1])
    pairs = max(1, (counts * (len(codes) - counts)).max())
    return 0.5 + spread * Z * math.sqrt((len(codes) + 1) / (12 * pairs))
