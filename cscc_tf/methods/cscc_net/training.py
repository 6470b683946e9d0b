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
from cohorts.splits import Fold
from cscc_tf.core.settings import Settings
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
from cscc_tf.methods.cscc_net.fitted import FittedCsccNet
from cscc_tf.methods.cscc_net.recipes import Classifier, Classifiers, Role, train_all_layers, train_heads
from cscc_tf.methods.cscc_net.selection import (
    AreaScores,
    Scored,
    Selection,
    Tiles,
    area_scores,
    risk_scores,
    tile_table,
    training_regions,
    training_tiles,
)

# However few tiles the risk model learns from, its cut-off is set on scores of this many a tumour.
LEAST_SCORED = 500
NEEDS = {
    "area": "tiles inside and tiles outside the outlines. Give more slides an `annotation`, or set "
    "risk.area_model=false to score all tissue",
    "risk": "ROI tiles of eligible tumours with and without the outcome. Check its column, `eligible` and "
    "`annotation`",
}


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


def takes_shortcuts(settings: Settings) -> bool:
    return settings.precision == "auto" and settings.risk.screen


def scoring_cap(settings: Settings) -> int | None:
    """About how many tiles give a training tumour its score. None for all."""
    may_sample = takes_shortcuts(settings) and settings.risk.aggregate != "max"
    return max(settings.risk.tiles_per_tumour, LEAST_SCORED) if may_sample else None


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
    every_tile: bool = False
    """Whether even a large tumour's score out of fold takes all its tiles, as the highest score must."""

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

    @property
    def cap(self) -> int | None:
        return None if self.every_tile else scoring_cap(self.settings)

    @cached_property
    def scored_tiles(self) -> Tiles:
        regions = training_regions(self.slides, self.settings.risk.area_model)
        return training_tiles(regions, self.cohort, self.cap, self.settings.seed)

    def unseen(self, trained: Classifiers, slide: LabelledSlide) -> Classifier:
        """The classifier that left out the slide's group. A slide in no group takes the first group's."""
        return trained.without[self.group_of.get(slide.patient_id, 0)] if self.groups else trained.final

    def train_area(self) -> Classifiers:
        cap = self.settings.area.tiles_per_slide if self.inputs.store else None
        return self._train("area", area_examples(self.slides, cap, self.settings.seed))

    def fit(self) -> FittedCsccNet:
        settings = self.settings
        selection = self._trial_selection() if self.is_trial else self.select()
        area, roi, roi_cutoff = selection.area, self._out_of_fold(selection), selection.cutoff
        # The risk model learns from outlined tiles; where a slide has no outline, from selected ones.
        regions = {
            s: s.labels == 1
            if self._is_outlined(s)
            else np.isin(np.arange(len(s.labels)), roi[s].tiles[roi[s].scores >= roi_cutoff])
            for s in self.slides
        }
        examples = risk_examples(regions, self.cohort, settings.risk.tiles_per_tumour, settings.seed)
        risk = self._train("risk", examples).on_one_scale(examples, self.groups)
        left_out = {slide: roi[slide] for slide in self.slides if slide.patient_id in self.group_of}
        scores = [risk_scores(self.unseen(risk, s), s, own, roi_cutoff) for s, own in left_out.items()]
        tiles, cutoffs = tile_table(left_out, scores), given_cutoffs(settings, roi_cutoff)
        if is_fitted(settings):
            cutoffs = fit_cutoffs(tiles, self.cohort, roi_cutoff, settings, self.groups)
        nets = {name: net for name, net in (("area", area), ("risk", risk)) if net}
        history = _by_network(
            {name: net.history.set_index("step").reset_index() for name, net in nets.items()}
        )
        checked = _by_network({name: net.cross_validation for name, net in nets.items()})
        return FittedCsccNet(selection, risk.final, cutoffs, history, tiles, self, checked)

    def _is_outlined(self, slide: LabelledSlide) -> bool:
        return self.settings.risk.area_model and not np.isnan(slide.labels).all()

    def select(self) -> Selection:
        """Train the area model, and set its cut-off on the slides' samples, out of fold."""
        settings = self.settings
        area = self.train_area() if settings.risk.area_model else None
        sampled = {
            slide: area_scores(self.unseen(area, slide), slide, slide.sample(settings.seed), settings.seed)
            for slide in self.slides
            if area and self.groups and self._is_outlined(slide)
        }
        may_screen = takes_shortcuts(settings) and self.inputs.store is not None
        cutoff = fit_roi_cutoff(tile_table(sampled), settings)
        return Selection(area, cutoff, self.slides, settings.area.l2, settings.seed, may_screen)

    def _out_of_fold(self, selection: Selection) -> Scored:
        """The area scores of the training slides that need them. In a trial of `paper`, the outlines'."""
        tiles = {s: own for s, own in self.scored_tiles.items() if self.groups or not self._is_outlined(s)}
        if selection.area is None and self.settings.risk.area_model:
            return {
                slide: AreaScores(own, np.nan_to_num(slide.labels[own]), *np.zeros((2, len(own)), bool))
                for slide, own in tiles.items()
            }
        if self.cap not in selection.out_of_fold:
            unseen = {slide: self.unseen(selection.area, slide) for slide in tiles if selection.area}
            screen = selection.screen if selection.needs_screen(tiles) else None
            selection.out_of_fold[self.cap] = selection.scores(tiles, screen, unseen)
        return selection.out_of_fold[self.cap]

    def _trial_selection(self) -> Selection:
        """Trials that share the area model's settings share its fit. With `paper`, the outlines select."""
        settings, kept = self.settings, self.inputs.last_selection
        if self.inputs.store is None and settings.risk.area_model:
            return Selection(None, 1.0, self.slides, settings.area.l2, settings.seed, may_screen=False)
        key = (
            settings.area,
            settings.risk.area_model,
            is_fitted(settings),
            takes_shortcuts(settings),
            *self.groups,
        )
        if key not in kept:
            kept.clear()
            kept[key] = self.select()
        return kept[key]

    def _train(self, role: Role, examples: list[Examples]) -> Classifiers:
        store = self.inputs.store
        for group in ((), *self.groups):
            if not has_both_labels([item for item in examples if item.slide.patient_id not in group]):
                where = " With one inner fold left out, too few patients have them." if group else ""
                raise InputError(f"The {role} model needs {NEEDS[role]}.{where}")
        if store:
            return train_heads(store, examples, self.groups, getattr(self.settings, role), self.inputs.seed)
        spec = self.inputs.spec
        return train_all_layers(role, spec, examples, self.groups, self.is_trial, self.settings, self.work)


def _by_network(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["network", None]).reset_index(0).reset_index(drop=True)
