"""Random-effects pooling of the centres' AUCs, on the logit scale."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import optimize, special

from analysis import text
from analysis.auc import Auc
from analysis.rows import ALPHA, NAN, Z


@dataclass(frozen=True)
class PooledAuc:
    """``k`` centres were pooled. The prediction interval is for a new centre; ``i2`` is a share."""

    k: int
    n: int
    events: int
    auc: float = NAN
    ci_low: float = NAN
    ci_high: float = NAN
    prediction_low: float = NAN
    prediction_high: float = NAN
    logit_se: float = NAN
    tau2: float = NAN
    i2: float = NAN
    q: float = NAN
    q_p: float = NAN
    note: str = ""

    def __str__(self) -> str:
        shown = text.interval(self.auc, self.ci_low, self.ci_high)
        return f"Pooled AUC {shown} over {self.k} centres, I2 {text.percent(self.i2)}. {self.note}".strip()


def pool_aucs(
    results: Iterable[Auc],
    *,
    method: Literal["reml", "dersimonian_laird"] = "reml",
    interval: Literal["widest", "hartung_knapp", "normal"] = "widest",
) -> PooledAuc:
    """Centres without a positive variance cannot be weighted and are left out, which ``note`` says.

    Hartung and Knapp's interval allows for few centres, but collapses when they happen to agree closely.
    ``widest`` takes it or the normal interval, whichever is wider.
    """
    given = list(results)
    used = [result for result in given if result.variance > 0]
    k, counts = len(used), (sum(r.n for r in used), sum(r.events for r in used))
    left = text.count(len(given) - k, "centre")
    note = f"Leaves out {left} with too few events or an AUC without variance." if k < len(given) else ""
    if k < 2:
        return PooledAuc(k, *counts, note=f"Undefined: it takes two centres with an interval. {note}".strip())
    areas = np.array([result.auc for result in used])
    y, v = special.logit(areas), np.array([result.variance for result in used]) / (areas * (1 - areas)) ** 2
    q = _weighted_squares(y, 1 / v)
    typical = (k - 1) / ((1 / v).sum() - (1 / v**2).sum() / (1 / v).sum())
    tau2 = _reml(y, v) if method == "reml" else max(0.0, (q - k + 1) * typical / (k - 1))
    w = 1 / (v + tau2)
    mean, error = np.average(y, weights=w), math.sqrt(1 / w.sum())
    normal = (Z, error)
    knapp = (special.stdtrit(k - 1, 1 - ALPHA / 2), error * math.sqrt(_weighted_squares(y, w) / (k - 1)))
    quantile, error = {"normal": normal, "hartung_knapp": knapp}.get(
        interval, max(normal, knapp, key=math.prod)
    )
    margin = quantile * error
    reach = special.stdtrit(k - 2, 1 - ALPHA / 2) * math.sqrt(tau2 + error**2) if k > 2 else NAN
    shown = special.expit(mean + np.array([0, -margin, margin, -reach, reach])).tolist()
    spread = (error, tau2, tau2 / (tau2 + typical), q, special.chdtrc(k - 1, q))
    return PooledAuc(k, *counts, *shown, *map(float, spread), note=note)  # type: ignore[misc]


def _weighted_squares(y: np.ndarray, w: np.ndarray) -> float:
    return float(w @ (y - np.average(y, weights=w)) ** 2)


def _reml(y: np.ndarray, v: np.ndarray) -> float:
    """The between-centre variance at which the restricted likelihood stops rising."""

    def slope(tau2: float) -> float:
        w = 1 / (v + tau2)
        return float(w**2 @ (y - np.average(y, weights=w)) ** 2 - w.sum() + w @ w / w.sum())

    if slope(0) <= 0:
        return 0.0
    return float(optimize.brentq(slope, 0, 10 * (np.ptp(y) ** 2 + v.max()), xtol=1e-14))
