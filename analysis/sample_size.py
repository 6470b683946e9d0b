"""How large a study must be: to show a difference, and to fit a model without overfitting."""

from __future__ import annotations

import math
from dataclasses import dataclass

from scipy import special

from analysis.rows import ALPHA, NAN

POWER = 0.8
# Riley's targets: shrinkage of the coefficients, optimism in Nagelkerke's R2, and error in the overall risk.
SHRINKAGE, OPTIMISM, MARGIN = 0.9, 0.05, 0.05


def events_needed(events: int, difference: float, se: float, alpha: float = ALPHA) -> float:
    """For 80% power, if the true difference is the one seen and the larger study is like this one."""
    if not (difference and se > 0):
        return NAN
    return math.ceil(events * ((special.ndtri(1 - alpha / 2) + special.ndtri(POWER)) * se / difference) ** 2)


@dataclass(frozen=True)
class MinimumSize:
    """Rows that each criterion of Riley et al. (Stat Med 2019) asks for."""

    shrinkage: float = NAN
    optimism: float = NAN
    overall_risk: float = NAN

    @property
    def rows(self) -> float:
        return max(self.shrinkage, self.optimism, self.overall_risk)


def riley(parameters: int, r_squared: float, events_per_row: float, *, timed: bool = False) -> MinimumSize:
    """As R's pmsampsize, from the Cox-Snell ``r_squared``. A timed outcome has no third criterion."""
    rate = events_per_row
    null = rate * math.log(rate) + (-rate if timed else special.xlogy(1 - rate, 1 - rate))
    ceiling = 1 - math.exp(2 * null)
    if not 0 < r_squared < min(ceiling, SHRINKAGE):
        return MinimumSize()

    def rows(shrinkage: float) -> int:
        return math.ceil(parameters / ((shrinkage - 1) * math.log(1 - r_squared / shrinkage)))

    risk = NAN if timed else math.ceil((1.96 / MARGIN) ** 2 * rate * (1 - rate))
    return MinimumSize(rows(SHRINKAGE), rows(r_squared / (r_squared + OPTIMISM * ceiling)), risk)
