"""What the studies of both methods share: planning the folds, and running them so that a kill loses one."""

import difflib
import json
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from cohorts.errors import InputError
from cohorts.files import atomic, write_json
from cohorts.splits import (
    METHODS,
    Fold,
    check_folds,
    make_folds,
    read_splits,
    read_test_patients,
    training_fold,
)
from cscc_tf.core.executor import Executor
from cscc_tf.core.hashes import digest
from cscc_tf.core.settings import Settings

TASKS = ("risk", "grade")
FOLD_FORMAT = 1

Tables = dict[str, pd.DataFrame]


@dataclass(frozen=True)
class Design:
    """Which patients each fold tests: by `split`, or as saved in the file `splits`."""

    split: str = "centre"
    test_centres: tuple[str, ...] = ()
    splits: Path | None = None
    train_centres: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, split: str | None, test: Sequence[str], splits: Path | str | None, train: Sequence[str] = ()
    ) -> "Design":
        """From a command's arguments, refusing those that contradict each other."""
        test, train = _names(test), _names(train)
        if split not in (None, *METHODS):
            raise InputError(f"--split {split}: choose one of {', '.join(METHODS)}.")
        if splits is not None and (split or test or train):
            raise InputError("--splits already says who is tested. Leave out --split and the centres.")
        if (test or train) and split not in (None, "centre"):
            raise InputError(f"Centres can be named only with --split centre, not with --split {split}.")
        if splits is not None and not Path(splits).is_file():
            raise InputError(f"--splits {splits}: there is no such file. Name a saved splits.csv.")
        return cls("file" if splits else split or "centre", test, Path(splits) if splits else None, train)

    @property
    def inputs(self) -> dict[str, Any]:
        """For `open_run`."""
        return dict(vars(self))

    def describe(self, settings: Settings) -> str:
        """A phrase that can follow "tested by"."""
        if self.splits:
            return f"the split of patients in {self.splits.name}"
        if self.split == "kfold":
            return f"{settings.validation.folds}-fold cross-validation by patient"
        if self.split == "holdout":
            return f"holding out {settings.validation.test_share:.0%} of the patients"
        trained = f" and training on {', '.join(self.train_centres)}" if self.train_centres else ""
        if len(self.test_centres) == 1:
            return f"holding out centre {self.test_centres[0]}{trained}"
        named = f" ({', '.join(self.test_centres)})" if self.test_centres else ""
        return f"holding out one centre at a time{named}{trained}"


def _names(centres: Sequence[str]) -> tuple[str, ...]:
    """A table's centres are text, even where they are numbered."""
    return tuple(dict.fromkeys(map(str, [centres] if isinstance(centres, str | int) else centres)))


def plan_folds(cohort: pd.DataFrame, design: Design, settings: Settings, *, outcome: str) -> list[Fold]:
    """The folds of the whole table, so that they are the same whichever slides turn out to be usable."""
    options = settings.validation
    if design.splits:
        folds = read_splits(
            design.splits,
            cohort,
            outcome=outcome,
            seed=settings.seed,
            validation_share=options.validation_share,
        )
        check_folds(cohort, folds, outcome=outcome)
        return folds
    return make_folds(
        cohort,
        design.split,
        outcome=outcome,
        k=options.folds,
        seed=settings.seed,
        test_share=options.test_share,
        validation_share=options.validation_share,
        test_centres=design.test_centres,
        train_centres=design.train_centres,
    )


def frozen_fold(cohort: pd.DataFrame, design: Design) -> Fold:
    """Whom a frozen model is tested on: the named centres, a saved split's test patients, or everyone."""
    patients: Iterable[str] = cohort.patient_id
    if design.splits:
        patients = read_test_patients(design.splits, cohort)
    elif design.test_centres:
        patients = training_fold(cohort, outcome=None, test_centres=design.test_centres).test
    if not (test := tuple(sorted(set(patients)))):
        raise InputError(f"{design.splits} has no test patients. Give some the role test.")
    return Fold("external", (), (), test)


def check_task(task: str) -> None:
    if task not in TASKS:
        raise InputError(f"There is no task {task!r}. Choose {' or '.join(TASKS)}.")


def choose_variants(names: Iterable[str], only: Sequence[str]) -> list[str]:
    """Those of `names` that `--only` asks for, in their own order; all of them if it asks for none."""
    known = list(names)
    for name in only:
        if name not in known:
            nearest = difflib.get_close_matches(name, known, n=1, cutoff=0)[0]
            raise InputError(f"--only {name}: did you mean {nearest}? The choices are {', '.join(known)}.")
    return [name for name in known if not only or name in only]


def run_folds(
    function: Callable[[Fold, Path], Tables],
    folds: Sequence[Fold],
    work: Path,
    executor: Executor,
    label: str = "Training and testing folds",
) -> list[Tables]:
    """The tables of `function(fold, scratch folder)` for each fold, computing only those not in `work`.

    Every fold is read back from disk, so a resumed run cannot differ from an unbroken one.
    """
    folders = {
        fold: work / f"fold-{digest(fold.name, fold.train, fold.validation, fold.test)}" for fold in folds
    }
    pending = [(fold, folder) for fold, folder in folders.items() if not _marker(folder).exists()]
    executor.map(partial(_run_fold, function), pending, label=label)
    return [_read_fold(folders[fold]) for fold in folds]


def gather(results: Sequence[Tables], folds: Sequence[Fold], name: str) -> pd.DataFrame:
    """The table `name` of every fold that has it, with the fold's name in a first column `fold`."""
    parts = [
        pd.concat([pd.Series(fold.name, tables[name].index, object, "fold"), tables[name]], axis=1)
        for tables, fold in zip(results, folds, strict=True)
        if name in tables
    ]
    filled = [part for part in parts if len(part)] or parts[:1]
    return pd.concat(filled, ignore_index=True) if filled else pd.DataFrame(columns=["fold"])


def _marker(folder: Path) -> Path:
    return folder / f"finished-{FOLD_FORMAT}.json"


def _run_fold(function: Callable[[Fold, Path], Tables], item: tuple[Fold, Path]) -> None:
    fold, folder = item
    scratch = folder / "scratch"
    scratch.mkdir(parents=True, exist_ok=True)
    try:
        tables = function(fold, scratch)
    except InputError as error:
        raise InputError(f"Fold {fold.name}: {error}") from None
    for name, table in tables.items():
        with atomic(folder / f"{name}.parquet") as temporary:
            table.to_parquet(temporary, index=False)
    write_json(_marker(folder), list(tables))
    shutil.rmtree(scratch)


def _read_fold(folder: Path) -> Tables:
    return {
        name: pd.read_parquet(folder / f"{name}.parquet") for name in json.loads(_marker(folder).read_bytes())
    }
