"""The `Learner` of the ridge model: a penalised logistic regression on each slide's mean features."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.special import softmax

from cohorts.cases import Cohort
from cohorts.files import atomic
from cohorts.splits import Fold
from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.methods.bags.bag import Bag
from cscc_tf.methods.bags.examples import inner_fold_numbers
from cscc_tf.methods.bags.learner import Ensemble, Members, Outputs, held_out_table
from cscc_tf.methods.ridge.fitting import PENALTIES, LinearFits
from cscc_tf.networks.half import widened

FILE = "ridge.npz"


def train(
    examples: Sequence[Bag],
    learners: Cohort,
    fold: Fold,
    options: GradeOptions,
    epochs: int | None,
    seed: int,
    work: Path,
) -> Ensemble:
    """The penalty with the lowest loss out of fold, among the training patients, is used on all of them."""
    fits = LinearFits.of_means(examples, len(learners.outcome.levels), options)
    folds, penalties = (
        inner_fold_numbers(examples, learners, seed),
        (options.l2,) if options.l2 else PENALTIES,
    )
    weights, bias, logits, history = fits.search(folds, penalties)
    return Ensemble(
        [[weights, bias]], history, held_out_table(examples, softmax(logits, axis=1), folds, learners.outcome)
    )


def outputs(members: Members, bags: Sequence[Bag], classes: int, options: GradeOptions) -> list[Outputs]:
    """The model is linear, so a slide's logits are the mean of its tiles'."""
    ((weights, bias),) = members
    narrow = weights.astype(np.float32)
    return [
        {
            "probabilities": softmax(bag.mean @ weights + bias),
            "tile_probabilities": softmax(
                widened(np.asarray(bag.features)) @ narrow + bias.astype(np.float32), axis=1
            ),
        }
        for bag in bags
    ]


def save(members: Members, features: int, classes: int, options: GradeOptions, folder: Path) -> list[str]:
    with atomic(folder / FILE) as partial:
        np.savez(partial, weights=members[0][0], bias=members[0][1])
    return [FILE]


def load(count: int, features: int, classes: int, options: GradeOptions, folder: Path) -> Members:
    with np.load(folder / FILE) as stored:
        return [[stored["weights"], stored["bias"]]]
