"""Training one network of an ensemble, and keeping its best epoch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from cohorts.errors import InputError
from cohorts.files import atomic
from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.methods.bags.bag import Bag, feature_scaling, median_depth
from cscc_tf.methods.bags.examples import example_shares
from cscc_tf.methods.mil.batches import draw_epoch
from cscc_tf.methods.mil.selection import Judge


@dataclass(frozen=True, eq=False)
class Member:
    """One trained network, with its losses and its validation probabilities at each epoch."""

    weights: list[np.ndarray]
    losses: np.ndarray
    probabilities: np.ndarray

    def save(self, path: Path) -> None:
        with atomic(path) as partial:
            np.savez(partial, *self.weights, losses=self.losses, probabilities=self.probabilities)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as stored:
            weights = [stored[f"arr_{index}"] for index in range(len(stored) - 2)]
            return cls(weights, stored["losses"], stored["probabilities"])


def train_member(
    train: Sequence[Bag],
    validation: Sequence[Bag],
    judge: Judge,
    classes: int,
    options: GradeOptions,
    epochs: int,
    rng: np.random.Generator,
    advance: Callable[[int], None],
) -> Member:
    """One network, with the weights of the epoch that does best on `validation`."""
    from cscc_tf.methods.mil.runner import runner_for

    assert options.learning_rate, "the recipe gives the rate"
    runner = runner_for(len(train[0].mean), classes, options)
    runner.restart(rng, *feature_scaling(train, bool(options.standardise)), median_depth(train) or 0.0)
    shares = example_shares(train, options.balance)
    losses, scores = [], np.empty((epochs, len(validation), classes), np.float32)
    for epoch in range(epochs):
        batches = draw_epoch(shares, options.batch_size, rng)
        ranking = epoch >= judge.warm_up
        steps = [
            runner.step(
                [train[i] for i in batch],
                rate=options.learning_rate,
                decay=options.weight_decay,
                ranking=ranking,
            )
            for batch in batches
        ]
        losses.append(np.average(steps, weights=list(map(len, batches))))
        scores[epoch] = np.reshape(
            [found["probabilities"] for found in runner.outputs(validation)], scores.shape[1:]
        )
        if not np.isfinite(losses[-1]) or not np.isfinite(scores[epoch]).all():
            raise InputError(f"Training diverged in epoch {epoch + 1}. Lower grade.learning_rate.")
        so_far = scores[: epoch + 1]
        if judge.best_epoch(so_far) == epoch:
            weights = runner.network.get_weights()
        advance(1)
        if options.patience and judge.epochs_without_gain(so_far) >= options.patience:
            break
    advance(epochs - len(losses))
    return Member(weights, np.array(losses), so_far)
