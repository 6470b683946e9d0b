"""Penalised logistic regression on a few numbers for each example, such as its mean tile features."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.methods.bags.bag import VARIANCE_FLOOR, Bag, labels_of
from cscc_tf.methods.bags.examples import example_shares

PENALTIES = tuple(10.0 ** np.arange(2, -3.6, -0.5))
# The search for the penalty ends once this many weaker ones in a row have done no better.
PATIENCE = 2
UNLEARNT_LOGIT = -30.0


class Search(NamedTuple):
    weights: np.ndarray
    bias: np.ndarray
    held_out: np.ndarray
    """Each example's logits out of fold."""
    history: pd.DataFrame


@dataclass(frozen=True, eq=False)
class LinearFits:
    """`features` has a row for each example. They are penalised once less `centre` and times `scale`."""

    features: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    examples: Sequence[Bag]
    classes: int
    balance: float

    @classmethod
    def of_means(cls, examples: Sequence[Bag], classes: int, options: GradeOptions) -> Self:
        means = np.array([bag.mean for bag in examples], float)
        centre, variance = means.mean(axis=0), means.var(axis=0)
        standardise = options.standardise and variance.any()
        scale = (variance + VARIANCE_FLOOR * variance.mean()) ** -0.5 if standardise else np.ones_like(centre)
        return cls(means, centre, scale, examples, classes, options.balance)

    @classmethod
    def of_columns(cls, examples: Sequence[Bag], classes: int, balance: float) -> Self:
        """As `of_means`, for numbers in different units."""
        values = np.array([bag.mean for bag in examples], float)
        spread = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.inf)
        return cls(values, values.mean(axis=0), 1 / spread, examples, classes, balance)

    def path(self, penalties: Sequence[float]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The weights (feature, level) and biases at each penalty in turn. A fit starts from the last."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        labels, shares = labels_of(self.examples), example_shares(self.examples, self.balance)
        model, learnt = LogisticRegression(warm_start=True, max_iter=300, tol=1e-5), np.unique(labels)
        # The fit is bound by reading this matrix, so float32 halves its time.
        scaled = ((self.features - self.centre) * self.scale).astype(np.float32)
        for penalty in penalties:
            weights, bias = np.zeros((len(self.centre), self.classes)), np.full(self.classes, UNLEARNT_LOGIT)
            bias[learnt] = 0
            if len(learnt) > 1:
                with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                    model.set_params(C=1 / penalty).fit(scaled, labels, sample_weight=shares)
                fitted = learnt[-len(model.coef_) :]  # of two levels, the first keeps a logit of 0
                weights[:, fitted], bias[fitted] = (model.coef_ * self.scale).T, model.intercept_
            yield weights, bias - self.centre @ weights

    def held_out(self, folds: np.ndarray, penalties: Sequence[float]) -> Iterator[np.ndarray]:
        """At each penalty in turn, every example's logits from a fit to the other `folds`."""
        left_out = [folds == number for number in np.unique(folds)]
        paths = [
            replace(self, features=self.features[~own], examples=list(compress(self.examples, ~own))).path(
                penalties
            )
            for own in left_out
        ]
        for fits in zip(*paths, strict=True):
            logits = np.empty((len(folds), self.classes))
            for own, (weights, bias) in zip(left_out, fits, strict=True):
                logits[own] = self.features[own] @ weights + bias
            yield logits

    def search(self, folds: np.ndarray, penalties: Sequence[float] = PENALTIES) -> Search:
        """The penalty with the lowest loss out of fold is used on all examples."""
        labels, shares = labels_of(self.examples), example_shares(self.examples, self.balance)
        losses: list[float] = []
        for logits in self.held_out(folds, penalties):
            losses.append(-shares @ log_softmax(logits, axis=1)[np.arange(len(labels)), labels])
            if (best := int(np.argmin(losses))) == len(losses) - 1:
                held_out = logits
            elif len(losses) - 1 - best >= PATIENCE:
                break
        history = pd.DataFrame({"l2": penalties[: len(losses)], "validation_loss": losses})
        return Search(
            *next(self.path([penalties[best]])), held_out, history.assign(kept=history.index == best)
        )
