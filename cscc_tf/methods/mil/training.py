"""Training an ensemble of networks, each of which chooses its epoch on other patients."""

from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.outcome import Outcome
from cohorts.splits import Fold, inner_folds
from cscc_tf.core.hashes import digest
from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.core.progress import progress
from cscc_tf.methods.bags.bag import Bag, labels_of
from cscc_tf.methods.mil import selection
from cscc_tf.methods.mil.batches import resident
from cscc_tf.methods.mil.member import Member, train_member

EPOCHS = 60


def train_networks(
    bags: Sequence[Bag],
    learners: Cohort,
    fold: Fold,
    options: GradeOptions,
    epochs: int | None,
    seed: int,
    work: Path,
) -> tuple[list[list[np.ndarray]], pd.DataFrame, pd.DataFrame]:
    """Each member's weights, the history of their epochs, and the probabilities of their validation slides.

    Members that are finished are kept in `work` across a kill.
    """
    bags, epochs, outcome = list(map(resident, bags)), epochs or EPOCHS, learners.outcome
    groups = validation_groups(learners, fold, options.members or 1, seed)
    members, histories, held_out = [], [], []
    with progress("Training the networks", len(groups) * epochs) as advance:
        for number, group in enumerate(groups, 1):
            train, validation = ([b for b in bags if (b.patient in group) == side] for side in (False, True))
            key = digest(number, seed, epochs, options, _content(train), _content(validation))
            if (path := work / f"member-{key}.npz").exists():
                member = Member.load(path)
                advance(epochs)
            else:
                rng = np.random.default_rng([seed, number])
                member = train_member(train, validation, len(outcome.levels), options, epochs, rng, advance)
                member.save(path)
            members.append(member.weights)
            histories.append(_history(member, validation, number))
            held_out.append(_held_out(member, validation, number, outcome))
    filled = [part for part in held_out if len(part)] or held_out[:1]
    return members, pd.concat(histories, ignore_index=True), pd.concat(filled)


def validation_groups(learners: Cohort, fold: Fold, members: int, seed: int) -> list[frozenset[str]]:
    """The fold's validation patients, then as many others in turn, so that everyone trains some member."""
    if not len(train := learners.of(fold.train)):
        raise InputError("No training patient has a usable slide with an outcome. Change the split.")
    groups = [frozenset(fold.validation)]
    if members > 1 and fold.validation and train.rows.patient_id.nunique() > 1:
        parts = max(2, round(len(fold.train) / len(fold.validation)))
        groups += [frozenset(part.test) for part in inner_folds(train, k=parts, seed=seed)]
    return list(islice(cycle(groups), members))


def _content(bags: Sequence[Bag]) -> list:
    return [(bag.key, bag.label, bag.depth) for bag in bags]


def _history(member: Member, validation: Sequence[Bag], number: int) -> pd.DataFrame:
    truth, epoch = labels_of(validation), np.arange(len(member.losses))
    f1, loss = selection.epoch_scores(member.probabilities, truth) if validation else (np.nan, np.nan)
    columns = {"member": number, "epoch": epoch + 1, "loss": member.losses, "validation_loss": loss}
    return pd.DataFrame(
        columns | {"validation_f1": f1, "kept": epoch == selection.best_epoch(member.probabilities, truth)}
    )


def _held_out(member: Member, validation: Sequence[Bag], number: int, outcome: Outcome) -> pd.DataFrame:
    """The validation slides' probabilities, from an epoch that their own patient did not help to choose."""
    truth, patients = labels_of(validation), np.array([bag.patient for bag in validation], object)
    probabilities = selection.held_out_probabilities(member.probabilities, truth, patients)
    table = pd.DataFrame(probabilities, columns=outcome.probability_columns)
    return table.assign(
        slide=[bag.slide for bag in validation], patient_id=patients, fold=number, label=truth
    )
