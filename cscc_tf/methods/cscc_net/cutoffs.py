"""Choosing the cut-offs and the borderline band from out-of-fold scores of the training patients."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cohorts.errors import InputError
from cscc_tf.core.settings import Settings
from cscc_tf.methods.cscc_net.aggregate import Cutoffs, selected_scores, tumour_score

ROI_GRID = np.arange(1, 20) / 20
BANDS = (None, (0.4, 0.6), Cutoffs().band)  # among equals, the first is kept


def is_fitted(settings: Settings) -> bool:
    choice = settings.risk.cutoffs
    return choice == "fitted" or (
        choice == "auto" and (settings.recipe == "fast" or settings.risk.sensitivity is not None)
    )


def given_cutoffs(settings: Settings, roi: float | None = None) -> Cutoffs:
    """The published rule, with `roi` and whatever the settings fix in its place."""
    options, published = settings.risk, Cutoffs()
    roi = next(cutoff for cutoff in (roi, settings.area.cutoff, published.roi) if cutoff is not None)
    rule = Cutoffs(
        roi=roi if options.area_model else 0.0,
        band=published.band if options.band == "auto" else None if options.band == "none" else options.band,
        risk=published.risk if options.cutoff is None else options.cutoff,
        aggregate=options.aggregate,
    )
    return rule if rule == published else replace(rule, method="Set in the settings, or else as published.")


def fit_roi_cutoff(tiles: pd.DataFrame, settings: Settings) -> float:
    """The area cut-off that agrees with the outlines on most tiles; among equals, the nearest to 0.5."""
    if not settings.risk.area_model or settings.area.cutoff is not None or not is_fitted(settings):
        return given_cutoffs(settings).roi
    known = tiles.dropna(subset=["label", "roi_score"])
    scores, inside = known.roi_score.to_numpy(), known.label.to_numpy() == 1
    return float(max(ROI_GRID, key=lambda cut: (((scores >= cut) == inside).sum(), -abs(cut - 0.5))))


def fit_risk_cutoff(scores: np.ndarray, outcomes: np.ndarray, sensitivity: float | None = None) -> float:
    """Midway between two scores: the best Youden index, or the highest that reaches `sensitivity`."""
    distinct = np.unique(scores)
    cuts = (np.r_[0.0, distinct[:-1]] + distinct) / 2
    found = 1 - np.searchsorted(np.sort(scores[outcomes == 1]), cuts, "right") / (outcomes == 1).sum()
    cleared = np.searchsorted(np.sort(scores[outcomes == 0]), cuts, "right") / (outcomes == 0).sum()
    if sensitivity is not None:
        return float(cuts[found >= sensitivity - 1e-12].max(initial=0.0))
    best = np.flatnonzero(np.isclose(found + cleared, (found + cleared).max()))
    return float(cuts[best[(len(best) - 1) // 2]])


def fit_cutoffs(tiles: pd.DataFrame, outcomes: pd.Series, roi: float, settings: Settings) -> Cutoffs:
    """Fit whatever the settings leave open. `outcomes` is 0 or 1 by tumour id, for eligible tumours."""
    from analysis.auc import auc

    options = settings.risk
    rule = given_cutoffs(settings, roi)
    selected = selected_scores(tiles, rule.roi)
    known = outcomes[outcomes.index.isin(selected)].dropna()
    truth = known.to_numpy(int)
    if len(set(truth)) < 2:
        raise InputError(
            "The cut-offs cannot be fitted: out of fold, the area model selected tiles in tumours of one "
            "outcome at most. Add annotated tumours, or set risk.cutoffs=published."
        )
    bands = BANDS if options.band == "auto" else (rule.band,)
    scores = {
        band: np.array([tumour_score(selected[tumour], replace(rule, band=band)) for tumour in known.index])
        for band in bands
    }
    band = max(bands, key=lambda band: round(auc(truth, scores[band]).auc, 12))
    risk = fit_risk_cutoff(scores[band], truth, options.sensitivity) if options.cutoff is None else rule.risk
    return replace(rule, band=band, risk=risk, method=_describe(settings, len(truth)))


def _describe(settings: Settings, tumours: int) -> str:
    options, given = settings.risk, "as set"
    aim = "Youden's index" if options.sensitivity is None else f"a sensitivity of {options.sensitivity:g}"
    area = "by tile accuracy" if settings.area.cutoff is None else given
    return (
        f"Chosen on out-of-fold scores of {tumours} training tumours, grouped by patient: "
        + (f"the area cut-off {area}, " if options.area_model else "")
        + f"the borderline band {'by tumour AUC' if options.band == 'auto' else given} and "
        + f"the risk cut-off {f'for {aim}' if options.cutoff is None else given}."
    )
