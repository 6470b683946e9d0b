"""Measurements that are known only within bounds, such as `>6` or `10..15`.

The measurement's own column is then empty, and `<name>_range` holds the bounds as text. As a column,
they survive every join, and every file that is written and read again.
"""

import re

import numpy as np
import pandas as pd

from cohorts.stages import RANGE

SUFFIX = "_range"
NUMBER = r"\d+(?:\.\d+)?"
WRITTEN = re.compile(rf"([<>]=?)({NUMBER})|({NUMBER})\.\.({NUMBER})")


def written(relation: str, *numbers: float) -> str:
    """`relation` is one of <, <=, > and >= before one number, or empty before the two ends."""
    return relation + RANGE.join(np.format_float_positional(n, precision=9, trim="-") for n in numbers)


def ends(text: str) -> tuple[float, float]:
    """The least and the greatest value that written bounds allow."""
    match = WRITTEN.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r} is not a range: pass the table through read_clinical.")
    if not match[1]:
        return float(match[3]), float(match[4])
    limit = float(match[2])
    return {
        ">": (np.nextafter(limit, np.inf), np.inf),
        ">=": (limit, np.inf),
        "<": (0.0, np.nextafter(limit, 0)),
        "<=": (0.0, limit),
    }[match[1]]


def measurement_ends(frame: pd.DataFrame, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest value of each row's measurement: 0 and infinity if nothing is known."""
    both = frame.reindex(columns=[name, name + SUFFIX])
    exact = both[name].to_numpy(dtype=float, na_value=np.nan)
    codes, texts = pd.factorize(both[name + SUFFIX])
    low, high = np.array([*map(ends, texts), (0.0, np.inf)])[codes].T  # an empty cell has the code -1
    return np.where(np.isnan(exact), low, exact), np.where(np.isnan(exact), high, exact)
