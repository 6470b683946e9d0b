"""What every statistic does first: turn columns into arrays and keep the complete rows."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from cohorts.errors import InputError

Column = Any  # a Series, an array or a list; missing values may be None, NaN or pd.NA
NAN = float("nan")
ALPHA = 0.05
Z = float(special.ndtri(1 - ALPHA / 2))


def floats(values: Column) -> np.ndarray:
    """Numbers with NaN for missing. An ordered categorical gives its ranks."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return values.astype(float, copy=False)
    series = values if isinstance(values, pd.Series) else pd.Series(values)
    if isinstance(series.dtype, pd.CategoricalDtype):
        if not series.cat.ordered:
            raise InputError(
                f"{series.name or 'A column'} has categories without an order, so cannot be ranked."
            )
        return np.where(series.isna(), np.nan, series.cat.codes)
    return series.to_numpy(dtype=float, na_value=np.nan)


def binary(values: Column, what: str = "The outcome") -> np.ndarray:
    array = floats(values)
    wrong = (array != 0) & (array != 1) & ~np.isnan(array)
    if wrong.any():
        raise InputError(f"{what} must be 0, 1 or missing, but holds {array[wrong][0]:g}.")
    return array


def present(*arrays: np.ndarray) -> np.ndarray:
    """Which rows have every value."""
    if len({len(array) for array in arrays}) > 1:
        raise InputError(f"The columns differ in length: {[len(array) for array in arrays]}.")
    return ~np.logical_or.reduce([np.isnan(array) for array in arrays])


def codes(labels: Column | None, keep: np.ndarray, what: str) -> np.ndarray | None:
    """The kept rows' labels as 0, 1, 2, ..."""
    if labels is None:
        return None
    values = pd.Series(labels).values  # a categorical stays one, so its text is not hashed again
    if len(values) != len(keep):
        raise InputError(f"The {what} column has {len(values)} rows, and the others {len(keep)}.")
    numbered = pd.factorize(values[keep])[0]
    if (numbered < 0).any():
        raise InputError(f"Some rows have no {what}. Fill it in, or leave those rows out.")
    return numbered


def clusters(labels: Column | None, keep: np.ndarray) -> np.ndarray | None:
    """Cluster numbers of the kept rows, or None if no two of them share a cluster."""
    numbered = codes(labels, keep, "patient")
    return None if numbered is None or numbered.max(initial=-1) + 1 == len(numbered) else numbered


def sampling_weights(values: Column | None, keep: np.ndarray) -> np.ndarray:
    """The kept rows' weights, scaled to a mean of 1; all 1 if there are none."""
    if values is None:
        return np.ones(keep.sum())
    weights = floats(values)
    if len(weights) != len(keep):
        raise InputError(f"The weights have {len(weights)} rows, and the other columns {len(keep)}.")
    weights = weights[keep]
    if not ((weights > 0) & np.isfinite(weights)).all():
        raise InputError("Every row needs a sampling weight above 0.")
    return weights / weights.mean() if len(weights) else weights


def two_sided(z: float) -> float:
    """The p-value of a standard normal statistic."""
    return math.erfc(abs(z) / math.sqrt(2))
