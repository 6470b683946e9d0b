"""Whether errors of known size in the tile scores could change a tumour's call, and in which tiles."""

import math
from dataclasses import dataclass

import numpy as np

from cscc_tf.methods.cscc_net.aggregate import HIGH_TILE, QUANTILES, Cutoffs

# A call must stand even if the screen dropped this many selected tiles, all of them against it.
MISSED_SHARE, MISSED_LEAST = 0.05, 2


@dataclass(frozen=True)
class Bounds:
    """The range in which each tile's float32 area score and risk score lie."""

    roi_low: np.ndarray
    roi_high: np.ndarray
    risk_low: np.ndarray
    risk_high: np.ndarray

    def possible(self, cutoffs: Cutoffs) -> np.ndarray:
        """Tiles that may be selected."""
        return self.roi_high >= cutoffs.roi

    def informative(self, cutoffs: Cutoffs) -> tuple[np.ndarray, np.ndarray]:
        """Tiles that surely count towards the tumour's score, and tiles that may or may not."""
        aside = cutoffs.borderline(self.risk_low) & cutoffs.borderline(self.risk_high)
        low, high = cutoffs.band or (np.inf, np.inf)
        sure = (self.roi_low >= cutoffs.roi) & ((self.risk_high < low) | (self.risk_low > high))
        return sure, self.possible(cutoffs) & ~aside & ~sure


def is_settled(bounds: Bounds, cutoffs: Cutoffs, unseen: int = 0) -> bool:
    """True if every set of scores within the bounds gives one call, with up to `unseen` more tiles."""
    if not bounds.possible(cutoffs).any():
        return unseen == 0
    sure, open_ = bounds.informative(cutoffs)
    if not sure.any():
        return False
    low, high = bounds.risk_low, bounds.risk_high
    if cutoffs.aggregate == "share_high":
        low, high = 1.0 * (low > HIGH_TILE), 1.0 * (high > HIGH_TILE)
    # The case for each call: every tile at its own extreme, and the open ones only where they help.
    lowest = np.r_[low[sure | (open_ & (low <= cutoffs.risk))], np.zeros(unseen)]
    highest = np.r_[high[sure | (open_ & (high > cutoffs.risk))], np.ones(unseen)]
    if (level := QUANTILES.get(cutoffs.aggregate)) is None:
        least, most = lowest.mean(), highest.mean()
    else:
        least, most = np.quantile(lowest, level, method="lower"), np.quantile(highest, level, method="higher")
    return bool(least > cutoffs.risk or most <= cutoffs.risk)


def survives_screen(bounds: Bounds, cutoffs: Cutoffs, skipped: int) -> bool:
    """True if the call is settled even if the screen was wrong about some of the `skipped` tiles."""
    missed = MISSED_LEAST + math.ceil(MISSED_SHARE * bounds.possible(cutoffs).sum())
    return is_settled(bounds, cutoffs, unseen=min(skipped, missed))


def most_doubtful(bounds: Bounds, cutoffs: Cutoffs) -> np.ndarray:
    """The inexact tiles to rescore first: those whose role is open, else all that may be selected."""
    inexact = (bounds.roi_low < bounds.roi_high) | (bounds.risk_low < bounds.risk_high)
    candidates = inexact & bounds.possible(cutoffs)
    straddling = (bounds.risk_low <= cutoffs.risk) & (cutoffs.risk < bounds.risk_high)
    pivotal = candidates & (bounds.informative(cutoffs)[1] | straddling)
    return np.flatnonzero(pivotal if pivotal.any() else candidates)
