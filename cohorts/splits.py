"""The split manager. Every split is by patient, balanced on outcome and centre, and seeded."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Literal

import pandas as pd

from cohorts.cases import Cohort
from cohorts.dealing import Parts, balanced_sample, count_labelled, deal, deal_centres, patient_table
from cohorts.errors import InputError
from cohorts.outcome import GRADE, NO_LEVEL, Outcome
from cohorts.problems import Problem, quoted, refuse
from cohorts.split_files import ROLES, split_rows

SPLITS = ("centre", "kfold", "holdout")
FOLDS = 5
TEST_SHARE = 0.2
VALIDATION_SHARE = 0.2
# With fewer, a class cannot be both learned from and scored out of fold.
FEWEST_PER_CLASS = 2
# With fewer, a fit that leaves one out learns from a single centre, unlike the model that it stands for.
FEWEST_INNER_CENTRES = 3
# Of each outcome's patients, the share that a fit must keep when it leaves out whole centres.
LEAST_KEPT = 0.4
# Not every command that takes centres has --split.
OTHERWISE = "name no centres (in `validate` and `ablate`, use --split kfold)"


@dataclass(frozen=True)
class Fold:
    """Patient ids. Whatever learns may see `train` and `validation`, and never `test`."""

    name: str
    train: tuple[str, ...]
    validation: tuple[str, ...] = ()
    test: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for one, other in combinations(ROLES, 2):
            if both := set(getattr(self, one)) & set(getattr(self, other)):
                raise InputError(f"Fold {self.name!r} has {quoted(sorted(both))} in both {one} and {other}.")

    @property
    def learning(self) -> tuple[str, ...]:
        return tuple(sorted(self.train + self.validation))


def make_folds(
    cohort: Cohort | pd.DataFrame,
    method: str,
    *,
    outcome: str = "metastasis",
    k: int = FOLDS,
    seed: int = 0,
    test_share: float = TEST_SHARE,
    validation_share: float = VALIDATION_SHARE,
    test_centres: Sequence[str] = (),
    train_centres: Sequence[str] = (),
) -> list[Fold]:
    """Folds by `centre` (one per test centre; default: all), `kfold` or `holdout`.

    The rows of `read_cohort` need an `outcome`, metastasis or grade. Patients without one are dealt out too.
    A fold whose training patients cannot teach the outcome is refused.
    """
    if isinstance(cohort, pd.DataFrame):
        cohort = Cohort(cohort, GRADE if outcome == GRADE.name else Outcome(outcome))
    if method not in SPLITS:
        raise InputError(f"There is no split {method!r}. Choose from {', '.join(SPLITS)}.")
    if method != "centre" and (test_centres or train_centres):
        raise InputError(f"Centres can be named only with --split centre, not with --split {method}.")
    everyone = patient_table(cohort)
    if method == "centre":
        parts = _by_centre(everyone, test_centres, train_centres)
    elif method == "kfold":
        parts = deal(everyone, k, seed, "test")
    else:
        held = balanced_sample(everyone, test_share, seed, "test")
        parts = {"holdout": (everyone.index.difference(held), held)}
    folds = [
        _fold(name, everyone.loc[rest], held, validation_share, seed) for name, (rest, held) in parts.items()
    ]
    check_folds(cohort, folds)
    return folds


def training_fold(
    cohort: Cohort,
    *,
    seed: int = 0,
    validation_share: float = VALIDATION_SHARE,
    test_centres: Sequence[str] = (),
) -> Fold:
    """The one fold of a final model: everyone learns, apart from the centres named."""
    everyone = patient_table(cohort)
    names = _centres(everyone, test_centres) if test_centres else []
    held = everyone["centre"].isin(names)
    return _fold("+".join(names) or "all", everyone[~held], everyone.index[held], validation_share, seed)


def inner_folds(
    cohort: Cohort,
    *,
    k: int = FOLDS,
    seed: int = 0,
    by: Literal["patient", "centre", "auto"] = "patient",
    validation_share: float = 0.0,
    needed: Collection[str] = (),
) -> list[Fold]:
    """Folds for out-of-fold scores: pass only training patients. Each is in one fold's `test`.

    `patient` makes `k` folds, or fewer if fewer patients have an outcome. `centre` makes one for each centre.
    `auto` makes up to `k` of whole centres if there are enough, and otherwise goes by patient. Enough is
    three, and that each fit keeps 40% of each outcome's patients and of those `needed`, such as the outlined.
    """
    everyone = patient_table(cohort)
    k = min(k, max(2, count_labelled(everyone)))
    if by == "centre":
        parts = _by_centre(everyone, (), ())
    else:
        parts = (by == "auto" and _by_whole_centres(everyone, k, seed, needed)) or deal(
            everyone, k, seed, "inner"
        )
    return [
        _fold(name, everyone.loc[rest], held, validation_share, seed) for name, (rest, held) in parts.items()
    ]


def held_out_unit(cohort: Cohort, groups: Sequence[Collection[str]]) -> str:
    """What these groups of patients keep whole: "centre" if no centre is in two of them, else "patient"."""
    centres = patient_table(cohort)["centre"]
    named = [centre for group in groups for centre in set(centres[centres.index.isin(set(group))])]
    return "centre" if len(named) == len(set(named)) > 1 else "patient"


def _by_whole_centres(patients: pd.DataFrame, k: int, seed: int, needed: Collection[str]) -> Parts | None:
    labelled = patients[patients["label"] != NO_LEVEL]
    if len(set(labelled["centre"]) - {""}) < FEWEST_INNER_CENTRES:
        return None
    outcomes = sorted(labelled.groupby("label").groups.values(), key=len, reverse=True)
    # A third level that only a few patients have is lost from some fit however they are dealt.
    wanted = [*outcomes[:2], *(own for own in outcomes[2:] if len(own) >= FOLDS)]
    wanted += [own] if len(own := patients.index.intersection(list(needed))) else []
    parts = deal_centres(patients, k, seed)
    enough = all(
        own.isin(rest).sum() >= max(LEAST_KEPT * len(own), FEWEST_PER_CLASS)
        for rest, _ in parts.values()
        for own in wanted
    )
    return parts if enough and all(held.isin(labelled.index).any() for _, held in parts.values()) else None


def _centres(patients: pd.DataFrame, named: Sequence[str]) -> list[str]:
    """The centres that were named, as the table spells them; or all."""
    if len(unplaced := patients.index[patients["centre"] == ""]):
        raise InputError(
            f"A split by centre needs every patient's centre, but {len(unplaced)} have none: "
            f"{quoted(unplaced)}. Fill in the centre column, or {OTHERWISE}."
        )
    known = {centre.casefold(): centre for centre in sorted(patients["centre"].unique())}
    if strange := [name for name in named if name.strip().casefold() not in known]:
        raise InputError(
            f"There is no centre {quoted(strange)}. The centres are {quoted(known.values(), 30)}."
        )
    return sorted({known[name.strip().casefold()] for name in named} or known.values())


def _by_centre(patients: pd.DataFrame, test: Sequence[str], train: Sequence[str]) -> Parts:
    trainers, testers, centre = _centres(patients, train), _centres(patients, test), patients["centre"]
    if train and not test:
        testers = [name for name in testers if name not in trainers]
    if not testers or any(trainers == [name] for name in testers):
        raise InputError(
            f"A split by centre needs one centre to test on and another to train on, but has only "
            f"{quoted(trainers)}. Add a centre, or {OTHERWISE}."
        )
    return {
        name: (patients.index[centre.isin(trainers) & (centre != name)], patients.index[centre == name])
        for name in testers
    }


def _fold(name: str, learning: pd.DataFrame, test: Iterable[str], share: float, seed: int) -> Fold:
    validation = balanced_sample(learning, share, seed, "validation")
    parts = (learning.index.difference(validation), validation, test)
    return Fold(name, *(tuple(sorted(part)) for part in parts))


def check_folds(cohort: Cohort, folds: Sequence[Fold]) -> None:
    """Refuse, before any training, folds with nobody to test or too few patients to learn from."""
    # A patient counts for each outcome that one of their slides has.
    pairs = pd.DataFrame({"patient": cohort.rows.patient_id, "label": cohort.codes}).drop_duplicates()
    outcome, problems = cohort.outcome, []
    for fold in folds:
        counts = (
            pairs.label[pairs.patient.isin(fold.learning)]
            .value_counts()
            .drop(NO_LEVEL, errors="ignore")
            .sort_index()
        )
        if (counts >= FEWEST_PER_CLASS).sum() < 2:
            found = ", ".join(f"{n} with {outcome.name} {outcome.levels[int(c)]}" for c, n in counts.items())
            found = found or f"none with a known {outcome.name}"
            cause = f"The training patients of fold {fold.name!r} include {found}."
            remedy = (
                f"Learning needs two outcomes with at least {FEWEST_PER_CLASS} patients each. "
                f"Add patients, test on other centres with --test-centre, or {OTHERWISE}."
            )
            problems.append(Problem(cause, remedy))
        elif not fold.test or not fold.train:
            cause = f"Fold {fold.name!r} has nobody to {'train on' if fold.test else 'test'}."
            problems.append(Problem(cause, "Add patients, or change the split."))
    refuse(str(cohort), problems)


def splits_table(folds: Iterable[Fold]) -> pd.DataFrame:
    rows = [(fold.name, patient, role) for fold in folds for role in ROLES for patient in getattr(fold, role)]
    return pd.DataFrame(rows, columns=["fold", "patient_id", "role"])


def read_splits(
    path: Path | str,
    cohort: Cohort,
    *,
    seed: int = 0,
    validation_share: float = VALIDATION_SHARE,
) -> list[Fold]:
    """A saved or a user's split, for the whole cohort. A patient whom it does not list is not used.

    Without `role`, each `fold` is a test set. Without `fold`, there is one. A fold that has no
    validation patients gets them from its training patients. Several folds may test one patient.
    """
    rows = split_rows(Path(path), cohort.rows)
    everyone, folds = patient_table(cohort), []
    for name, group in rows.groupby("fold", sort=False):
        train, validation, test = (
            sorted(set(group.loc[group["role"] == role, "patient_id"])) for role in ROLES
        )
        if not train:
            raise InputError(f"{path}: fold {name!r} has no training patients. Give some the role train.")
        whole = Fold(name, tuple(train), tuple(validation), tuple(test))
        folds.append(whole if validation else _fold(name, everyone.loc[train], test, validation_share, seed))
    return folds


def read_test_patients(path: Path | str, cohort: Cohort) -> list[str]:
    """Whom any fold of a split tests. For a frozen model, so nobody needs to train."""
    rows = split_rows(Path(path), cohort.rows)
    return sorted(set(rows.loc[rows["role"] == "test", "patient_id"]))


def choose_fold(folds: Sequence[Fold], name: str | None) -> Fold:
    """The fold named, or the only one."""
    found = [fold for fold in folds if name in (None, fold.name)]
    if len(found) != 1:
        raise InputError(f"Name one fold of the split with --fold: {quoted((f.name for f in folds), 30)}.")
    return found[0]
