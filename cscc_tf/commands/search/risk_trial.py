"""A trial of cSCCNet's area model or risk model: train on inner folds, and score the patients left out."""

import shutil
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from cohorts.errors import InputError
from cohorts.splits import Fold
from cscc_tf.commands.search.memo import remember
from cscc_tf.commands.search.scores import auc_within_folds, log_loss, scores_at
from cscc_tf.commands.search.space import Setup, tiling
from cscc_tf.core.executor import Executor
from cscc_tf.core.hashes import digest
from cscc_tf.core.settings import Settings
from cscc_tf.risk.aggregate import selected_scores, tumour_score
from cscc_tf.risk.cutoffs import fit_cutoffs, fit_roi_cutoff, given_cutoffs, is_fitted
from cscc_tf.risk.data import LabelledSlide, RiskData, eligible_outcomes, prepare
from cscc_tf.risk.examples import Examples, area_examples, has_both_labels, risk_examples
from cscc_tf.risk.recipes import Classifier, Target, train_all_layers, train_heads
from cscc_tf.risk.training import NEEDS
from tuning.search import trial_settings
from tuning.trials import Score, Trial

Scores = dict[LabelledSlide, np.ndarray]


@dataclass(frozen=True)
class RiskTrials:
    """The objective of `tune roi` and `tune risk`. `cohort` holds the training patients and nobody else."""

    setup: Setup
    cohort: pd.DataFrame
    folds: Sequence[Fold]
    scratch: Path
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __call__(self, trial: Trial) -> Score:
        settings = self.setup.settings.updated(trial_settings(self.setup.space, trial))
        # Named by the values, so that a trial which Hyperband promotes trains on from its last epoch.
        work = self.scratch / digest(trial.values)
        promotable = trial.budget is not None and trial.budget < self.setup.space.budget.max
        cases = (self._area_cases if self.setup.target == "roi" else self._risk_cases)(settings, work)
        if self.setup.all_layers:
            _release_networks(work, keep_checkpoints=promotable)
        metrics = {"auc": auc_within_folds(cases), "log_loss": log_loss(cases)}
        unscored = {"not_assessable": cases.score.isna().sum()} if self.setup.target == "risk" else {}
        return Score(metrics[self.setup.objective], metrics | unscored)

    def check(self) -> None:
        """Refuse a search in which no trial could get a score."""
        if self.setup.target == "roi":
            cases, needed = self._probes(), "outlined slides with tiles inside and outside the outlines"
        else:
            cases, needed = self._tumours(), "eligible tumours of both outcomes"
        if not (cases.groupby("fold").truth.nunique() == 2).any():
            raise InputError(f"No inner fold has {needed} to score. Add some, or lower tune.folds.")

    def adopt(self, reference: RiskData) -> None:
        """Spare this process from preparing the reference settings' data a second time."""
        remember((self.token, tiling(self.setup.reference_settings())), lambda: reference)

    @property
    def _fold_of(self) -> dict[str, int]:
        return {patient: number for number, fold in enumerate(self.folds) for patient in fold.test}

    def _data(self, settings: Settings) -> RiskData:
        return remember((self.token, tiling(settings)), lambda: prepare(self.cohort, settings, Executor()))

    def _probes(self) -> pd.DataFrame:
        """The labelled tiles of the finest grid in the space, on the slides that are scored."""
        fold_of, data = self._fold_of, self._data(self.setup.reference_settings())
        slides = data.of(fold_of)
        counts = [len(slide.labels) for slide in slides]
        folds = np.repeat([fold_of[slide.patient_id] for slide in slides], counts)
        return pd.DataFrame({"fold": folds, "truth": np.concatenate([s.labels for s in slides])}).dropna()

    def _tumours(self) -> pd.DataFrame:
        """The tumours that are scored. Without an area model per trial, `paper` needs their outlines."""
        rows = self.cohort
        if self.setup.all_layers and self.setup.settings.risk.area_model:
            rows = rows[rows.tumour_id.isin(rows.tumour_id[rows.annotation_path.notna()])]
        folds = rows.groupby("tumour_id").patient_id.first().map(self._fold_of)
        return pd.DataFrame({"fold": folds, "truth": eligible_outcomes(rows)}).dropna()

    def _area_cases(self, settings: Settings, work: Path) -> pd.DataFrame:
        scored = {slide.name: (slide, scores) for slide, scores in self._area_scores(settings, work).items()}
        found = []
        for probe in self._data(self.setup.reference_settings()).of(self._fold_of):
            slide, scores = scored.get(probe.name, (probe, np.zeros(len(probe.labels))))
            found.append(scores_at(probe.survey.grid, slide.survey.grid, scores))
        probes = self._probes()
        return probes.assign(score=np.concatenate(found)[probes.index])

    def _area_scores(self, settings: Settings, work: Path) -> Scores:
        """Each slide's area scores, from the model that left out its patient's fold."""
        data = self._data(settings)
        cap = settings.area.tiles_per_slide if data.store else None
        examples = area_examples(data.of(self.cohort.patient_id), cap, settings.seed)
        unseen = self._train("area", data, examples, settings, work)
        return {slide: unseen[slide.patient_id].scores(slide) for slide in data.of(unseen)}

    def _risk_cases(self, settings: Settings, work: Path) -> pd.DataFrame:
        data = self._data(settings)
        roi, cutoff = self._selection(data, settings, work)
        # As in `train`: outlined tiles teach the model, and selected ones where a slide has no outline.
        outlined = {s for s in roi if settings.risk.area_model and not np.isnan(s.labels).all()}
        regions = {slide: slide.labels == 1 if slide in outlined else roi[slide] >= cutoff for slide in roi}
        outcomes = eligible_outcomes(self.cohort)
        examples = risk_examples(regions, outcomes, settings.risk.tiles_per_tumour, settings.seed)
        unseen, tumours = self._train("risk", data, examples, settings, work), self._tumours()
        slides = [slide for slide in roi if slide.tumour_id in tumours.index]
        risk = [unseen[slide.patient_id].scores(slide, roi[slide] >= cutoff) for slide in slides]
        owners = np.repeat(np.array([slide.tumour_id for slide in slides], object), list(map(len, risk)))
        tiles = pd.DataFrame({"tumour_id": owners, "roi_score": 1.0, "risk_score": np.concatenate(risk)})
        rule = given_cutoffs(settings)
        if is_fitted(settings):
            rule = fit_cutoffs(tiles, outcomes, settings.updated({"area.cutoff": cutoff}))
        scores = {tumour: tumour_score(each, rule) for tumour, each in selected_scores(tiles, 0.0).items()}
        return tumours.assign(score=pd.Series(scores, dtype=float))

    def _selection(self, data: RiskData, settings: Settings, work: Path) -> tuple[Scores, float]:
        """Area scores and their cut-off. Trials that share the area model's settings share one fit."""
        slides = data.of(self.cohort.patient_id)
        if not settings.risk.area_model:
            return {slide: np.ones(len(slide.labels)) for slide in slides}, 0.0
        if data.store is None:
            return {slide: np.nan_to_num(slide.labels) for slide in slides}, 1.0

        def fit() -> tuple[dict[str, np.ndarray], float]:
            roi = self._area_scores(settings, work)
            labels, scores = np.concatenate([s.labels for s in roi]), np.concatenate(list(roi.values()))
            fitted = fit_roi_cutoff(pd.DataFrame({"label": labels, "roi_score": scores}), settings)
            cutoff = fitted if is_fitted(settings) else given_cutoffs(settings).roi
            return {slide.name: each for slide, each in roi.items()}, cutoff

        key = self.token, tiling(settings), settings.area, is_fitted(settings)
        by_name, cutoff = remember(key, fit)
        return {slide: by_name[slide.name] for slide in slides}, cutoff

    def _train(
        self, target: Target, data: RiskData, examples: list[Examples], settings: Settings, work: Path
    ) -> dict[str, Classifier]:
        """For each patient of an inner fold, the classifier trained without that fold."""
        groups = [frozenset(fold.test) for fold in self.folds]
        for group in groups:
            if not has_both_labels([item for item in examples if item.slide.patient_id not in group]):
                raise InputError(f"With one inner fold left out, the {target} model lacks {NEEDS[target]}.")
        models: Sequence[Classifier]
        others: dict[str, Classifier] = {}
        if data.store is None:
            models = [
                train_all_layers(target, data, examples, (), group, settings, work / str(number)).final
                for number, group in enumerate(groups)
            ]
        else:
            trained = train_heads(data.store, examples, groups, getattr(settings, target))
            # With a single split most patients are never scored, but their slides still need selecting.
            models, others = trained.without, dict.fromkeys(self.cohort.patient_id, trained.without[0])
        return others | {
            patient: model for group, model in zip(groups, models, strict=True) for patient in group
        }


def _release_networks(work: Path, *, keep_checkpoints: bool) -> None:
    """A trained backbone takes hundreds of megabytes, on disk and in Keras's reference cycles."""
    import keras

    keras.backend.clear_session()
    for folder in work.glob("*/*/*"):
        if not (keep_checkpoints and folder.name == "training"):
            shutil.rmtree(folder)
