"""Fitting a model in which each stratum has a baseline of its own: Cox, conditional or weighted logistic."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis import text
from analysis.regression import (
    UNBOUNDED_SE,
    Likelihood,
    ModelMatrix,
    NotEstimable,
    Regression,
    as_factor,
    design_effect,
    independent,
    indicators,
    maximise,
    require_patients,
    sandwich,
    shortfall,
    sparse_note,
    term_columns,
)
from analysis.rows import NAN
from analysis.strata import Strata

TOLERANCE = 1e-9


def within_strata(
    rows: pd.DataFrame, event: np.ndarray, terms: Sequence[str], strata: Strata, adjust: Sequence[str] = ()
) -> tuple[ModelMatrix, str]:
    """The indicators of ``adjust``, then the terms, each centred within its stratum; and a note.

    A term that the strata settle, such as the stage that sets were matched on, is left out.
    """
    if not event.any():
        raise NotEstimable("The complete rows hold no event.")
    sizes = np.bincount(strata.number)

    def centred(column: np.ndarray) -> np.ndarray:
        rest = column - (strata.total(column) / sizes)[strata.number]
        return rest * (np.abs(rest).max() > 1e-12 * np.abs(column).max())

    base = [centred(column) for name in adjust for column in indicators(as_factor(rows[name]))]
    base = [column for column, new in zip(base, independent(base), strict=True) if new]
    columns, labels, notes = list(base), {}, []
    for name in terms:
        own = [(centred(values), label) for values, label in term_columns(rows[name], event)]
        adds = independent([*base, *(values for values, _ in own)])[len(base) :]
        if not any(adds):
            notes.append(f"{name} does not vary within any {strata.noun}, so it has no ratio.")
        elif not all(adds):
            notes.append(f"Some levels of {name} never meet in one {strata.noun}, and join the reference.")
        for (values, label), new in zip(own, adds, strict=True):
            if new:
                labels[len(columns)] = label
                columns.append(values)
    if not any(label["term"] == terms[0] for label in labels.values()):
        raise NotEstimable(notes[0])
    if not all(adds := independent(columns)):
        name = labels[adds.index(False)]["term"]
        raise NotEstimable(f"{name} cannot be told apart from {text.listing(t for t in terms if t != name)}.")
    x = np.array(columns).T
    places = {name: [index for index, label in labels.items() if label["term"] == name] for name in terms}
    scale, kept = x.std(axis=0), {name: own for name, own in places.items() if own}
    return ModelMatrix(x / scale, scale, kept, labels), " ".join(notes)


def invert(information: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The covariance, and which coefficients have a finite estimate."""
    if np.linalg.eigvalsh(information)[0] <= 0:
        raise NotEstimable("The data are too sparse for this model.")
    covariance = np.linalg.inv(information)
    return covariance, covariance.diagonal() < UNBOUNDED_SE**2


def unbounded_note(design: ModelMatrix, bounded: np.ndarray) -> str:
    names = ", ".join(term for term, own in design.terms.items() if not bounded[own].all())
    return names and f"No finite ratio for {names}: a level has no events, or all come first."


@dataclass(frozen=True)
class Maximum:
    """``ratios`` are the terms' likelihood-ratio statistics, already divided by their design effects."""

    design: ModelMatrix
    beta: np.ndarray
    value: float
    covariance: np.ndarray
    bounded: np.ndarray
    ratios: dict[str, float]
    note: str

    def regression(self, event: np.ndarray, method: str, *notes: str) -> Regression:
        """Without tests, a coefficient that heads for infinity keeps the large value where it stopped."""
        design = self.design
        beta = np.where(self.bounded, self.beta, NAN) if self.ratios else self.beta
        shown = [design.coefficient(own, beta, self.covariance) for own in design.labels if design.named(own)]
        tests = [design.test(term, beta, self.covariance, ratio) for term, ratio in self.ratios.items()]
        events, parameters = int(event.sum()), len(shown)
        note = text.sentences(
            *notes, unbounded_note(design, self.bounded), self.note, sparse_note(events, parameters)
        )
        return Regression(
            len(event), events, method, pd.DataFrame(shown), pd.DataFrame(tests), self.value, note
        )


def find_maximum(
    design: ModelMatrix,
    likelihood: Likelihood,
    residuals: Callable[[np.ndarray], np.ndarray],
    strata: Strata,
    *,
    weighted: bool,
    tests: bool,
) -> Maximum:
    """``residuals`` gives each row's share of the gradient, for the variance over patients or weights."""
    require_patients(strata.patient, design)
    zero = np.zeros(design.x.shape[1])
    beta, value, _, information = maximise(likelihood, zero, None, TOLERANCE)
    covariance, bounded = invert(information)
    effects, note, small = dict.fromkeys(design.terms, 1.0), "", strata.small(np.ones(strata.count, bool))
    if weighted:
        # Rao and Scott's correction, with the model's own variance as the yardstick.
        robust = sandwich(residuals(beta) @ covariance, strata.units(small))
        for term, own in design.terms.items():
            block = np.ix_(*[[column for column in own if bounded[column]]] * 2)
            ratio = np.linalg.solve(covariance[block], robust[block])
            effects[term] = float(ratio.diagonal().mean()) if len(ratio) else 1.0
        covariance = robust
    elif strata.patient is not None:
        influence = residuals(beta) @ covariance
        effects = {
            term: design_effect(influence[:, own], strata.patient) for term, own in design.terms.items()
        }
        if small.any():
            # The rows of a small stratum pull against each other, which shrinks a sandwich.
            root = np.sqrt([design_effect(own[:, None], strata.patient) for own in influence.T])
            covariance = covariance * np.outer(root, root)
        else:
            extra, note = shortfall(design, influence, covariance)
            covariance = sandwich(influence, strata.patient) + extra
    ratios = {}
    for term, own in design.terms.items() if tests else ():
        start = np.where(bounded.all(), beta, 0)
        start[own] = 0
        ratios[term] = (
            2 * (value - maximise(likelihood, start, design.without(own), TOLERANCE)[1]) / effects[term]
        )
    return Maximum(design, beta, value, covariance, bounded, ratios, note)
