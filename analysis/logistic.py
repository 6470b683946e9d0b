"""Logistic regression that notices separation and then switches to Firth's method."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special
from statsmodels.discrete.discrete_model import Logit

from analysis import text
from analysis.firth import fit_firth
from analysis.likelihood import Maximum, find_maximum
from analysis.regression import (
    ModelMatrix,
    NotEstimable,
    Regression,
    build_design,
    design_effect,
    patients_of,
    require_patients,
    sandwich,
    shortfall,
    sparse_note,
)
from analysis.rows import binary
from analysis.strata import Strata, strata_of

# A fit that converges with no linear predictor beyond this cannot be on its way to infinity.
_SURELY_FINITE = 12


def separated(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether some direction orders the outcomes without error (Konis's linear programme)."""
    signed = np.unique(x * (2 * y - 1)[:, None], axis=0)
    best = optimize.linprog(-signed.sum(axis=0), A_ub=-signed, b_ub=np.zeros(len(signed)), bounds=(-1, 1))
    return not best.success or -best.fun > 1e-6


def maximum_likelihood(x: np.ndarray, y: np.ndarray, offset: np.ndarray | None = None) -> Any | None:
    """The statsmodels fit, or None if it has no finite estimates."""
    model = Logit(y, x, offset=offset, check_rank=False, hasconst=True)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # statsmodels guesses at separation; `separated` decides
        try:
            fit = model.fit(disp=False, tol=1e-10, maxiter=25)
        except np.linalg.LinAlgError:
            fit = None
        converged = fit is not None and fit.mle_retvals["converged"] and np.isfinite(fit.bse).all()
        if converged and np.abs(x @ fit.params).max() < _SURELY_FINITE:
            return fit
        if separated(x, y):
            return None
        if converged:
            return fit
        # Undamped Newton steps can overshoot, so start them from a line search's answer.
        start = model.fit(disp=False, method="bfgs", maxiter=1000, skip_hessian=True).params
        try:
            fit = model.fit(start, disp=False, tol=1e-10)
        except np.linalg.LinAlgError:
            return None
        return fit if fit.mle_retvals["converged"] and np.isfinite(fit.bse).all() else None


def _log_likelihood(x: np.ndarray, y: np.ndarray, beta: np.ndarray) -> float:
    eta = x @ beta
    return float(y @ eta - np.logaddexp(0, eta).sum())


def _informative(rows: pd.DataFrame, outcome: str, strata: Sequence[str]) -> pd.DataFrame:
    """Strata with one outcome have an infinite intercept and say nothing about any other coefficient."""
    for name in strata:
        share = rows.groupby(name, observed=True)[outcome].transform("mean")
        if not (mixed := (share > 0) & (share < 1)).all():
            return _informative(rows[mixed], outcome, strata)
    return rows


def informative_rows(
    frame: pd.DataFrame, outcome: str, terms: Sequence[str], strata: Sequence[str], *others: str | None
) -> tuple[pd.DataFrame, str, bool]:
    """The complete rows of the strata that hold both outcomes, a note, and whether there are any."""
    used = list(dict.fromkeys(filter(None, [outcome, *terms, *strata, *others])))
    complete = (
        frame[used].assign(**{outcome: binary(frame[outcome])}).dropna(subset=[outcome, *terms, *strata])
    )
    rows, where = _informative(complete, outcome, strata), text.listing(strata, "or")
    if complete[outcome].nunique() < 2 or not len(rows):
        why = f"No {where} holds" if complete[outcome].nunique() == 2 else "The complete rows do not hold"
        return complete, f"{why} both outcomes.", False
    lost = len(complete) - len(rows)
    return (
        rows,
        f"Leaves out {text.count(lost, 'row')} whose {where} has one outcome only." * bool(lost),
        True,
    )


def logistic(
    frame: pd.DataFrame,
    outcome: str,
    terms: Sequence[str],
    *,
    strata: Sequence[str] = (),
    cluster: str | None = None,
    weights: str | None = None,
    firth: bool = False,
    intercept: bool = False,
    tests: bool = True,
) -> Regression:
    """Regress a 0/1 ``outcome`` on columns of ``frame``, using the rows that have them all.

    Text and categorical terms are factors whose first level is the reference. Each level of a column in
    ``strata`` gets its own intercept, which is not reported. ``cluster`` names the patient column, and
    ``weights`` the sampling weights. Without ``tests``, only the coefficients are worked out.
    """
    rows, note, usable = informative_rows(frame, outcome, terms, strata, cluster, weights)
    y, patient = rows[outcome].to_numpy(), patients_of(rows, cluster)
    if not usable:
        return Regression(len(y), int(y.sum()), note=note)
    clustered = ", clustered" * (patient is not None)
    try:
        design = build_design(rows, y, terms, strata)
        if weights:
            groups = strata_of(np.ones(len(y), bool), cluster=patient, weights=rows[weights])
            return weighted_maximum(design, y, groups, tests).regression(
                y, f"logistic, weighted{clustered}", note
            )
        require_patients(patient, design)
        shown = [column for column in design.labels if column or intercept]
        if firth or (fit := maximum_likelihood(design.x, y)) is None:
            found = _by_firth(design, y, shown, patient, tests)
            note = text.sentences(
                note, "The outcomes are separated, so Firth's method is used." * (not firth)
            )
        else:
            found = _by_likelihood(design, y, shown, patient, fit, tests)
    except NotEstimable as reason:
        return Regression(len(y), int(y.sum()), note=text.sentences(note, str(reason)))
    sparse = sparse_note(int(min(y.sum(), len(y) - y.sum())), design.x.shape[1] - 1)
    return replace(found, method=found.method + clustered, note=text.sentences(note, found.note, sparse))


def weighted_maximum(
    design: ModelMatrix, y: np.ndarray, groups: Strata, tests: bool = False, offset: np.ndarray | float = 0
) -> Maximum:
    """As R's svyglm. Firth's penalty has no weighted form, so a separated level is left without a ratio."""
    x, weight = design.x, groups.weight

    def likelihood(beta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        eta = x @ beta + offset
        p = special.expit(eta)
        value = float(weight @ (y * eta - np.logaddexp(0, eta)))
        return value, (weight * (y - p)) @ x, (x.T * (weight * p * (1 - p))) @ x

    def residuals(beta: np.ndarray) -> np.ndarray:
        return x * (weight * (y - special.expit(x @ beta + offset)) * math.sqrt(count / (count - 1)))[:, None]

    count = len(y) if groups.patient is None else groups.patient.max() + 1
    return find_maximum(design, likelihood, residuals, groups, weighted=True, tests=tests)


def _influence(x: np.ndarray, y: np.ndarray, beta: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """How far each row moves each coefficient."""
    return (x * (y - special.expit(x @ beta))[:, None]) @ covariance


def clustered_covariance(influence: np.ndarray, patient: np.ndarray) -> np.ndarray:
    """With the correction for few clusters that R's sandwich::vcovCL makes."""
    count = patient.max() + 1
    return sandwich(influence, patient) * count / (count - 1)


def _by_likelihood(
    design: ModelMatrix, y: np.ndarray, shown: list[int], patient: np.ndarray | None, fit: Any, tested: bool
) -> Regression:
    x, beta, covariance = design.x, fit.params, fit.cov_params()
    value, influence = _log_likelihood(x, y, beta), _influence(x, y, beta, covariance)
    note = ""
    if patient is not None:
        extra, note = shortfall(design, influence, covariance)
        covariance = clustered_covariance(influence, patient) + extra
    tests = []
    for term, own in design.terms.items() if tested else ():
        rest = x[:, design.without(own)]
        if (smaller := maximum_likelihood(rest, y)) is None:
            raise NotEstimable(f"The model without {term} did not converge.")
        ratio = 2 * (value - _log_likelihood(rest, y, smaller.params))
        tests.append(design.test(term, beta, covariance, ratio / design_effect(influence[:, own], patient)))
    coefficients = pd.DataFrame([design.coefficient(column, beta, covariance) for column in shown])
    return Regression(len(y), int(y.sum()), "logistic", coefficients, pd.DataFrame(tests), value, note)


def _by_firth(
    design: ModelMatrix, y: np.ndarray, shown: list[int], patient: np.ndarray | None, tested: bool
) -> Regression:
    """Wald's test fails near separation, so limits and p-values come from the penalised likelihood."""
    fit = fit_firth(design.x, y)
    covariance = fit.covariance
    influence = _influence(design.x, y, fit.beta, covariance)
    ratio = cache(lambda *columns: fit.likelihood_ratio(list(columns)))  # most terms are one column
    coefficients, tests = [], []
    for column in shown:
        inflation = design_effect(influence[:, [column]], patient)
        row = design.coefficient(column, fit.beta, covariance * inflation)
        if tested:
            low, high = (fit.limit(column, side, inflation) / design.scale[column] for side in (-1, 1))
            row |= {"low": low, "high": high, "p": special.chdtrc(1, max(ratio(column), 0) / inflation)}
        coefficients.append(row)
    for term, own in design.terms.items() if tested else ():
        inflation = design_effect(influence[:, own], patient)
        test = design.test(term, fit.beta, covariance * inflation, ratio(*own) / inflation)
        tests.append(test | {"p": test["p_likelihood_ratio"]})
    # The penalty depends on the columns' units, so undo their scaling.
    value = fit.value + float(np.log(design.scale).sum())
    return Regression(len(y), int(y.sum()), "firth", pd.DataFrame(coefficients), pd.DataFrame(tests), value)
