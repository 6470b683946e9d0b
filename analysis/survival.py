"""Kaplan-Meier curves and the log-rank test."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from analysis import text
from analysis.rows import NAN, Column, binary, floats, present
from cohorts.errors import InputError


def durations(time: Column) -> np.ndarray:
    values = floats(time)
    if (values < 0).any() or np.isinf(values).any():
        raise InputError("Follow-up times must be finite and not negative.")
    return values


def at_risk(time: np.ndarray, at: np.ndarray) -> np.ndarray:
    return len(time) - np.searchsorted(np.sort(time), at)


def tail_sums(values: np.ndarray) -> np.ndarray:
    return values[::-1].cumsum(axis=0)[::-1]


def head_sums(values: np.ndarray) -> np.ndarray:
    """Row k is the sum of the first k rows."""
    return np.concatenate([np.zeros((1, *values.shape[1:])), values.cumsum(axis=0)])


def quotient(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """It is 0 where nobody is left."""
    return np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1), 0)


def before(values: np.ndarray, first: float) -> np.ndarray:
    """A step function's values just before each step."""
    return np.concatenate([np.full_like(values[:1], first), values[:-1]])


def survival_before(time: np.ndarray, event: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
    """The Kaplan-Meier estimate just before each row's own time."""
    index = np.unique(time, return_inverse=True)[1]
    ending = np.bincount(index, event if weight is None else event * weight)
    return before(np.cumprod(1 - ending / tail_sums(np.bincount(index, weight))), 1)[index]


@dataclass(frozen=True)
class Curve:
    """A step function: ``steps`` has time, estimate, se, ci_low, ci_high, and starts at time 0."""

    steps: pd.DataFrame
    times: np.ndarray
    events: int

    def at(self, times: Column) -> pd.DataFrame:
        """The curve at these times, with ``n_risk``. It is unknown (NaN) after the last follow-up."""
        wanted = floats(times)
        rows = self.steps.iloc[np.searchsorted(self.steps["time"], wanted, side="right") - 1]
        rows, n_risk = rows.reset_index(drop=True), at_risk(self.times, wanted)
        rows.loc[n_risk == 0] = np.nan
        return rows.assign(time=wanted, n_risk=n_risk)

    def complement(self) -> Curve:
        """One minus the curve."""
        estimate, low, high = (1 - self.steps[name] for name in ("estimate", "ci_high", "ci_low"))
        return replace(self, steps=self.steps.assign(estimate=estimate, ci_low=low, ci_high=high))

    def __str__(self) -> str:
        return (
            f"n = {len(self.times)}, events = {self.events}\n{self.steps.to_string(index=False, max_rows=12)}"
        )


def kaplan_meier(time: Column, event: Column) -> Curve:
    """Survival with Greenwood's standard error and log-log limits."""
    from lifelines import KaplanMeierFitter

    t, e = durations(time), binary(event)
    keep = present(t, e)
    if not keep.any():
        raise InputError("A survival curve needs rows with both a time and an outcome.")
    fit = KaplanMeierFitter().fit(t[keep], e[keep])
    n, d = (fit.event_table[name].to_numpy(float) for name in ("at_risk", "observed"))
    estimate, (low, high) = (
        fit.survival_function_.iloc[:, 0].to_numpy(),
        fit.confidence_interval_.to_numpy().T,
    )
    se = estimate * np.sqrt(np.cumsum(d / (n * np.maximum(n - d, 1))))
    steps = {"time": fit.timeline, "estimate": estimate, "se": se, "ci_low": low, "ci_high": high}
    return Curve(pd.DataFrame(steps), t[keep], int(e[keep].sum()))


@dataclass(frozen=True)
class GroupTest:
    """A chi-squared test between groups' curves."""

    name: str
    n: int
    events: int
    chi_squared: float = NAN
    df: int = 0
    p: float = NAN
    note: str = ""

    def __str__(self) -> str:
        test = f"{self.name}: chi-squared {text.number(self.chi_squared)}, df = {self.df}"
        return f"{test}, {text.p_phrase(self.p)}. {self.note}".strip()


NO_CONTRAST = "Undefined: it takes two groups at risk when an event occurs."


def comparable(time: Column, status: np.ndarray, group: Column) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Time, status and group number of the complete rows in groups that were at risk at the first event."""
    rows = pd.DataFrame({"time": durations(time), "status": status, "group": pd.Categorical(group).codes})
    rows = rows[rows["group"] >= 0].dropna()
    if (rows["status"] == 1).any():
        rows = rows[rows.groupby("group")["time"].transform("max") >= rows["time"][rows["status"] == 1].min()]
    return rows["time"].to_numpy(), rows["status"].to_numpy(), pd.factorize(rows["group"])[0]


def log_rank(time: Column, event: Column, group: Column) -> GroupTest:
    from lifelines.statistics import multivariate_logrank_test

    t, e, g = comparable(time, binary(event), group)
    known = ("Log-rank", len(t), int(e.sum()))
    if not e.any() or not g.any():
        return GroupTest(*known, note=NO_CONTRAST)
    test = multivariate_logrank_test(t, g, e)
    return GroupTest(*known, float(test.test_statistic), int(g.max()), float(test.p_value))
