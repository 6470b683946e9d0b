"""The `Learner` of the networks: an ensemble whose members each choose their epoch on other patients."""

from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.files import atomic
from cohorts.splits import Fold, inner_folds
from cscc_tf.core.hashes import digest
from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.core.progress import progress
from cscc_tf.methods.bags.bag import Bag, labels_of
from cscc_tf.methods.bags.examples import example_shares
from cscc_tf.methods.bags.learner import Ensemble, Members, Outputs, held_out_table
from cscc_tf.methods.mil.batches import resident
from cscc_tf.methods.mil.member import Member, train_member
from cscc_tf.methods.mil.selection import Judge

EPOCHS = 60


def train(
    examples: Sequence[Bag],
    learners: Cohort,
    fold: Fold,
    options: GradeOptions,
    epochs: int | None,
    seed: int,
    work: Path,
) -> Ensemble:
    """Members that are finished are kept in `work` across a kill."""
    bags, epochs, outcome = resident(examples), epochs or EPOCHS, learners.outcome
    groups = validation_groups(learners, fold, options.members or 1, seed)
    warm_up = min(options.ranking_start, epochs - 1) if options.ranks else 0
    members, histories, held_out = [], [], []
    with progress("Training the networks", len(groups) * epochs) as advance:
        for number, group in enumerate(groups, 1):
            train, validation = ([b for b in bags if (b.patient in group) == side] for side in (False, True))
            by_loss = outcome.task == "risk" and validation
            shares = example_shares(validation, options.balance) if by_loss else None
            judge = Judge(labels_of(validation), shares, warm_up)
            key = digest(number, seed, epochs, options, _content(train), _content(validation))
            if (path := work / f"member-{key}.npz").exists():
                member = Member.load(path)
                advance(epochs)
            else:
                rng = np.random.default_rng([seed, number])
                member = train_member(
                    train, validation, judge, len(outcome.levels), options, epochs, rng, advance
                )
                member.save(path)
            members.append(member.weights)
            histories.append(_history(member, judge, number))
            probabilities = judge.held_out(
                member.probabilities, np.array([b.patient for b in validation], object)
            )
            held_out.append(held_out_table(validation, probabilities, number, outcome))
    filled = [part for part in held_out if len(part)] or held_out[:1]
    return Ensemble(members, pd.concat(histories, ignore_index=True), pd.concat(filled))


def outputs(members: Members, bags: Sequence[Bag], classes: int, options: GradeOptions) -> list[Outputs]:
    """The mean of the members' outputs."""
    from cscc_tf.methods.mil.runner import runner_for

    means: list[Outputs] = [{} for _ in bags]
    for weights in members if bags else ():
        runner = runner_for(len(bags[0].mean), classes, options)
        runner.network.set_weights(weights)
        for mean, found in zip(means, runner.outputs(bags, tiles=True), strict=True):
            mean |= {name: mean.get(name, 0) + value / len(members) for name, value in found.items()}
    return means


def save(members: Members, features: int, classes: int, options: GradeOptions, folder: Path) -> list[str]:
    from cscc_tf.methods.mil.runner import build_network

    network, names = build_network(features, classes, options), _member_files(len(members))
    for name, weights in zip(names, members, strict=True):
        network.set_weights(weights)
        with atomic(folder / name) as partial:
            network.save(partial)
    return names


def load(count: int, features: int, classes: int, options: GradeOptions, folder: Path) -> Members:
    """Only weights are read: the architecture comes from model.json, and never from the archive."""
    from cscc_tf.methods.mil.runner import build_network

    network, members = build_network(features, classes, options), []
    for name in _member_files(count):
        network.load_weights(folder / name)
        members.append(network.get_weights())
    return members


def _member_files(count: int) -> list[str]:
    return [f"grader-{number}.keras" for number in range(1, count + 1)]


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
    return [(bag.key, bag.label, bag.weight, bag.depth) for bag in bags]


def _history(member: Member, judge: Judge, number: int) -> pd.DataFrame:
    epoch = np.arange(len(member.losses))
    f1, loss = judge.scores(member.probabilities) if len(judge.labels) else (np.nan, np.nan)
    columns = {"member": number, "epoch": epoch + 1, "loss": member.losses, "validation_loss": loss}
    columns |= {"validation_f1": f1} if judge.shares is None else {}
    return pd.DataFrame(columns | {"kept": epoch == judge.best_epoch(member.probabilities)})
