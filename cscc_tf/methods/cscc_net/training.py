"""Training cSCCNet: the area model, the risk model, then the cut-offs. Folds and trials share it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.seen import Seen
from cohorts.splits import Fold
from cscc_tf.core.executor import Executor
from cscc_tf.core.settings import Settings
from cscc_tf.methods.base import Tables
from cscc_tf.methods.calls import RiskScale, fit_scale, with_probability
from cscc_tf.methods.cscc_net import export
from cscc_tf.methods.cscc_net.aggregate import Cutoffs, call_cohort, call_tumours
from cscc_tf.methods.cscc_net.cutoffs import (
    fit_cutoffs,
    fit_roi_cutoff,
    given_cutoffs,
    has_inner_folds,
    inner_groups,
    is_fitted,
)
from cscc_tf.methods.cscc_net.data import LabelledSlide, TileInputs
from cscc_tf.methods.cscc_net.examples import Examples, area_examples, has_both_labels, risk_examples
from cscc_tf.methods.cscc_net.inference import SavedCsccNet
from cscc_tf.methods.cscc_net.recipes import Classifier, Classifiers, Role, train_all_layers, train_heads
from cscc_tf.methods.cscc_net.unseen import account_for_unseen

TILE_COLUMNS = ("slide", "tumour_id", "x", "y", "size", "label", "roi_score", "risk_score")
NEEDS = {
    "area": "tiles inside and tiles outside the outlines. Give more slides an `annotation`, or set "
    "risk.area_model=false to score all tissue",
    "risk": "ROI tiles of eligible tumours with and without the outcome. Check its column, `eligible` and "
    "`annotation`",
}
TileScores = dict[LabelledSlide, np.ndarray]


def check_trainable(cohort: Cohort, settings: Settings) -> None:
    if cohort.rows.path.isna().all():
        raise InputError(
            "cSCCNet needs the slides themselves. For bags, leave out risk.model or name a bag model."
        )
    if settings.risk.area_model and cohort.rows.annotation_path.isna().all():
        raise InputError(
            f"No training slide has an outline. The area model needs {NEEDS['area']}. A bag model, such as "
            "risk.model=abmil, needs none."
        )
    if is_fitted(settings) and settings.risk.folds < 2:
        raise InputError(
            "Cut-offs are fitted on inner folds. Raise risk.folds, or set risk.cutoffs=published."
        )
    with_, without = (cohort.rows.patient_id[cohort.codes == value].nunique() for value in (1, 0))
    least, name = 2 if has_inner_folds(settings) else 1, cohort.outcome.name
    if min(with_, without) < least:
        raise InputError(
            f"The training patients include {with_} with {name} and {without} without. At least {least} "
            f"of each are needed: check the `{name}` and `eligible` columns, or add patients."
        )


@dataclass(frozen=True, eq=False)
class FittedCsccNet:
    """Both classifiers and the rule. `area` is None in the one-model variant."""

    area: Classifier | None
    risk: Classifier
    cutoffs: Cutoffs
    history: pd.DataFrame
    """network, step, loss, validation_loss. A step is an epoch for `paper`, a solver step for `fast`."""
    out_of_fold: pd.DataFrame
    """Training tiles scored by models that did not see their patient. Empty without inner folds."""
    trainer: "Trainer"
    cross_validation: pd.DataFrame
    """For `paper`: the tile accuracy and loss of each network in each inner fold, at the epoch kept."""

    @property
    def learnt(self) -> Tables:
        checked = {"cross_validation": self.cross_validation} if len(self.cross_validation) else {}
        return {"history": self.history, "cutoffs": self.cutoffs.table()} | checked

    @cached_property
    def held_out(self) -> pd.DataFrame:
        """The training tumours' calls out of fold. Empty without inner folds."""
        tiles, cohort, fold_of = self.out_of_fold, self.trainer.cohort, self.trainer.group_of
        outcomes = cohort.of(fold_of).outcomes
        calls = call_tumours(tiles, self.cutoffs, outcomes.index, intervals=False)
        patients = calls.tumour_id.map(cohort.rows.groupby("tumour_id").patient_id.first())
        return calls.assign(patient_id=patients, fold=patients.map(fold_of)).join(outcomes, on="tumour_id")

    def tiles(self, slides: Sequence[LabelledSlide]) -> pd.DataFrame:
        """One row per tissue tile. Only selected tiles get a risk score."""
        roi = {slide: _area_scores(self.area, slide) for slide in slides}
        return _tile_table(roi, {s: _risk_scores(self.risk, s, roi[s] >= self.cutoffs.roi) for s in slides})

    @cached_property
    def scale(self) -> RiskScale | None:
        return fit_scale(self.held_out, self.trainer.cohort, self.trainer.settings.statistics.horizons)

    def predict(self, inputs: TileInputs, cohort: Cohort) -> Tables:
        tiles = self.tiles(inputs.of(cohort))
        tumours, slides = call_cohort(tiles, self.cutoffs, cohort), inputs.scored_slides(tiles)
        tumours = account_for_unseen(tumours, tiles, slides, self.cutoffs, cohort, inputs)
        return {"predictions": with_probability(tumours, self.scale), "tiles": tiles}

    def save(
        self, folder: Path, inputs: TileInputs, seen: Seen, executor: Executor, work: Path
    ) -> SavedCsccNet:
        """The model folder, with all that makes `predict` fast."""
        classifiers = {name: net for name, net in (("area", self.area), ("risk", self.risk)) if net}
        networks = {name: (net.store.encoder, net.head) for name, net in classifiers.items()}
        settings, slides = self.trainer.settings, self.trainer.slides
        model = export.assemble(
            folder.absolute(),
            networks,
            recipe=settings.recipe,
            spec=inputs.spec,
            cutoffs=self.cutoffs,
            seen=seen,
        )
        model = export.with_record(model, outcome=inputs.cohort.outcome, scale=self.scale)
        tiles = self.tiles(slides)
        model = export.learn_familiarity(model, self.area or self.risk, slides, tiles)
        return SavedCsccNet(
            export.save(export.with_shortcuts(model, slides, tiles, settings, executor, work))
        )


@dataclass(frozen=True, eq=False)
class Trainer:
    """Trains on `cohort`, and once more without each of `groups`, which are then scored out of fold."""

    inputs: TileInputs
    cohort: Cohort
    settings: Settings
    work: Path
    groups: Sequence[frozenset[str]]
    is_trial: bool
    """A trial of `tune` needs only the scores out of fold."""

    @classmethod
    def for_fold(cls, inputs: TileInputs, fold: Fold, settings: Settings, work: Path) -> Self:
        cohort = inputs.cohort.of(fold.learning)
        check_trainable(cohort, settings)
        return cls(inputs, cohort, settings, work, inner_groups(cohort, settings), is_trial=False)

    @classmethod
    def for_trial(cls, inputs: TileInputs, folds: Sequence[Fold], settings: Settings, work: Path) -> Self:
        return cls(
            inputs, inputs.cohort, settings, work, [frozenset(fold.test) for fold in folds], is_trial=True
        )

    @cached_property
    def slides(self) -> list[LabelledSlide]:
        return self.inputs.of(self.cohort)

    @cached_property
    def group_of(self) -> dict[str, int]:
        return {patient: number for number, group in enumerate(self.groups) for patient in group}

    def unseen(self, trained: Classifiers, slide: LabelledSlide) -> Classifier:
        """The classifier that left out the slide's group. A slide in no group takes the first group's."""
        return trained.without[self.group_of.get(slide.patient_id, 0)] if self.groups else trained.final

    def train_area(self) -> Classifiers:
        cap = self.settings.area.tiles_per_slide if self.inputs.store else None
        return self._train("area", area_examples(self.slides, cap, self.settings.seed))

    def fit(self) -> FittedCsccNet:
        settings = self.settings
        area, roi, roi_cutoff = self._trial_selection() if self.is_trial else self._selection()
        # The risk model learns from outlined tiles; where a slide has no outline, from selected ones.
        regions = {s: s.labels == 1 if self._is_outlined(s) else roi[s] >= roi_cutoff for s in self.slides}
        examples = risk_examples(regions, self.cohort, settings.risk.tiles_per_tumour, settings.seed)
        risk = self._train("risk", examples).on_one_scale(examples, self.groups)
        left_out = {slide: roi[slide] for slide in self.slides if slide.patient_id in self.group_of}
        scores = {s: _risk_scores(self.unseen(risk, s), s, roi[s] >= roi_cutoff) for s in left_out}
        tiles, cutoffs = _tile_table(left_out, scores), given_cutoffs(settings, roi_cutoff)
        if is_fitted(settings):
            cutoffs = fit_cutoffs(tiles, self.cohort, roi_cutoff, settings, self.groups)
        nets = {name: net for name, net in (("area", area), ("risk", risk)) if net}
        history = _by_network(
            {name: net.history.set_index("step").reset_index() for name, net in nets.items()}
        )
        checked = _by_network({name: net.cross_validation for name, net in nets.items()})
        return FittedCsccNet(area.final if area else None, risk.final, cutoffs, history, tiles, self, checked)

    def _is_outlined(self, slide: LabelledSlide) -> bool:
        return self.settings.risk.area_model and not np.isnan(slide.labels).all()

    def _selection(self) -> tuple[Classifiers | None, TileScores, float]:
        """The area model, its scores out of fold for the slides that need them, and its cut-off."""
        area = self.train_area() if self.settings.risk.area_model else None
        needed = [slide for slide in self.slides if self.groups or not self._is_outlined(slide)]
        roi = {slide: _area_scores(self.unseen(area, slide) if area else None, slide) for slide in needed}
        return area, roi, fit_roi_cutoff(_tile_table(roi, {}), self.settings)

    def _trial_selection(self) -> tuple[Classifiers | None, TileScores, float]:
        """Trials that share the area model's settings share its fit. With `paper`, the outlines select."""
        settings, kept = self.settings, self.inputs.last_selection
        if self.inputs.store is None and settings.risk.area_model:
            return None, {slide: np.nan_to_num(slide.labels) for slide in self.slides}, 1.0
        if (key := (settings.area, settings.risk.area_model, is_fitted(settings), *self.groups)) not in kept:
            kept.clear()
            kept[key] = self._selection()
        return kept[key]

    def _train(self, role: Role, examples: list[Examples]) -> Classifiers:
        store = self.inputs.store
        for group in ((), *self.groups):
            if not has_both_labels([item for item in examples if item.slide.patient_id not in group]):
                where = " With one inner fold left out, too few patients have them." if group else ""
                raise InputError(f"The {role} model needs {NEEDS[role]}.{where}")
        if store:
            return train_heads(store, examples, self.groups, getattr(self.settings, role))
        spec = self.inputs.spec
        return train_all_layers(role, spec, examples, self.groups, self.is_trial, self.settings, self.work)


def _by_network(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["network", None]).reset_index(0).reset_index(drop=True)


def _area_scores(area: Classifier | None, slide: LabelledSlide) -> np.ndarray:
    return area.scores(slide) if area else np.ones(len(slide.labels))


def _risk_scores(risk: Classifier, slide: LabelledSlide, selected: np.ndarray) -> np.ndarray:
    """NaN but for the selected tiles of an eligible slide."""
    scores, selected = np.full(len(slide.labels), np.nan), selected & slide.eligible
    scores[selected] = risk.scores(slide, np.flatnonzero(selected))
    return scores


def _tile_table(roi: TileScores, risk: Mapping[LabelledSlide, np.ndarray]) -> pd.DataFrame:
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
