"""Whether a score can be read as a probability, and whether acting on it would help."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from analysis import text
from analysis.logistic import clustered_covariance, maximum_likelihood
from analysis.proportions import share
from analysis.rows import NAN, Column, Z, binary, clusters, floats, present
from cohorts.errors import InputError

_EDGE = 1e-6  # 0 and 1 have no logit
_ROWS_PER_BIN, _MOST_BINS = 30, 10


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
    x: np.ndarray, y: np.ndarray, offset: np.ndarray | None, patient: np.ndarray | None
) -> tuple[float, float]:
    if (fit := maximum_likelihood(x, y, offset)) is None:
        return NAN, NAN
    if patient is None:
        return float(fit.params[-1]), float(fit.bse[-1])
    influence = fit.model.score_obs(fit.params) @ fit.cov_params()
    variance = clustered_covariance(influence, patient)[-1, -1] if patient.any() else NAN
    return float(fit.params[-1]), math.sqrt(variance)


def calibration(outcome: Column, risk: Column, *, cluster: Column | None = None) -> Calibration:
    y, p, keep = _complete(outcome, risk)
    n, events = len(y), int(y.sum())
    if events in (0, n):
        return Calibration(n, events, note="Undefined: it takes both outcomes.")
    logit, ones, patient = special.logit(p.clip(_EDGE, 1 - _EDGE)), np.ones((n, 1)), clusters(cluster, keep)
    intercept = _last_coefficient(ones, y, logit, patient)
    slope = _last_coefficient(np.c_[ones, logit], y, None, patient) if np.ptp(logit) else (NAN, NAN)
    notes = []
    if math.isnan(slope[0]):
        notes.append("The slope is undefined: the risk is constant or separates the outcomes.")
    if edges := int(((p < _EDGE) | (p > 1 - _EDGE)).sum()):
        notes.append(
            f"For the logit, {text.count(edges, 'risk')} at 0 or 1 moved in to {_EDGE:g} from the end."
        )
    brier = float(np.mean((y - p) ** 2))
    ratio = events / p.sum() if p.any() else np.inf
    return Calibration(n, events, *intercept, *slope, ratio, brier, 1 - brier / y.var(), " ".join(notes))


def calibration_bins(outcome: Column, risk: Column, *, cluster: Column | None = None) -> pd.DataFrame:
    """Groups of similar risk and about equal size: n, events, predicted, observed, ci_low, ci_high."""
    y, p, keep = _complete(outcome, risk)
    patient = clusters(cluster, keep)
    bins = int(np.clip(len(y) // _ROWS_PER_BIN, 2, _MOST_BINS))
    group = np.floor((pd.Series(p).rank().to_numpy() - 0.5) / max(len(y), 1) * bins)
    rows = []
    for own in (group == value for value in np.unique(group)):
        seen = share(y[own], cluster=None if patient is None else patient[own])
        rows.append((seen.n, seen.x, p[own].mean(), seen.estimate, seen.low, seen.high))
    return pd.DataFrame(rows, columns=["n", "events", "predicted", "observed", "ci_low", "ci_high"])


def net_benefit(
    outcome: Column, risk: Column, thresholds: Column, *, prevalence: float | None = None
) -> pd.DataFrame:
    """Vickers and Elkin's net benefit of treating rows whose risk is at or above each threshold.

    A 0/1 call is a risk too. ``prevalence`` replaces the sample's.
    Columns: threshold, net_benefit, treat_all.
    """
    y, p, _ = _complete(outcome, risk)
    if len(np.unique(y)) < 2:
        raise InputError("Net benefit needs rows with the event and rows without it.")
    at, base = floats(thresholds), y.mean() if prevalence is None else prevalence
    caught, alarmed = (1 - np.searchsorted(np.sort(p[y == side]), at) / (y == side).sum() for side in (1, 0))
    harm = (1 - base) * at / (1 - at)
    return pd.DataFrame(
        {"threshold": at, "net_benefit": caught * base - alarmed * harm, "treat_all": base - harm}
    )
