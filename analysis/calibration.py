"""Whether a score can be read as a probability, and whether acting on it would help."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from analysis import text
from analysis.logistic import clustered_covariance, maximum_likelihood, weighted_maximum
from analysis.proportions import share
from analysis.regression import ModelMatrix, NotEstimable
from analysis.rows import NAN, Column, Z, binary, clusters, floats, present, sampling_weights
from analysis.strata import Strata, strata_of
from analysis.survival import head_sums
from cohorts.errors import InputError

_EDGE = 1e-6  # 0 and 1 have no logit
_ROWS_PER_BIN, _MOST_BINS = 30, 10
BINS = ["n", "events", "predicted", "observed", "ci_low", "ci_high"]


@dataclass(frozen=True)
class Calibration:
    """Ideal: ``intercept`` 0 (fitted with the slope held at 1), ``slope`` 1, ``observed_over_expected`` 1."""

    n: int
    events: int
    intercept: float = NAN
    intercept_se: float = NAN
    slope: float = NAN
    slope_se: float = NAN
    observed_over_expected: float = NAN
    brier: float = NAN
    brier_scaled: float = NAN
    note: str = ""

    def shown(self, name: str) -> str:
        """``intercept`` or ``slope`` with its 95% interval."""
        value, margin = getattr(self, name), Z * getattr(self, f"{name}_se")
        return text.interval(value, value - margin, value + margin)

    def __str__(self) -> str:
        line = f"Calibration intercept {self.shown('intercept')}, slope {self.shown('slope')}"
        return f"{line}; n = {self.n}. {self.note}".strip()


def _complete(outcome: Column, risk: Column) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    y, p = binary(outcome), floats(risk)
    keep = present(y, p)
    if ((p[keep] < 0) | (p[keep] > 1)).any():
        raise InputError("Calibration and net benefit need a risk between 0 and 1.")
    return y[keep], p[keep], keep


def _last_coefficient(
    x: np.ndarray, y: np.ndarray, offset: np.ndarray | None, groups: Strata, weighted: bool
) -> tuple[float, float]:
    patient = groups.patient
    if weighted:
        try:
            design = ModelMatrix(x, np.ones(x.shape[1]), {}, {})
            found = weighted_maximum(design, y, groups, offset=0 if offset is None else offset)
        except NotEstimable:
            return NAN, NAN
        return (found.beta[-1], math.sqrt(found.covariance[-1, -1])) if found.bounded.all() else (NAN, NAN)
    if (fit := maximum_likelihood(x, y, offset)) is None:
        return NAN, NAN
    if patient is None:
        return float(fit.params[-1]), float(fit.bse[-1])
    influence = fit.model.score_obs(fit.params) @ fit.cov_params()
    variance = clustered_covariance(influence, patient)[-1, -1] if patient.any() else NAN
    return float(fit.params[-1]), math.sqrt(variance)


def _inside(risk: np.ndarray) -> np.ndarray:
    """Risks of 0 and 1, moved to the middle of what rounds to them if the nearest risk is one step away."""
    inner = risk[(risk > 0) & (risk < 1)]
    low, high = (max(gaps.min(initial=1) / 4, _EDGE) for gaps in (inner, 1 - inner))
    return risk.clip(low, 1 - high)


def calibration(
    outcome: Column, risk: Column, *, cluster: Column | None = None, weights: Column | None = None
) -> Calibration:
    y, p, keep = _complete(outcome, risk)
    n, events = len(y), int(y.sum())
    if events in (0, n):
        return Calibration(n, events, note="Undefined: it takes both outcomes.")
    groups, inside = strata_of(keep, cluster=cluster, weights=weights), _inside(p)
    logit, ones, rest = special.logit(inside), np.ones((n, 1)), (groups, weights is not None)
    intercept = _last_coefficient(ones, y, logit, *rest)
    slope = _last_coefficient(np.c_[ones, logit], y, None, *rest) if np.ptp(logit) else (NAN, NAN)
    notes = []
    if math.isnan(slope[0]):
        notes.append("The slope is undefined: the risk is constant or separates the outcomes.")
    if (moved := inside != p).any():
        places = text.listing(f"{value:g}" for value in np.unique(inside[moved]))
        notes.append(f"For the logit, {text.count(int(moved.sum()), 'risk')} at 0 or 1 moved in to {places}.")
    seen, expected, brier = (float(groups.weight @ values) / n for values in (y, p, (y - p) ** 2))
    ratio, scaled = seen / expected if expected else np.inf, 1 - brier / (seen * (1 - seen))
    return Calibration(n, events, *intercept, *slope, ratio, brier, scaled, " ".join(notes))


def risk_groups(risk: np.ndarray) -> list[np.ndarray]:
    """Which rows are in each of several groups of similar risk and about equal size."""
    bins = int(np.clip(len(risk) // _ROWS_PER_BIN, 2, _MOST_BINS))
    group = np.floor((pd.Series(risk).rank().to_numpy() - 0.5) / max(len(risk), 1) * bins)
    return [group == value for value in np.unique(group)]


def calibration_bins(
    outcome: Column, risk: Column, *, cluster: Column | None = None, weights: Column | None = None
) -> pd.DataFrame:
    """For each of `risk_groups`: n, events, predicted, observed, ci_low, ci_high."""
    y, p, keep = _complete(outcome, risk)
    patient, weight, rows = clusters(cluster, keep), sampling_weights(weights, keep), []
    for own in risk_groups(p):
        seen = share(np.where(own, y, NAN), cluster=patient, weights=None if weights is None else weight)
        rows.append((seen.n, seen.x, np.average(p, weights=weight * own), seen.estimate, seen.low, seen.high))
    return pd.DataFrame(rows, columns=BINS)


def net_benefit(
    outcome: Column,
    risk: Column,
    thresholds: Column,
    *,
    prevalence: float | None = None,
    weights: Column | None = None,
) -> pd.DataFrame:
    """Vickers and Elkin's net benefit of treating rows whose risk is at or above each threshold.

    A 0/1 call is a risk too. ``prevalence`` replaces the sample's.
    Columns: threshold, net_benefit, treat_all.
    """
    y, p, keep = _complete(outcome, risk)
    if len(np.unique(y)) < 2:
        raise InputError("Net benefit needs rows with the event and rows without it.")
    at, order, weight = floats(thresholds), np.argsort(p), sampling_weights(weights, keep)
    base = np.average(y, weights=weight) if prevalence is None else prevalence
    below = head_sums((np.c_[y, 1 - y] * weight[:, None])[order])
    caught, alarmed = (1 - below[np.searchsorted(p[order], at)] / below[-1]).T
    harm = (1 - base) * at / (1 - at)
    return pd.DataFrame(
        {"threshold": at, "net_benefit": caught * base - alarmed * harm, "treat_all": base - harm}
    )
