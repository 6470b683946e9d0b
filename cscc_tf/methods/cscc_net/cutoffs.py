"""Choosing the cut-offs and the borderline band from out-of-fold scores of the training patients."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.outcome import Outcome
from cohorts.splits import held_out_unit, inner_folds
from cscc_tf.core.settings import Settings
from cscc_tf.methods.calls import choose_cutoff, cutoff_aim
from cscc_tf.methods.cscc_net.aggregate import Cutoffs, selected_scores, tumour_score

ROI_GRID = np.arange(1, 20) / 20
BANDS = (None, (0.4, 0.6), Cutoffs().band)  # among equals, the first is kept
UNFITTED_WITH_TIME = Cutoffs(
    band=None,
    risk=0.5,
    method="Set in the settings, or else a score of 0.5: the training patients' mean hazard.",
)


def is_fitted(settings: Settings) -> bool:
    choice = settings.risk.cutoffs
    return choice == "fitted" or (
        choice == "auto" and (settings.recipe == "fast" or settings.risk.sensitivity is not None)
    )


def has_inner_folds(settings: Settings) -> bool:
    return is_fitted(settings) or (settings.recipe == "paper" and settings.risk.folds > 1)


def inner_groups(learners: Cohort, settings: Settings) -> list[frozenset[str]]:
    """The patients of each inner fold. Cut-offs are for use at a new centre, so are fitted on held-out ones.

    With the published cut-offs, the `paper` recipe's folds are by patient, as they were in the paper.
    """
    if not has_inner_folds(settings):
        return []
    rows = learners.rows
    folds = inner_folds(
        learners,
        k=settings.risk.folds,
        seed=settings.seed,
        by="auto" if is_fitted(settings) else "patient",
        needed=set(rows.patient_id[rows.annotation_path.notna() & settings.risk.area_model]),
    )
    return [frozenset(fold.test) for fold in folds]


def given_cutoffs(settings: Settings, roi: float | None = None) -> Cutoffs:
    """The published rule, with `roi` and whatever the settings fix in its place."""
    options, published = settings.risk, UNFITTED_WITH_TIME if settings.time else Cutoffs()
    roi = next(cutoff for cutoff in (roi, settings.area.cutoff, published.roi) if cutoff is not None)
    rule = Cutoffs(
        roi=roi if options.area_model else 0.0,
        band=published.band if options.band == "auto" else None if options.band == "none" else options.band,
        risk=published.risk if options.cutoff is None else options.cutoff,
        aggregate=options.aggregate,
    )
    if settings.time:
        return replace(rule, method=published.method)
    return rule if rule == published else replace(rule, method="Set in the settings, or else as published.")


def fit_roi_cutoff(tiles: pd.DataFrame, settings: Settings) -> float:
    """The area cut-off that agrees with the outlines on most tiles; among equals, the nearest to 0.5."""
    if not settings.risk.area_model or settings.area.cutoff is not None or not is_fitted(settings):
        return given_cutoffs(settings).roi
    known = tiles.dropna(subset=["label", "roi_score"])
    scores, inside = known.roi_score.to_numpy(), known.label.to_numpy() == 1
    return float(max(ROI_GRID, key=lambda cut: (((scores >= cut) == inside).sum(), -abs(cut - 0.5))))


def fit_cutoffs(
    tiles: pd.DataFrame,
    cohort: Cohort,
    roi: float,
    settings: Settings,
    groups: Sequence[Collection[str]] = (),
) -> Cutoffs:
    """Fit whatever the settings leave open, on the tiles of eligible tumours, held out in these `groups`."""
    from cscc_tf.methods.ranking import ranking

    options, outcome, outcomes = settings.risk, cohort.outcome, cohort.outcomes
    rule = given_cutoffs(settings, roi)
    selected = selected_scores(tiles, rule.roi)
    known = outcomes[outcomes.index.isin(selected)]
    truth = known[outcome.name].to_numpy(int)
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
    band = max(bands, key=lambda band: round(ranking(outcome, known, scores[band])[outcome.metric], 12))
    risk = (
        choose_cutoff(scores[band], truth, outcome, options.sensitivity)
        if options.cutoff is None
        else rule.risk
    )
    unit = held_out_unit(cohort, groups) if groups else "patient"
    return replace(rule, band=band, risk=risk, method=_describe(settings, outcome, len(truth), unit))


def _describe(settings: Settings, outcome: Outcome, tumours: int, unit: str) -> str:
    options, given = settings.risk, "as set"
    area = "by tile accuracy" if settings.area.cutoff is None else given
    band = f"by tumour {'C-index' if outcome.time else 'AUC'}" if options.band == "auto" else given
    risk = f"for {cutoff_aim(outcome, options.sensitivity)}" if options.cutoff is None else given
    return (
        f"Chosen on out-of-fold scores of {tumours} training tumours, grouped by {unit}: "
        + (f"the area cut-off {area}, " if options.area_model else "")
        + f"the borderline band {band} and the risk cut-off {risk}."
    )
