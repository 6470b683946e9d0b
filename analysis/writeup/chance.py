"""Where an AUC or a C-index stands against chance."""

from typing import Literal


def against_chance(low: float, high: float) -> Literal["above", "at", "below", "unknown"]:
    """From the limits of its 95% interval."""
    if low > 0.5:
        return "above"
    if high < 0.5:
        return "below"
    return "at" if low <= high else "unknown"
