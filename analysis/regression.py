"""What the regressions share: the design matrix, Newton's method and the result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from analysis import text
from analysis.rows import NAN, Z, clusters, floats, two_sided

MAX_LEVELS = 50
EVENTS_PER_PARAMETER = 5
# Of a coefficient per standard deviation. One that heads for infinity stops with an error far above this.
UNBOUNDED_SE = 100
_ALIASED = 1e-7
_COLLAPSED = 0.5  # a sandwich variance, as a share of the model's own
_MAX_STEPS, _MAX_HALVINGS = 300, 40

Likelihood = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]
"""Coefficients -> the log likelihood, its gradient, and the information."""


class NotEstimable(Exception):
    """The data cannot support a model. Callers get the reason in `Regression.note`."""


@dataclass(frozen=True)
class Regression:
    """A fitted model, or with ``method`` "not fitted" the reason in ``note``.

    ``coefficients``: term, level, reference, n, events, coef, se, low, high, p. A ratio is ``exp(coef)``.
    ``terms``: term, df, wald, p, likelihood_ratio, p_likelihood_ratio; against the model without each.
    """

    n: int
    events: int
    method: str = "not fitted"
    coefficients: pd.DataFrame = field(default_factory=pd.DataFrame)
    terms: pd.DataFrame = field(default_factory=pd.DataFrame)
    log_likelihood: float = NAN
    note: str = ""

    def __str__(self) -> str:
        lines = [f"{self.method}; n = {self.n}, events = {self.events}. {self.note}".strip()]
        for row in self.coefficients.itertuples():
            name = f"{row.term} {row.level} against {row.reference}" if row.level else row.term
            ratio = text.ratio_interval(*ratios([row.coef, row.low, row.high]))
            lines.append(f"  {name}: {ratio}, {text.p_phrase(row.p)}")
        return "\n".join(lines)


def ratios(coefficients: Any) -> np.ndarray:
    with np.errstate(over="ignore"):  # per unit of a tiny score, a ratio can be beyond any float
        return np.exp(np.asarray(coefficients, dtype=float))


@dataclass(frozen=True)
class ModelMatrix:
    """``x`` has each column divided by ``scale``. Columns outside ``terms`` are only adjusted for."""

    x: np.ndarray
    scale: np.ndarray
    terms: dict[str, list[int]]
    labels: dict[int, dict[str, Any]]

    def without(self, columns: Sequence[int]) -> np.ndarray:
        return np.setdiff1d(np.arange(self.x.shape[1]), columns)

    def named(self, column: int) -> bool:
        return self.labels[column]["term"] in self.terms

    def coefficient(self, column: int, beta: np.ndarray, covariance: np.ndarray) -> dict[str, Any]:
        """A row of `Regression.coefficients`, with Wald's limits and test."""
        coef = beta[column] / self.scale[column]
        # A sandwich over very few patients can come out as exactly 0, which is no standard error.
        se = (np.sqrt(covariance[column, column]) or NAN) / self.scale[column]
        wald = {"low": coef - Z * se, "high": coef + Z * se, "p": two_sided(coef / se)}
        return self.labels[column] | {"coef": coef, "se": se} | wald

    def test(self, term: str, beta: np.ndarray, covariance: np.ndarray, ratio: float) -> dict[str, Any]:
        """A row of `Regression.terms`, given the likelihood-ratio statistic."""
        own = self.terms[term]
        block, ratio = covariance[np.ix_(own, own)], max(ratio, 0)
        usable = np.isfinite(block).all() and np.linalg.matrix_rank(block) == len(own)
        wald = float(beta[own] @ np.linalg.solve(block, beta[own])) if usable else NAN
        p, p_ratio = special.chdtrc(len(own), [wald, ratio])
        row = {"term": term, "df": len(own), "wald": wald, "p": p}
        return row | {"likelihood_ratio": ratio, "p_likelihood_ratio": p_ratio}


def is_factor(column: pd.Series) -> bool:
    return not pd.api.types.is_numeric_dtype(column) or pd.api.types.is_bool_dtype(column)


def as_factor(column: pd.Series) -> pd.Categorical:
    """The levels that occur, in the column's own order or else sorted. The first is the reference."""
    if pd.api.types.is_bool_dtype(column):
        column = column.map({False: "no", True: "yes"})
    return pd.Categorical(column).remove_unused_categories()


def indicators(factor: pd.Categorical) -> list[np.ndarray]:
    return [(factor.codes == level).astype(float) for level in range(1, len(factor.categories))]


def term_columns(column: pd.Series, event: np.ndarray) -> list[tuple[np.ndarray, dict[str, Any]]]:
    name = str(column.name)
    if column.nunique() < 2:
        raise NotEstimable(f"{name} does not vary in these rows.")
    if not is_factor(column):
        return [(floats(column), _label(name, event))]
    factor = as_factor(column)
    if len(factor.categories) > MAX_LEVELS:
        raise NotEstimable(f"{name} has {len(factor.categories)} levels; the limit is {MAX_LEVELS}.")
    reference, *levels = map(str, factor.categories)
    return [
        (values, _label(name, event[values == 1], level, reference))
        for values, level in zip(indicators(factor), levels, strict=True)
    ]


def _label(term: str, event: np.ndarray, level: str = "", reference: str = "") -> dict[str, Any]:
    return {"term": term, "level": level, "reference": reference, "n": len(event), "events": int(event.sum())}


def independent(columns: list[np.ndarray]) -> list[bool]:
    """Whether each column adds a direction to those before it."""
    basis, kept, adds = np.empty((len(columns), len(columns[0]) if columns else 0)), 0, []
    for column in columns:
        rest = column / (np.linalg.norm(column) or 1)
        for _ in range(2):  # the second pass removes the rounding error of the first
            rest = rest - basis[:kept] @ rest @ basis[:kept]
        adds.append(bool(np.linalg.norm(rest) > _ALIASED))
        if adds[-1]:
            basis[kept], kept = rest / np.linalg.norm(rest), kept + 1
    return adds


def build_design(
    rows: pd.DataFrame, event: np.ndarray, terms: Sequence[str], strata: Sequence[str]
) -> ModelMatrix:
    """An intercept, the indicators of ``strata`` that are not redundant, then the terms."""
    base = [np.ones(len(rows)), *(column for name in strata for column in indicators(as_factor(rows[name])))]
    named = [pair for name in terms for pair in term_columns(rows[name], event)]
    columns = base + [values for values, _ in named]
    adds = independent(columns)
    for (_, label), new in zip(named, adds[len(base) :], strict=True):
        if not new:
            others = text.listing([*strata, *(name for name in terms if name != label["term"])])
            raise NotEstimable(f"{label['term']} cannot be told apart from {others or 'a constant'}.")
    # Stored by column: arithmetic along rows of only a few values is several times slower.
    x = np.array([column for column, new in zip(columns, adds, strict=True) if new]).T
    scale = np.r_[1, x[:, 1:].std(axis=0)]
    labels = dict(enumerate((label for _, label in named), start=x.shape[1] - len(named)))
    own = {name: [index for index, label in labels.items() if label["term"] == name] for name in terms}
    return ModelMatrix(x / scale, scale, own, {0: _label("(Intercept)", event)} | labels)


def patients_of(rows: pd.DataFrame, cluster: str | None) -> np.ndarray | None:
    return clusters(rows[cluster], np.ones(len(rows), bool)) if cluster else None


def require_patients(patient: np.ndarray | None, design: ModelMatrix) -> None:
    """A variance over clusters needs more of them than there are coefficients."""
    if patient is not None and patient.max() < design.x.shape[1]:
        raise NotEstimable("There are no more patients than parameters.")


def sparse_note(events: int, parameters: int) -> str:
    if events >= EVENTS_PER_PARAMETER * parameters:
        return ""
    return (
        f"Only {text.count(events, 'event')} for {text.count(parameters, 'parameter')}: treat with caution."
    )


def sandwich(influence: np.ndarray, patient: np.ndarray | None) -> np.ndarray:
    """The robust covariance, from how far each row moves each coefficient."""
    if patient is not None:
        influence = np.column_stack([np.bincount(patient, column) for column in influence.T])
    return influence.T @ influence


def shortfall(design: ModelMatrix, influence: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, str]:
    """What to add to a sandwich where it has collapsed, and a note.

    A level of a few rows fits them almost exactly, so its sandwich variance is near 0 and its p-value tiny.
    That shows without clusters too, unlike the true gain from comparing rows within a patient.
    """
    own, robust = covariance.diagonal(), np.square(influence).sum(axis=0)
    collapsed = (robust < _COLLAPSED * own) & (own < UNBOUNDED_SE**2)
    names = text.listing(term for term, columns in design.terms.items() if collapsed[columns].any())
    note = names and f"Too few rows decide the sandwich variance of {names}, so it is raised to the model's."
    return np.diag((own - robust) * collapsed), note


def design_effect(influence: np.ndarray, patient: np.ndarray | None) -> float:
    """How much clustering inflates the variance of some coefficients; never below 1.

    Likelihood-ratio statistics are divided by it (Rao and Scott's first-order correction).
    """
    if patient is None:
        return 1.0
    ratio = np.linalg.pinv(sandwich(influence, None)) @ sandwich(influence, patient)
    return max(1.0, float(np.trace(ratio)) / len(ratio))


def maximise(
    likelihood: Likelihood, start: np.ndarray, free: np.ndarray | None = None, tolerance: float = 1e-13
) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
    """Newton's method with step halving over the ``free`` coefficients. Returns all, and the likelihood."""
    beta, free = start.copy(), np.arange(len(start)) if free is None else free
    value, gradient, information = likelihood(beta)
    for _ in range(_MAX_STEPS):
        step = np.zeros(len(beta))
        try:
            step[free] = np.linalg.solve(information[free][:, free], gradient[free])
        except np.linalg.LinAlgError:
            break
        gain = gradient @ step
        for _ in range(_MAX_HALVINGS):
            trial = likelihood(beta + step)
            if trial[0] >= value - 1e-13 * abs(value):
                break
            step /= 2
        else:
            break
        beta, (value, gradient, information) = beta + step, trial
        if abs(gain) < tolerance:
            return beta, value, gradient, information
    raise NotEstimable("The fit did not converge: the data are too sparse for this model.")
