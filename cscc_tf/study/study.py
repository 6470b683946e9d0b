"""A study: a cohort, its folds and a method, which cannot be put together if a test patient would leak."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.seen import Seen
from cohorts.splits import Fold
from cscc_tf.core.executor import Executor
from cscc_tf.core.hashes import digest
from cscc_tf.core.models import model_files
from cscc_tf.core.settings import Settings
from cscc_tf.intake.inputs import content_hashes
from cscc_tf.intake.preflight import preflight
from cscc_tf.methods.base import Inputs, Method, SavedModel
from cscc_tf.study.leaks import MODEL_REMEDY, check_reference, refuse_earlier_learning


@dataclass(frozen=True)
class Frozen:
    """Takes the place of a `Method` when a saved model is tested: its one fold has nothing to fit."""

    model: SavedModel
    folder: Path
    settings: Settings

    @property
    def name(self) -> str:
        return self.folder.absolute().name

    @property
    def takes_bags(self) -> bool:
        return self.model.takes_bags

    def prepare(self, cohort: Cohort, folds: Sequence[Fold], executor: Executor, work: Path) -> Inputs:
        return self.model.prepare(cohort, self.settings, executor, work, test=True)

    def fit(self, inputs: Inputs, fold: Fold, work: Path) -> SavedModel:
        return self.model

    def dependencies(self, cohort: Cohort) -> dict[str, Any]:
        return model_files(self.folder)


@dataclass(frozen=True, eq=False)
class Study:
    """Making one, or changing its settings, runs the leak checks. `cohort` is the whole table."""

    cohort: Cohort
    folds: Sequence[Fold]
    method: Method | Frozen
    notes: Sequence[str] = ()
    """Doubts about the input files."""
    tests: bool = True
    """False for `train` and `tune`. Their output records whom it saw, so a later test is refused."""
    pretrains: bool = False
    """Whether each fold pre-trains an encoder, which takes the place of `backbone`."""

    def __post_init__(self) -> None:
        self._refuse_leaks(self.cohort, None)

    @classmethod
    def checked(
        cls, cohort: Cohort, folds: Sequence[Fold], method: Method | Frozen, tests: bool = True
    ) -> Self:
        """Refuse, before any slide is decoded, folds that cannot train or be judged, bad files and leaks."""
        if tests and not len(cohort.of([patient for fold in folds for patient in fold.test]).cases):
            raise InputError(
                "No test patient is eligible and has a known outcome, so there is nothing to measure. "
                f"Check the `{cohort.outcome.name}` and `eligible` columns, or test other patients."
            )
        _check_training(cohort, folds, method)
        found = preflight(cohort, method.settings, takes_bags=method.takes_bags)
        return cls(cohort.with_fingerprints(found.fingerprints), folds, method, found.notes, tests)

    @property
    def settings(self) -> Settings:
        return self.method.settings

    @property
    def trainable(self) -> Method:
        assert isinstance(self.method, Method), "a frozen model is never trained"
        return self.method

    @property
    def tested(self) -> set[str]:
        return {patient for fold in self.folds for patient in fold.test}

    @property
    def involved(self) -> Cohort:
        """The rows of the patients who are learnt from or tested. Nobody else's slides are read."""
        learners = {patient for fold in self.folds for patient in fold.learning}
        return self.cohort.of(learners | self.tested if self.tests else learners)

    @property
    def dependencies(self) -> dict[str, Any]:
        """For `open_run`: all that a resume depends on besides the settings and the choice of folds."""
        cohort = self.involved
        own = (
            {"pretrain": digest(self.trainable.spec)} if self.pretrains else self.method.dependencies(cohort)
        )
        return {"cohort": cohort.file} | content_hashes(cohort) | own

    def with_settings(self, settings: Settings, folds: Sequence[Fold] | None = None) -> Self:
        """The same study, or some of its folds, under other settings, checked anew."""
        method, folds = self.trainable.with_settings(settings), folds or self.folds
        _check_training(self.cohort, folds, method)
        return replace(self, folds=folds, method=method)

    def prepare(self, executor: Executor, work: Path, ready: Inputs | None = None) -> Inputs:
        """Read the slides, unless inputs of the same tiling are `ready`."""
        inputs = ready or self.method.prepare(self.involved, self.folds, executor, work)
        # Ready-made bags show who they are, and whom their encoder saw, only once they have been read.
        self._refuse_leaks(inputs.cohort, inputs.encoder_seen)
        if isinstance(self.method, Method):
            _check_training(inputs.cohort, self.folds, self.method)
            self.method.precompute(inputs, executor)
        return inputs

    def seen(self, inputs: Inputs) -> Seen:
        """Whom these inputs and the study's settings were learnt from, by their slides and by their bags."""
        rows = self.cohort.rows
        slides = self.cohort.where(rows.slide.isin(inputs.usable) & rows.fingerprint.notna())
        return Seen.of(inputs.cohort) | Seen.of(slides) | Seen.from_json(self.settings.tuned_on)

    def _refuse_leaks(self, cohort: Cohort, of_bags: Seen | None) -> None:
        if isinstance(self.method, Frozen):
            self.method.model.seen.refuse(
                cohort, self.tested, f"The model {self.method.folder}", MODEL_REMEDY
            )
            return
        if self.tests:
            refuse_earlier_learning(cohort, self.tested, self.settings, of_bags)
        # No record says whose tissue an image shows, so a later test could not refuse it.
        check_reference(self.cohort, self.tested, self.settings)


def _check_training(cohort: Cohort, folds: Sequence[Fold], method: Method | Frozen) -> None:
    """Refuse every fold that cannot give a model, before any of them is trained."""
    refusals = []
    for fold in folds if isinstance(method, Method) else ():
        try:
            method.check(cohort.of(fold.learning))  # type: ignore[union-attr]
        except InputError as error:
            refusals.append(f"Fold {fold.name}: {error}" if len(folds) > 1 else str(error))
    if refusals:
        raise InputError("\n".join(refusals))
