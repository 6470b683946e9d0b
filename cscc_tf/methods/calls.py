"""From risk scores to calls; and from held-out training tumours to a cut-off and a calibrated probability."""

import numpy as np
import pandas as pd
from pydantic import BaseModel

from cohorts.cases import Cohort
from cohorts.outcome import METASTASIS, Outcome
from cscc_tf.methods.unseen import NOT_ASSESSABLE

DEFAULT_HORIZON = 24.0
# Keeps the probability rising with the score, so that it ranks tumours alike even where it is all but flat.
LEAST_SLOPE = 0.01
CLIP = 1e-6
NOT_ELIGIBLE = "None of its slides is eligible."


def logit(scores: np.ndarray) -> np.ndarray:
    clipped = np.clip(scores, CLIP, 1 - CLIP)
    return np.log(clipped / (1 - clipped))


def sigmoid(logits: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-logits))


def call_of(score: float, cutoff: float) -> str:
    """A tumour without a score is not assessable, never low risk."""
    return NOT_ASSESSABLE if np.isnan(score) else "high" if score > cutoff else "low"


def with_unused_slides(tumours: pd.DataFrame, cohort: Cohort, used: pd.Series) -> pd.DataFrame:
    """The tumours' `note` and `low_confidence`, after marking those with slides that are not among `used`."""
    rows = cohort.rows[cohort.eligible]
    lost = tumours.tumour_id.map(rows.tumour_id[~rows.slide.isin(used.unique())].value_counts()).fillna(0)
    said = lost.map(lambda count: f" {count:.0f} of its slides could not be used." if count else "")
    note = tumours.note.where(tumours.tumour_id.isin(rows.tumour_id), NOT_ELIGIBLE) + said.astype(object)
    doubtful = tumours.low_confidence | ((lost > 0) & tumours.score.notna())
    return tumours.assign(low_confidence=doubtful, note=note.str.strip())


class RiskScale(BaseModel, frozen=True):
    """Turns a model's score into the probability of the outcome among patients like those it learnt from."""

    intercept: float
    slope: float
    overall: float
    """The training tumours' prevalence or, with a `horizon`, their cumulative incidence by then."""
    horizon: float | None = None

    def probability(self, scores: np.ndarray) -> np.ndarray:
        linear = self.intercept + self.slope * logit(scores)
        return sigmoid(linear) if self.horizon is None else -np.expm1(-np.exp(np.minimum(linear, 30)))


def with_probability(tumours: pd.DataFrame, scale: RiskScale | None) -> pd.DataFrame:
    """The tumours with their `probability`, and the `prevalence` or the `horizon` at which it holds."""
    if scale is None:
        return tumours
    stated = {"prevalence": scale.overall} if scale.horizon is None else {"horizon": scale.horizon}
    return tumours.assign(probability=scale.probability(tumours.score.to_numpy(float)), **stated)


def at_prevalence(tumours: pd.DataFrame, prevalence: float) -> pd.DataFrame:
    """The probabilities for a population in which the outcome has another prevalence."""
    shift = logit(np.array(prevalence)) - logit(tumours.prevalence.to_numpy(float))
    return tumours.assign(
        probability=sigmoid(logit(tumours.probability.to_numpy(float)) + shift), prevalence=prevalence
    )


def fit_scale(held_out: pd.DataFrame, learners: Cohort, horizons: tuple[float, ...]) -> RiskScale | None:
    """Platt's slope on the held-out scores, and the intercept that makes their mean probability right.

    None without held-out tumours of both outcomes, or if nobody was followed up to the horizon.
    """
    from scipy.optimize import brentq, minimize

    outcome, scored = learners.outcome, held_out.dropna(subset="score")
    if scored[outcome.name].nunique() < 2:
        return None
    horizon = next(iter(horizons), DEFAULT_HORIZON) if outcome.time else None
    if not 0 < (overall := _overall_risk(scored, learners, horizon)) < 1:
        return None
    scores = scored.score.to_numpy(float)
    centre, spread = logit(scores).mean(), max(logit(scores).std(), CLIP)
    x, (no, yes) = (logit(scores) - centre) / spread, outcome.loss_weights(scored).T
    # Platt's (1999) softened targets keep the slope finite when the scores separate the outcomes.
    moved = yes / (yes.sum() + 2) - no / (no.sum() + 2)

    def loss(point: np.ndarray) -> float:
        linear = point[0] + point[1] * x
        return float((yes - moved) @ np.logaddexp(0, -linear) + (no + moved) @ np.logaddexp(0, linear))

    slope = minimize(loss, [0.0, 1.0], bounds=[(None, None), (LEAST_SLOPE, None)]).x[1] / spread

    def scale(level: float) -> RiskScale:
        return RiskScale(intercept=level - slope * centre, slope=slope, overall=overall, horizon=horizon)

    return scale(brentq(lambda level: scale(level).probability(scores).mean() - overall, -1e3, 1e3))


def _overall_risk(scored: pd.DataFrame, learners: Cohort, horizon: float | None) -> float:
    from analysis.competing import cumulative_incidence

    outcome = learners.outcome
    cause = scored[outcome.name].to_numpy(int)
    if horizon is None:
        return float(cause.mean())
    if outcome.name == METASTASIS.name:  # a death without metastasis competes with it
        died = scored.tumour_id.isin(learners.rows.tumour_id[learners.rows.died.isin([1])]).to_numpy()
        cause = np.where((cause == 0) & died, 2, cause)
    return float(cumulative_incidence(scored[outcome.time], cause).at([horizon]).estimate.iloc[0])


def fit_risk_cutoff(scores: np.ndarray, outcomes: np.ndarray, sensitivity: float | None = None) -> float:
    """Midway between two scores: the best Youden index, or the highest that reaches `sensitivity`."""
    distinct = np.unique(scores)
    cuts = (np.r_[0.0, distinct[:-1]] + distinct) / 2
    found = 1 - np.searchsorted(np.sort(scores[outcomes == 1]), cuts, "right") / (outcomes == 1).sum()
    cleared = np.searchsorted(np.sort(scores[outcomes == 0]), cuts, "right") / (outcomes == 0).sum()
    if sensitivity is not None:
        return float(cuts[found >= sensitivity - 1e-12].max(initial=0.0))
    best = np.flatnonzero(np.isclose(found + cleared, (found + cleared).max()))
    return float(cuts[best[(len(best) - 1) // 2]])


def choose_cutoff(
    scores: np.ndarray, events: np.ndarray, outcome: Outcome, sensitivity: float | None
) -> float:
    """The cut-off for `cutoff_aim`. With censoring, a tumour without an event is not a known negative."""
    if outcome.time and sensitivity is None:
        return float(np.median(scores))
    return fit_risk_cutoff(scores, events, sensitivity)


def cutoff_aim(outcome: Outcome, sensitivity: float | None) -> str:
    """What the cut-off is chosen for, as a phrase that can follow "for"."""
    if sensitivity is not None:
        return f"a sensitivity of {sensitivity:.0%}"
    return "two groups of equal size" if outcome.time else "the highest Youden index"
