"""A search among one set of training patients: all of `cscc tune`, and one fold of `validate --tune`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from cohorts.splits import Fold, inner_folds
from cscc_tf.commands.common.leaks import refuse_leaks
from cscc_tf.commands.search.grade_trial import GradeTrials
from cscc_tf.commands.search.memo import forget
from cscc_tf.commands.search.risk_trial import RiskTrials
from cscc_tf.commands.search.space import Setup, set_up, tiling
from cscc_tf.core.executor import Executor
from cscc_tf.core.hashes import digest
from cscc_tf.core.settings import Settings
from cscc_tf.grading.data import prepare_training
from cscc_tf.risk.data import prepare
from tuning.search import Objective, Search, Watcher, search

DEFAULT_FOLDS = 3
# A single split holds out one fold of five: the cSCCNet authors' 80:20.
SINGLE_SPLIT_PARTS = 5


@dataclass(frozen=True)
class Prepared:
    """A search ready to run. `cohort` holds the usable rows, with a `fingerprint` column."""

    setup: Setup
    objective: Objective
    cohort: pd.DataFrame
    excluded: Mapping[str, str]
    folds: Sequence[Fold]

    def run(self, folder: Path, executor: Executor, watch: Watcher | None = None) -> Search:
        # A slide that has become readable changes no hash of the inputs, but does change the scores.
        identity = {
            "objective": self.setup.objective,
            "usable slides": digest(sorted(self.cohort.fingerprint)),
            "inner folds": digest([fold.test for fold in self.folds]),
        }
        space, plan = self.setup.space, self.setup.plan
        try:
            return search(
                self.objective, space, plan, folder, executor=executor, identity=identity, watch=watch
            )
        finally:
            forget()

    def describe(self) -> str:
        """Who is scored, as a phrase that can follow "on"."""
        patients = f"{self.cohort.patient_id.nunique():,} patients"
        if self.setup.settings.tune.split == "centre":
            return f"{patients}, holding out each of {len(self.folds)} centres"
        if len(self.folds) == 1:
            return f"{patients}, holding out {len(self.folds[0].test):,} of them"
        return f"{patients} in {len(self.folds)} inner folds"


def prepare_search(setup: Setup, rows: pd.DataFrame, executor: Executor, scratch: Path) -> Prepared:
    """Encode `rows`, which are all that the search will ever read, and deal them into inner folds."""
    data: Any
    objective: GradeTrials | RiskTrials
    if setup.target == "grade":
        data = prepare_training(rows, setup.reference_settings(), executor)
        objective = GradeTrials(setup, data.cohort, _inner_folds(data.cohort, setup))
    else:
        data = prepare(rows, setup.reference_settings(), executor)
        objective = RiskTrials(setup, data.cohort, _inner_folds(data.cohort, setup), scratch)
    objective.adopt(data)
    objective.check()
    return Prepared(setup, objective, data.cohort, data.excluded, objective.folds)


def _inner_folds(cohort: pd.DataFrame, setup: Setup) -> list[Fold]:
    options, grading = setup.settings.tune, setup.target == "grade"
    count = options.folds or (1 if setup.all_layers else DEFAULT_FOLDS)
    folds = inner_folds(
        cohort,
        outcome="grade" if grading else "metastasis",
        k=SINGLE_SPLIT_PARTS if count == 1 else count,
        seed=setup.settings.seed,
        by_centre=options.split == "centre",
        # A grading network chooses its epoch on patients of its own, not on those that score the trial.
        validation_share=setup.settings.validation.validation_share if grading else 0.0,
    )
    return folds if options.split == "centre" else folds[:count]


def _targets(task: str, settings: Settings) -> list[str]:
    """The two `fast` heads have settings of their own. Both `paper` networks share theirs."""
    two_heads = task == "risk" and settings.recipe == "fast" and settings.risk.area_model
    area_is_held = {"l2", "tiles_per_slide"} <= settings.area.model_fields_set
    return ["roi", task] if two_heads and not area_is_held and settings.tune.space is None else [task]


def check_search(task: str, settings: Settings, trials: int) -> dict[str, Any]:
    """Refuse a search that could not work. Returns what a run's resume depends on besides the settings."""
    if not trials:
        return {}
    return {f"search {name}": set_up(name, settings, trials).inputs for name in _targets(task, settings)}


def tune_in_fold(
    task: str, cohort: pd.DataFrame, fold: Fold, settings: Settings, trials: int, work: Path
) -> tuple[Settings, pd.DataFrame]:
    """The best settings for the fold's training and validation patients, and every trial.

    `cohort` holds the usable rows with their `fingerprint`. The test patients' rows are dropped before
    anything is read. The search resumes in `work`.
    """
    rows, tables, executor = cohort[cohort.patient_id.isin(fold.learning)], [], Executor()
    for target in _targets(task, settings):
        setup = set_up(target, settings, trials)
        # An encoder or a stain reference that the space brings in may itself have met a test patient.
        for variant in (*setup.varying("backbone"), *setup.varying("stain.reference")):
            refuse_leaks(cohort, [fold], variant.updated({"pretrained": True}), cohort.fingerprint)
        prepared = prepare_search(setup, rows, executor, work / f"trials-{target}")
        found = prepared.run(work / f"search-{target}", executor)
        settings, table = settings.updated(found.best_settings), found.table()
        # As text, since one setting's column may mix numbers and words.
        values = {name: table[name].map(str, na_action="ignore") for name in found.space.settings}
        tables.append(table.assign(**values, target=target, chosen=table.trial == found.best.number))
    return settings, pd.concat(tables, ignore_index=True).set_index("target").reset_index()


def same_tiles(one: Settings, other: Settings) -> bool:
    """Whether data prepared for one of these settings serves the other."""
    return tiling(one) == tiling(other)
