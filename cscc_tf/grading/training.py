"""Training a grader on a fold's training and validation patients, and on nobody else."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd

from cohorts.errors import InputError
from cohorts.schema import GRADES
from cohorts.splits import Fold, inner_folds
from cscc_tf.core.hashes import digest
from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.core.progress import progress
from cscc_tf.core.settings import Settings
from cscc_tf.grading import selection
from cscc_tf.grading.bags import PROBABILITIES, Bag, grades_of
from cscc_tf.grading.batches import resident
from cscc_tf.grading.conformal import plausible_from
from cscc_tf.grading.data import GradeData, graded_rows, tumour_depths
from cscc_tf.grading.grader import Grader
from cscc_tf.grading.member import Member, median_depth, train_member
from cscc_tf.grading.metrics import codes

EPOCHS, MEMBERS, PATIENCE = 60, 5, 10


@dataclass(frozen=True, eq=False)
class Fitted:
    grader: Grader
    history: pd.DataFrame
    """member, epoch, loss, validation_loss, validation_f1, kept."""
    held_out: pd.DataFrame
    """Each validation slide's probabilities, from a member that neither trained on it nor let it choose."""


def resolved(settings: Settings) -> GradeOptions:
    """The grading options, with the recipe's value for each that was left empty."""
    fast = {"standardise": True, "members": MEMBERS, "patience": PATIENCE}
    paper = {"standardise": False, "members": 1, "patience": None}
    recipe = paper if settings.recipe == "paper" else fast
    empty = {name: value for name, value in recipe.items() if getattr(settings.grade, name) is None}
    return settings.grade.model_copy(update=empty)


def check_trainable(cohort: pd.DataFrame, options: GradeOptions) -> None:
    """Refuse training rows that cannot teach what is asked."""
    graded = graded_rows(cohort)
    if graded.grade.nunique() < 2:
        found = f"are all {graded.grade.iloc[0]}" if len(graded) else "have no grade"
        raise InputError(
            f"The usable training slides {found}. Fill in the grade column, with at least two grades."
        )
    if options.depth and options.model != "racr":
        raise InputError(
            f"grade.depth is RACR-MIL's second task, and {options.model} has none. Leave it out."
        )
    if options.depth and tumour_depths(graded).isna().all():
        raise InputError(
            "grade.depth needs thickness_mm, and no training tumour has one. Fill it in, or leave out "
            "grade.depth."
        )


def fit(data: GradeData, fold: Fold, settings: Settings, work: Path | None = None) -> Fitted:
    """Train, choose epochs and calibrate. Members that are finished are kept in `work` across a kill."""
    options, epochs = resolved(settings), settings.epochs or EPOCHS
    check_trainable(data.cohort[data.cohort.patient_id.isin(fold.learning)], options)
    bags = [resident(bag) for bag in data.of(fold.learning, options)]
    groups = validation_groups(data.cohort, fold, options.members or 1, settings.seed)
    members, histories, held_out = [], [], []
    with progress("Training the grader", len(groups) * epochs) as advance:
        for number, group in enumerate(groups, 1):
            train, validation = ([b for b in bags if (b.patient in group) == side] for side in (False, True))
            key = digest(number, settings.seed, epochs, options, _content(train), _content(validation))
            path = None if work is None else work / f"member-{key}.npz"
            if path and path.exists():
                member = Member.load(path)
                advance(epochs)
            else:
                rng = np.random.default_rng([settings.seed, number])
                member = train_member(train, validation, options, epochs, rng, advance)
                if path:
                    member.save(path)
            members.append(member.weights)
            histories.append(_history(member, validation, number))
            held_out.append(_held_out(member, validation, number))
    return _calibrated(bags, options, members, pd.concat(histories, ignore_index=True), held_out)


def validation_groups(cohort: pd.DataFrame, fold: Fold, members: int, seed: int) -> list[frozenset[str]]:
    """The fold's validation patients, then as many others in turn, so that everyone trains some member."""
    rows = cohort[cohort.patient_id.isin(fold.train) & cohort.grade.notna()]
    if rows.empty:
        raise InputError("No training patient has a usable slide with a grade. Change the split.")
    groups = [frozenset(fold.validation)]
    if members > 1 and fold.validation and rows.patient_id.nunique() > 1:
        parts = max(2, round(len(fold.train) / len(fold.validation)))
        groups += [frozenset(part.test) for part in inner_folds(rows, outcome="grade", k=parts, seed=seed)]
    return list(islice(cycle(groups), members))


def _calibrated(
    bags: Sequence[Bag],
    options: GradeOptions,
    members: list,
    history: pd.DataFrame,
    parts: list[pd.DataFrame],
) -> Fitted:
    filled = [part for part in parts if len(part)] or parts[:1]
    held_out = pd.concat(filled).drop_duplicates("slide", ignore_index=True)
    true = held_out[PROBABILITIES].to_numpy()[np.arange(len(held_out)), codes(held_out.grade)]
    grader = Grader(
        options=options,
        members=members,
        plausible_from=plausible_from(true, held_out.patient_id.tolist(), options.coverage),
        calibration_patients=held_out.patient_id.nunique(),
        learnt_grades=tuple(GRADES[grade] for grade in np.unique(grades_of(bags))),
        median_depth=median_depth(bags),
    )
    return Fitted(grader, history, held_out)


def _content(bags: Sequence[Bag]) -> list:
    return [(bag.key, bag.grade, bag.depth) for bag in bags]


def _history(member: Member, validation: Sequence[Bag], number: int) -> pd.DataFrame:
    truth, epoch = grades_of(validation), np.arange(len(member.losses))
    f1, loss = selection.epoch_scores(member.probabilities, truth) if validation else (np.nan, np.nan)
    columns = {"member": number, "epoch": epoch + 1, "loss": member.losses, "validation_loss": loss}
    return pd.DataFrame(
        columns | {"validation_f1": f1, "kept": epoch == selection.best_epoch(member.probabilities, truth)}
    )


def _held_out(member: Member, validation: Sequence[Bag], number: int) -> pd.DataFrame:
    truth, patients = grades_of(validation), np.array([bag.patient for bag in validation], object)
    probabilities = selection.held_out_probabilities(member.probabilities, truth, patients)
    names = np.array(GRADES, object)
    table = pd.DataFrame(
        {"slide": [bag.slide for bag in validation], "patient_id": patients, "member": number}
    )
    table = table.assign(grade=names[truth], predicted=names[probabilities.argmax(axis=1)])
    return table.join(pd.DataFrame(probabilities, columns=PROBABILITIES))
