"""Training cSCCNet on one fold's patients: the area model, the risk model, then the cut-offs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from cohorts.errors import InputError
from cohorts.splits import Fold, inner_folds
from cscc_tf.core.settings import Settings
from cscc_tf.risk.aggregate import Cutoffs
from cscc_tf.risk.cutoffs import fit_cutoffs, fit_roi_cutoff, given_cutoffs, is_fitted
from cscc_tf.risk.data import LabelledSlide, RiskData, eligible_outcomes
from cscc_tf.risk.examples import Examples, area_examples, has_both_labels, risk_examples
from cscc_tf.risk.recipes import Classifier, Target, Trained, train_all_layers, train_heads

TILE_COLUMNS = ("slide", "tumour_id", "x", "y", "size", "label", "roi_score", "risk_score")
NEEDS = {
    "area": "tiles inside and tiles outside the outlines. Give more slides an `annotation`, or set "
    "risk.area_model=false to score all tissue",
    "risk": "ROI tiles of eligible tumours that metastasised and of some that did not. Check the "
    "`metastasis`, `eligible` and `annotation` columns",
}


@dataclass(frozen=True, eq=False)
class Fitted:
    """Both classifiers and the rule. `area` is None in the one-model variant."""

    area: Classifier | None
    risk: Classifier
    cutoffs: Cutoffs
    history: pd.DataFrame
    """network, step, loss, validation_loss. A step is an epoch for `paper`, a solver step for `fast`."""
    out_of_fold: pd.DataFrame
    """Training tiles scored by models that did not see their patient. Empty unless cut-offs are fitted."""

    def score(self, data: RiskData, patients: Collection[str]) -> pd.DataFrame:
        """One row per tissue tile of these patients. Only selected tiles get a risk score."""
        slides = data.of(patients)
        roi = {slide: _area_scores(self.area, slide) for slide in slides}
        return _tile_table(
            roi, {slide: _risk_scores(self.risk, slide, roi, self.cutoffs.roi) for slide in slides}
        )


def check_trainable(cohort: pd.DataFrame, settings: Settings) -> None:
    """Refuse, from the table alone, training patients that cannot give a model."""
    if settings.risk.area_model and cohort.annotation_path.isna().all():
        raise InputError(f"No training slide has an outline. The area model needs {NEEDS['area']}.")
    outcomes = cohort.tumour_id.map(eligible_outcomes(cohort))
    with_, without = (cohort.patient_id[outcomes == value].nunique() for value in (1, 0))
    least = 2 if is_fitted(settings) else 1
    if min(with_, without) < least:
        raise InputError(
            f"The training patients include {with_} with metastasis and {without} without. At least {least} "
            "of each are needed: check the `metastasis` and `eligible` columns, or add patients."
        )


def fit(data: RiskData, fold: Fold, settings: Settings, work: Path) -> Fitted:
    """Learn from the fold's training and validation patients, and from nobody else."""
    patients = {*fold.train, *fold.validation}
    cohort, slides = data.cohort[data.cohort.patient_id.isin(patients)], data.of(patients)
    check_trainable(cohort, settings)
    groups = _inner_groups(cohort, settings) if is_fitted(settings) else []
    group_of = {patient: number for number, group in enumerate(groups) for patient in group}

    def train(target: Target, examples: list[Examples]) -> Trained:
        _check_examples(target, examples, groups, () if data.store else fold.validation)
        if data.store is None:
            return train_all_layers(target, data, examples, groups, fold.validation, settings, work)
        return train_heads(data.store, examples, groups, getattr(settings, target))

    def unseen(trained: Trained, slide: LabelledSlide) -> Classifier:
        return trained.without[group_of[slide.patient_id]] if groups else trained.final

    area = None
    if settings.risk.area_model:
        cap = settings.area.tiles_per_slide if data.store else None
        area = train("area", area_examples(slides, cap, settings.seed))
    needed = slides if groups else [slide for slide in slides if not area or np.isnan(slide.labels).all()]
    roi = {slide: _area_scores(unseen(area, slide) if area else None, slide) for slide in needed}
    roi_cutoff = fit_roi_cutoff(_tile_table(roi, {}), settings) if groups else given_cutoffs(settings).roi

    # The risk model learns from outlined tiles; where a slide has no outline, from selected ones.
    outlined = {slide for slide in slides if area and not np.isnan(slide.labels).all()}
    regions = {
        slide: slide.labels == 1 if slide in outlined else roi[slide] >= roi_cutoff for slide in slides
    }
    outcomes = data.outcomes(patients)
    risk = train("risk", risk_examples(regions, outcomes, settings.risk.tiles_per_tumour, settings.seed))

    cutoffs, out_of_fold = given_cutoffs(settings), _tile_table({}, {})
    if groups:
        scores = {slide: _risk_scores(unseen(risk, slide), slide, roi, roi_cutoff) for slide in slides}
        out_of_fold = _tile_table(roi, scores)
        cutoffs = fit_cutoffs(out_of_fold, outcomes, settings)
    curves = [item.history.assign(network=name) for name, item in (("area", area), ("risk", risk)) if item]
    history = pd.concat(curves, ignore_index=True).set_index(["network", "step"]).reset_index()
    return Fitted(area.final if area else None, risk.final, cutoffs, history, out_of_fold)


def _inner_groups(cohort: pd.DataFrame, settings: Settings) -> list[frozenset[str]]:
    """Patients in folds that are balanced on the outcomes which the risk model learns from."""
    learnt = cohort.assign(metastasis=cohort.tumour_id.map(eligible_outcomes(cohort)).astype("Int64"))
    count = min(settings.risk.folds, learnt.dropna(subset="metastasis").patient_id.nunique())
    folds = inner_folds(learnt, outcome="metastasis", k=count, seed=settings.seed)
    return [frozenset(fold.test) for fold in folds]


def _check_examples(
    target: Target, examples: Sequence[Examples], groups: Sequence[Collection[str]], aside: Collection[str]
) -> None:
    for group in ((), *groups):
        left_out = {*group, *aside}
        if not has_both_labels([item for item in examples if item.slide.patient_id not in left_out]):
            where = " With one inner fold left out, too few patients have them." if group else ""
            raise InputError(f"The {target} model needs {NEEDS[target]}.{where}")


def _area_scores(area: Classifier | None, slide: LabelledSlide) -> np.ndarray:
    return area.scores(slide) if area else np.ones(len(slide.labels))


def _risk_scores(
    risk: Classifier, slide: LabelledSlide, roi: Mapping[LabelledSlide, np.ndarray], cutoff: float
) -> np.ndarray:
    scores, selected = np.full(len(slide.labels), np.nan), np.flatnonzero(roi[slide] >= cutoff)
    scores[selected] = risk.scores(slide, selected)
    return scores


def _tile_table(
    roi: Mapping[LabelledSlide, np.ndarray], risk: Mapping[LabelledSlide, np.ndarray]
) -> pd.DataFrame:
    if not roi:
        return pd.DataFrame(columns=TILE_COLUMNS).astype(dict.fromkeys(TILE_COLUMNS[2:], float))
    counts = [len(slide.labels) for slide in roi]
    columns = (
        np.repeat(np.array([slide.name for slide in roi], object), counts),
        np.repeat(np.array([slide.tumour_id for slide in roi], object), counts),
        *np.concatenate([slide.survey.grid.xy for slide in roi]).T,
        np.repeat([slide.survey.grid.extent for slide in roi], counts),
        np.concatenate([slide.labels for slide in roi]),
        np.concatenate(list(roi.values())),
        np.concatenate([risk[slide] for slide in roi]) if risk else np.nan,
    )
    return pd.DataFrame(dict(zip(TILE_COLUMNS, columns, strict=True)))
