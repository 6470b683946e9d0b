"""The `Learner` of the ridge model: a penalised logistic regression on each slide's mean features."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

from cohorts.cases import Cohort
from cohorts.files import atomic
from cohorts.splits import Fold, inner_folds
from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.methods.bags.bag import VARIANCE_FLOOR, Bag, labels_of
from cscc_tf.methods.bags.examples import example_shares
from cscc_tf.methods.bags.learner import Ensemble, Members, Outputs
from cscc_tf.networks.half import widened

PENALTIES = 10.0 ** np.arange(2, -3.6, -0.5)
# The search for the penalty ends once this many weaker ones in a row have done no better.
PATIENCE = 2
UNLEARNT_LOGIT = -30.0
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
    means, labels = np.array([bag.mean for bag in examples], float), labels_of(examples)
    shares, classes = example_shares(examples, options.balance), len(learners.outcome.levels)
    centre, variance = means.mean(axis=0), means.var(axis=0)
    standardise = options.standardise and variance.any()
    scale = (variance + VARIANCE_FLOOR * variance.mean()) ** -0.5 if standardise else np.ones_like(centre)
    features, penalties = (means - centre) * scale, [options.l2] if options.l2 else list(PENALTIES)
    fold_of = {
        patient: number
        for number, part in enumerate(inner_folds(learners, seed=seed), 1)
        for patient in part.test
    }
    folds = np.array([fold_of[bag.patient] for bag in examples])
    paths = {
        number: _path(
            features[folds != number],
            list(compress(examples, folds != number)),
            options.balance,
            classes,
            penalties,
        )
        for number in np.unique(folds)
    }
    losses: list[float] = []
    held_out = []
    while len(losses) < len(penalties) and (not losses or len(losses) - 1 - np.argmin(losses) < PATIENCE):
        logits = np.empty((len(examples), classes))
        for number, path in paths.items():
            weights, bias = next(path)
            logits[folds == number] = features[folds == number] @ weights + bias
        held_out.append(probabilities := softmax(logits, axis=1))
        losses.append(-shares @ np.log(probabilities[np.arange(len(labels)), labels] + 1e-12))
    best = int(np.argmin(losses))
    weights, bias = next(_path(features, examples, options.balance, classes, [penalties[best]]))
    history = pd.DataFrame({"l2": penalties[: len(losses)], "validation_loss": losses})
    table = pd.DataFrame(held_out[best], columns=learners.outcome.probability_columns)
    return Ensemble(
        [[weights * scale[:, None], bias - (centre * scale) @ weights]],
        history.assign(kept=history.index == best),
        table.assign(slide=[bag.slide for bag in examples], fold=folds),
    )


def _path(
    features: np.ndarray, examples: Sequence[Bag], balance: float, classes: int, penalties: Sequence[float]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The weights (feature, level) and biases at each penalty in turn, each fit starting from the last."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    labels, shares = labels_of(examples), example_shares(examples, balance)
    model, learnt = LogisticRegression(warm_start=True, max_iter=300, tol=1e-5), np.unique(labels)
    for penalty in penalties:
        weights, bias = np.zeros((features.shape[1], classes)), np.full(classes, UNLEARNT_LOGIT)
        bias[learnt] = 0
        if len(learnt) > 1:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model.set_params(C=1 / penalty).fit(features, labels, sample_weight=shares)
            fitted = learnt[-len(model.coef_) :]  # of two levels, the first keeps a logit of 0
            weights[:, fitted], bias[fitted] = model.coef_.T, model.intercept_
        yield weights, bias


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
