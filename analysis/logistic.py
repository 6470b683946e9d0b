"""Logistic regression that notices separation and then switches to Firth's method."""

from __future__ import annotations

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


def logistic(
    frame: pd.DataFrame,
    outcome: str,
    terms: Sequence[str],
    *,
    strata: Sequence[str] = (),
    cluster: str | None = None,
    firth: bool = False,
    intercept: bool = False,
) -> Regression:
    """Regress a 0/1 ``outcome`` on columns of ``frame``, using the rows that have them all.

    Text and categorical terms are factors whose first level is the reference. Each level of a column in
    ``strata`` gets its own intercept, which is not reported. ``cluster`` names the patient column.
    """
    used = list(dict.fromkeys([outcome, *terms, *strata, *([cluster] if cluster else [])]))
    complete = (
        frame[used].assign(**{outcome: binary(frame[outcome])}).dropna(subset=[outcome, *terms, *strata])
    )
    rows = _informative(complete, outcome, strata)
    y, where = rows[outcome].to_numpy(), text.listing(strata, "or")
    if complete[outcome].nunique() < 2 or not len(rows):
        why = f"No {where} holds" if complete[outcome].nunique() == 2 else "The complete rows do not hold"
        return Regression(len(complete), int(complete[outcome].sum()), note=f"{why} both outcomes.")
    lost = len(complete) - len(rows)
    notes = [f"Leaves out {text.count(lost, 'row')} whose {where} has one outcome only."] if lost else []
    patient = patients_of(rows, cluster)
    try:
        design = build_design(rows, y, terms, strata)
        require_patients(patient, design)
        shown = [column for column in design.labels if column or intercept]
        fit = None if firth else maximum_likelihood(design.x, y)
        found = (
            _by_firth(design, y, shown, patient)
            if fit is None
            else _by_likelihood(design, y, shown, patient, fit)
        )
    except NotEstimable as reason:
        return Regression(len(rows), int(y.sum()), note=" ".join([*notes, str(reason)]))
    if fit is None and not firth:
        notes.append("The outcomes are separated, so Firth's method is used.")
    sparse = sparse_note(int(min(y.sum(), len(y) - y.sum())), design.x.shape[1] - 1)
    method = found.method if patient is None else f"{found.method}, clustered"
    return replace(found, method=method, note=text.sentences(*notes, found.note, sparse))


def _influence(x: np.ndarray, y: np.ndarray, beta: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """How far each row moves each coefficient."""
    return (x * (y - special.expit(x @ beta))[:, None]) @ covariance


def clustered_covariance(influence: np.ndarray, patient: np.ndarray) -> np.ndarray:
    """With the correction for few clusters that R's sandwich::vcovCL makes."""
    count = patient.max() + 1
    return sandwich(influence, patient) * count / (count - 1)


def _by_likelihood(
    design: ModelMatrix, y: np.ndarray, shown: list[int], patient: np.ndarray | None, fit: Any
) -> Regression:
    x, beta, covariance = design.x, fit.params, fit.cov_params()
    value, influence = _log_likelihood(x, y, beta), _influence(x, y, beta, covariance)
    note = ""
    if patient is not None:
        extra, note = shortfall(design, influence, covariance)
        covariance = clustered_covariance(influence, patient) + extra
    tests = []
    for term, own in design.terms.items():
        rest = x[:, design.without(own)]
        if (smaller := maximum_likelihood(rest, y)) is None:
            raise NotEstimable(f"The model without {term} did not converge.")
        ratio = 2 * (value - _log_likelihood(rest, y, smaller.params))
        tests.append(design.test(term, beta, covariance, ratio / design_effect(influence[:, own], patient)))
    coefficients = pd.DataFrame([design.coefficient(column, beta, covariance) for column in shown])
    return Regression(len(y), int(y.sum()), "logistic", coefficients, pd.DataFrame(tests), value, note)


def _by_firth(design: ModelMatrix, y: np.ndarray, shown: list[int], patient: np.ndarray | None) -> Regression:
    """Wald's test fails near separation, so limits and p-values come from the penalised likelihood."""
    fit = fit_firth(design.x, y)
    covariance = fit.covariance
    influence = _influence(design.x, y, fit.beta, covariance)
    ratio = cache(lambda *columns: fit.likelihood_ratio(list(columns)))  # most terms are one column
    coefficients, tests = [], []
    for column in shown:
        inflation = design_effect(influence[:, [column]], patient)
        low, high = (fit.limit(column, side, inflation) / design.scale[column] for side in (-1, 1))
        p = special.chdtrc(1, max(ratio(column), 0) / inflation)
        row = design.coefficient(column, fit.beta, covariance * inflation)
        coefficients.append(row | {"low": low, "high": high, "p": p})
    for term, own in design.terms.items():
        inflation = design_effect(influence[:, own], patient)
        test = design.test(term, fit.beta, covariance * inflation, ratio(*own) / inflation)
        tests.append(test | {"p": test["p_likelihood_ratio"]})
    # The penalty depends on the columns' units, so undo their scaling.
    value = fit.value + float(np.log(design.scale).sum())
    return Regression(len(y), int(y.sum()), "firth", pd.DataFrame(coefficients), pd.DataFrame(tests), value)
