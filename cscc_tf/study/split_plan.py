"""Which patients each fold trains on and tests."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.splits import (
    SPLITS,
    Fold,
    check_folds,
    choose_fold,
    make_folds,
    read_splits,
    read_test_patients,
    training_fold,
)
from cscc_tf.core.options.validation import ValidationOptions


@dataclass(frozen=True)
class SplitPlan:
    """Which patients each fold tests: by `split`, or as saved in the file `splits`."""

    split: str = "centre"
    """`auto`, if none was asked for, is settled by `for_cohort`."""
    test_centres: tuple[str, ...] = ()
    splits: Path | None = None
    train_centres: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, split: str | None, test: Sequence[str], splits: Path | str | None, train: Sequence[str] = ()
    ) -> "SplitPlan":
        """From a command's arguments, refusing those that contradict each other."""
        test, train = _names(test), _names(train)
        if split not in (None, *SPLITS):
            raise InputError(f"--split {split}: choose one of {', '.join(SPLITS)}.")
        if splits is not None and (split or test or train):
            raise InputError("--splits already says who is tested. Leave out --split and the centres.")
        if (test or train) and split not in (None, "centre"):
            raise InputError(f"Centres can be named only with --split centre, not with --split {split}.")
        if splits is not None and not Path(splits).is_file():
            raise InputError(f"--splits {splits}: there is no such file. Name a saved splits.csv.")
        split = "file" if splits else split or ("centre" if test or train else "auto")
        return cls(split, test, Path(splits) if splits else None, train)

    def for_cohort(self, cohort: Cohort) -> "SplitPlan":
        """Unless asked otherwise, by centre; or by patient, if the table names no centre at all."""
        if self.split != "auto":
            return self
        return replace(self, split="centre" if cohort.rows.centre.notna().any() else "kfold")

    def describe(self, options: ValidationOptions) -> str:
        """A phrase that can follow "tested by"."""
        if self.splits:
            return f"the split of patients in {self.splits.name}"
        if self.split == "kfold":
            return f"{options.folds}-fold cross-validation by patient"
        if self.split == "holdout":
            return f"holding out {options.test_share:.0%} of the patients"
        trained = f" and training on {', '.join(self.train_centres)}" if self.train_centres else ""
        if len(self.test_centres) == 1:
            return f"holding out centre {self.test_centres[0]}{trained}"
        named = f" ({', '.join(self.test_centres)})" if self.test_centres else ""
        return f"holding out one centre at a time{named}{trained}"

    def folds(self, cohort: Cohort, options: ValidationOptions, seed: int) -> list[Fold]:
        """The folds of the whole table, so that they are the same whichever slides turn out to be usable."""
        shared: dict[str, Any] = {"seed": seed, "validation_share": options.validation_share}
        if self.splits:
            check_folds(cohort, folds := read_splits(self.splits, cohort, **shared))
            return folds
        shared |= {"test_centres": self.test_centres, "train_centres": self.train_centres}
        return make_folds(cohort, self.split, k=options.folds, test_share=options.test_share, **shared)

    def frozen_fold(self, cohort: Cohort) -> Fold:
        """Whom a frozen model is tested on: the named centres, a saved split's test patients, or everyone."""
        patients: Iterable[str] = cohort.rows.patient_id
        if self.splits:
            patients = read_test_patients(self.splits, cohort)
        elif self.test_centres:
            patients = training_fold(cohort, test_centres=self.test_centres).test
        if not (test := tuple(sorted(set(patients)))):
            raise InputError(f"{self.splits} has no test patients. Give some the role test.")
        return Fold("external", (), (), test)

    def final_fold(self, cohort: Cohort, name: str | None, validation_share: float, seed: int) -> Fold:
        """Whom a final model learns from: everyone, all but some centres, or a saved split's fold."""
        shared: dict[str, Any] = {"seed": seed, "validation_share": validation_share}
        if self.splits:
            return choose_fold(read_splits(self.splits, cohort, **shared), name)
        if name is not None:
            raise InputError("--fold picks one fold of a saved split. Name that file with --splits.")
        return training_fold(cohort, test_centres=self.test_centres, **shared)


def _names(centres: Sequence[str]) -> tuple[str, ...]:
    """A table's centres are text, even where they are numbered."""
    return tuple(dict.fromkeys(map(str, [centres] if isinstance(centres, str | int) else centres)))
