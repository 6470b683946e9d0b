"""The objective of a search: train on inner folds as `train` does, and score the patients left out."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.files import remove_written
from cohorts.splits import Fold, inner_folds
from cscc_tf.core.executor import Executor
from cscc_tf.core.hashes import digest
from cscc_tf.methods.base import Inputs, Method
from cscc_tf.methods.cscc_net.training import Trainer
from cscc_tf.study.evaluation.chance import luck_level
from cscc_tf.study.search.memo import forget, remember
from cscc_tf.study.search.scores import risk_metrics, scores_at, slide_metrics
from cscc_tf.study.search.setup import Setup
from tuning.search import Search, Watcher, search, trial_settings
from tuning.trials import Score, Trial

DEFAULT_FOLDS = 3
# A single split holds out one fold of five: the cSCCNet authors' 80:20.
SINGLE_SPLIT_PARTS = 5


@dataclass(frozen=True)
class Trials:
    """`cohort` holds the training patients' usable slides, and nobody else's."""

    setup: Setup
    cohort: Cohort
    folds: Sequence[Fold]
    scratch: Path
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def of(cls, setup: Setup, reference: Inputs, scratch: Path) -> Self:
        """From the inputs of the space's reference settings. Refused if no trial could get a score."""
        trials = cls(setup, reference.cohort, _inner_folds(reference.cohort, setup), scratch)
        remember((trials.token, setup.reference.tiling), lambda: reference)
        if setup.method.takes_bags:
            for fold in trials.folds:
                setup.method.check(trials.cohort.of(fold.learning))
        if setup.target != "grade" and not (trials._cases().groupby("fold").truth.nunique() == 2).any():
            tiles = "outlined slides with tiles inside and outside the outlines"
            needed = tiles if setup.target == "roi" else "eligible tumours of both outcomes"
            raise InputError(f"No inner fold has {needed} to score. Add some, or lower tune.folds.")
        return trials

    def search(self, folder: Path, executor: Executor, watch: Watcher | None = None) -> Search:
        # A slide that has become readable changes no hash of the inputs, but does change the scores.
        identity = {
            "objective": self.setup.objective,
            "usable slides": digest(sorted(self._inputs(self.setup.reference).contents(self.cohort))),
            "inner folds": digest([fold.test for fold in self.folds]),
        }
        space, plan = self.setup.space, self.setup.plan
        try:
            return search(self, space, plan, folder, executor=executor, identity=identity, watch=watch)
        finally:
            forget()

    def describe(self) -> str:
        """Who is scored, as a phrase that can follow "on"."""
        patients = f"{self.cohort.rows.patient_id.nunique():,} patients"
        if self.setup.settings.tune.split == "centre":
            return f"{patients}, holding out each of {len(self.folds)} centres"
        if len(self.folds) == 1:
            return f"{patients}, holding out {len(self.folds[0].test):,} of them"
        return f"{patients} in {len(self.folds)} inner folds"

    def luck(self) -> float:
        """The objective that a trial can reach on these cases without any signal."""
        truth = self._cases().truth.to_numpy(float)
        return luck_level(self.setup.objective, truth, folded=len(self.folds) > 1)

    def __call__(self, trial: Trial) -> Score:
        setup, cases = self.setup, self._cases()
        method = setup.method.with_settings(setup.settings.updated(trial_settings(setup.space, trial)))
        # Named by the values, so that a trial which Hyperband promotes trains on from its last epoch.
        work, outcome = self.scratch / digest(trial.values), self.cohort.outcome
        if setup.target == "roi":
            metrics = risk_metrics(cases.assign(score=self._area_scores(method, work)[cases.index]))
        elif setup.target == "risk":
            scores = (
                method.score_out_of_fold(self._inputs(method), self.folds, work).set_index("tumour_id").score
            )
            cases = cases.assign(score=scores)
            metrics = risk_metrics(cases) | {"not_assessable": cases.score.isna().sum()}
        else:
            slides = method.score_out_of_fold(self._inputs(method), self.folds, work).set_index("slide")
            metrics = slide_metrics(
                cases, slides[outcome.probability_columns].reindex(cases.index).to_numpy(), outcome
            )
        promotable = trial.budget is not None and trial.budget < setup.space.budget.max
        _release(work, method.trains_all_layers, keep_checkpoints=promotable)
        return Score(metrics[setup.objective], metrics)

    def _inputs(self, method: Method) -> Any:
        return remember(
            (self.token, method.tiling), lambda: method.prepare(self.cohort, (), Executor(), self.scratch)
        )

    @property
    def _scored(self) -> Cohort:
        return self.cohort.of([patient for fold in self.folds for patient in fold.test])

    def _cases(self) -> pd.DataFrame:
        """The `fold` and `truth` of every trial's cases: sampled tiles, tumours or slides."""
        fold_of = {patient: number for number, fold in enumerate(self.folds) for patient in fold.test}
        cohort, setup = self._scored, self.setup
        if setup.target == "roi":
            slides = self._inputs(setup.reference).of(cohort)
            labels = [slide.labels[slide.sample(setup.settings.seed)] for slide in slides]
            folds = np.repeat([fold_of[s.patient_id] for s in slides], list(map(len, labels)))
            return pd.DataFrame({"fold": folds, "truth": np.concatenate(labels)}).dropna()
        rows = cohort.cases.rows.assign(
            fold=lambda rows: rows.patient_id.map(fold_of), truth=cohort.cases.codes
        )
        if setup.target == "grade":
            return rows.set_index("slide")[["fold", "truth"]]
        if setup.method.trains_all_layers and setup.settings.risk.area_model:  # the outlines select the tiles
            rows = rows[rows.annotation_path.notna()]
        tumours, time = rows.groupby("tumour_id")[["fold", "truth"]].first(), cohort.outcome.time
        return tumours.assign(months=cohort.outcomes[time]) if time else tumours

    def _area_scores(self, method: Method, work: Path) -> np.ndarray:
        """At each sampled tile of the finest grid, the score of an area model that left out its patient."""
        trainer = Trainer.for_trial(self._inputs(method), self.folds, method.settings, work)
        area, slides, found = trainer.train_area(), {slide.name: slide for slide in trainer.slides}, []
        for probe in self._inputs(self.setup.reference).of(self._scored):
            chosen = probe.sample(self.setup.settings.seed)
            if slide := slides.get(probe.name):
                score = partial(trainer.unseen(area, slide).scores, slide)
                found.append(scores_at(probe.survey.grid, chosen, slide.survey.grid, score))
            else:
                found.append(np.zeros(len(chosen)))
        return np.concatenate(found)


def _inner_folds(cohort: Cohort, setup: Setup) -> list[Fold]:
    settings, method = setup.settings, setup.method
    count = settings.tune.folds or (1 if method.trains_all_layers else DEFAULT_FOLDS)
    folds = inner_folds(
        cohort,
        k=SINGLE_SPLIT_PARTS if count == 1 else count,
        seed=settings.seed,
        by=settings.tune.split,
        # A bag network chooses its epoch on patients of its own, not on those that score the trial.
        validation_share=settings.validation.validation_share if method.takes_bags else 0.0,
    )
    return folds if settings.tune.split == "centre" else folds[:count]


def _release(work: Path, all_layers: bool, *, keep_checkpoints: bool) -> None:
    """A trained backbone takes hundreds of megabytes, on disk and in Keras's reference cycles."""
    if all_layers:
        import keras

        keras.backend.clear_session()
    for folder in work.glob("*/*") if all_layers else [work]:
        if not (keep_checkpoints and folder.name == "training"):
            remove_written(folder)
