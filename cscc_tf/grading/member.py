"""Training one network of a grader, and keeping its best epoch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from cohorts.errors import InputError
from cohorts.files import atomic
from cohorts.schema import GRADES
from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.grading import selection
from cscc_tf.grading.bags import Bag, grades_of
from cscc_tf.grading.batches import draw_epoch

# Keeps a feature that is nearly constant in training from being blown up on a new slide.
VARIANCE_FLOOR = 0.01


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
    options: GradeOptions,
    epochs: int,
    rng: np.random.Generator,
    advance: Callable[[int], None],
) -> Member:
    """One network, with the weights of the epoch that does best on `validation`."""
    from cscc_tf.grading.engine import engine_for

    engine = engine_for(len(train[0].mean), options)
    engine.restart(rng, *feature_scaling(train, bool(options.standardise)), median_depth(train) or 0.0)
    grades, truth = grades_of(train), grades_of(validation)
    losses, scores = [], np.empty((epochs, len(validation), len(GRADES)), np.float32)
    for epoch in range(epochs):
        batches = draw_epoch(grades, options.balance, options.batch_size, rng)
        ranking = epoch >= options.ranking_start
        steps = [
            engine.step(
                [train[i] for i in batch],
                rate=options.learning_rate,
                decay=options.weight_decay,
                ranking=ranking,
            )
            for batch in batches
        ]
        losses.append(np.average(steps, weights=list(map(len, batches))))
        scores[epoch] = np.reshape(
            [found["probabilities"] for found in engine.outputs(validation)], scores.shape[1:]
        )
        if not np.isfinite(losses[-1]) or not np.isfinite(scores[epoch]).all():
            raise InputError(f"Training diverged in epoch {epoch + 1}. Lower grade.learning_rate.")
        so_far = scores[: epoch + 1]
        if selection.best_epoch(so_far, truth) == epoch:
            weights = engine.network.get_weights()
        advance(1)
        if options.patience and selection.epochs_without_gain(so_far, truth) >= options.patience:
            break
    advance(epochs - len(losses))
    return Member(weights, np.array(losses), so_far)


def feature_scaling(bags: Sequence[Bag], standardise: bool) -> tuple[np.ndarray, np.ndarray]:
    """What to subtract from each feature, and what to multiply it by. Each slide counts equally."""
    mean = np.array([bag.mean for bag in bags], np.float64).mean(axis=0)
    variance = np.maximum(np.mean([bag.square for bag in bags], axis=0, dtype=np.float64) - mean**2, 0)
    if not standardise or not variance.any():
        return np.zeros_like(mean), np.ones_like(mean)
    return mean, (variance + VARIANCE_FLOOR * variance.mean()) ** -0.5


def median_depth(bags: Sequence[Bag]) -> float | None:
    depths = [bag.depth for bag in bags if np.isfinite(bag.depth)]
    return float(np.median(depths)) if depths else None
