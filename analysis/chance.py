"""Where an AUC or a C-index stands against chance."""

import math
from typing import Literal

from analysis.rows import Z

Standing = Literal["above", "at", "below", "unknown"]

# In cross-validation each of two folds learns from the other. A pattern that they share by luck then counts
# twice, so without any signal an estimate has up to twice the variance that its interval allows for.
FOLD_SPREAD = math.sqrt(2)
FOLD_ALPHA = math.erfc(Z * FOLD_SPREAD / math.sqrt(2))


def luck_spread(folded: bool) -> float:
    """How many times its standard error an estimate strays without signal: more, if it comes from folds."""
    return FOLD_SPREAD if folded else 1.0


def against_chance(estimate: float, low: float, high: float, *, folded: bool) -> Standing:
    """From the limits of its 95% interval."""
    low, high = (limit + (luck_spread(folded) - 1) * (limit - estimate) for limit in (low, high))
    if low > 0.5:
        return "above"
    if high < 0.5:
        return "below"
    return "at" if low <= high else "unknown"
