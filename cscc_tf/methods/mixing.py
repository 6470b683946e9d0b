"""How much each candidate model counts, from its logits on patients that it had not learnt from."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from cscc_tf.methods.confusion import confusion_counts, macro_f1

# By luck alone, fitted shares gain about this much log likelihood over the usual ones.
LUCK = 4.0
# Keeps a useless candidate's share just above 0.
LEAST_EVIDENCE = 0.05
# The spread of the mixed logits stays positive, and finite when the levels are separated.
LIKELY_SPREAD = 5.0
LARGEST_LOGIT = 12.0
# Powers of each level's frequency that its probability may be multiplied by.
LEANINGS = (0, 0.25, 0.5, 0.75)


class Mix(NamedTuple):
    factors: np.ndarray
    """What each candidate's logits are multiplied by."""
    bias: np.ndarray
    shares: np.ndarray
    """Each candidate's part of the mix, with their logits on one scale. They sum to 1."""

    def logits(self, candidates: np.ndarray) -> np.ndarray:
        return np.tensordot(self.factors, _centred(candidates), 1) + self.bias


def fit_mix(
    candidates: np.ndarray, usual: np.ndarray, labels: np.ndarray, weights: np.ndarray, patients: int
) -> Mix:
    """Stacking (Wolpert 1992) of (candidate, example, level) logits, with positive factors.

    Fitted shares replace the `usual` ones only as far as they do better than luck would. With a weak signal,
    the candidate that looks best is seldom the best.
    """
    logits, weights = _centred(candidates), weights / weights.sum()
    means = np.einsum("n,jnc->jc", weights, logits)
    spreads = np.sqrt(np.einsum("n,jnc->j", weights, (logits - means[:, None]) ** 2) / logits.shape[2]) + 1e-6
    logits = (logits - means[:, None]) / spreads[:, None, None]
    # They sum to the number of independent, equally weighted cases that would be as informative (Kish).
    weights = weights * patients / len(weights) / np.sum(weights**2)

    def fit_with(shares: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        return _fit_sizes(np.tensordot(shares, logits, 1)[None], labels, weights)

    sizes, _, loss = _fit_sizes(logits, labels, weights)
    trust = expit(fit_with(usual)[2] - loss - LUCK)
    shares = trust * sizes / sizes.sum() + (1 - trust) * usual
    size, bias, _ = fit_with(shares)
    factors = size * shares / spreads
    return Mix(factors, bias - factors @ means, shares)


def _fit_sizes(
    logits: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Each candidate's positive factor, the levels' biases, and the cross-entropy that they reach."""
    count, _, classes = logits.shape
    truth = weights[:, None] * np.eye(classes)[labels]

    def log_probabilities(point: np.ndarray) -> np.ndarray:
        return log_softmax(np.tensordot(np.exp(point[:count]), logits, 1) + point[count:], axis=1)

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        sizes, bias, logs = np.exp(point[:count]), point[count:], log_probabilities(point)
        errors, spread = weights[:, None] * np.exp(logs) - truth, sizes.sum() / LIKELY_SPREAD
        prior = (spread**2 + bias @ bias) / 2 - LEAST_EVIDENCE * point[:count].sum() - np.log(spread)
        of_sizes = np.tensordot(logits, errors, 2) + (spread - 1 / spread) / LIKELY_SPREAD
        return prior - np.sum(truth * logs), np.r_[
            of_sizes * sizes - LEAST_EVIDENCE, errors.sum(axis=0) + bias
        ]

    start, bounds = np.r_[np.full(count, -np.log(count)), np.zeros(classes)], [(-12, 12)] * (count + classes)
    point = minimize(objective, start, jac=True, bounds=bounds).x
    return np.exp(point[:count]), point[count:], -np.sum(truth * log_probabilities(point))


def leaning_for_f1(mix: Mix, candidates: np.ndarray, labels: np.ndarray) -> Mix:
    """The mix, leaning towards the common levels as far as gives the best macro F1.

    With all levels weighted alike, a good model gives a rare level too often; a weak one, if it leans at all,
    gives only the commonest.
    """
    logits, classes = mix.logits(candidates), len(mix.bias)
    leanings = np.outer(LEANINGS, np.log(np.bincount(labels, minlength=classes) + 0.5))
    scores = macro_f1(confusion_counts(labels, (logits + leanings[:, None]).argmax(axis=-1), classes))
    best = leanings[scores.argmax()]
    return mix._replace(bias=mix.bias + best - best.mean())


def _centred(logits: np.ndarray) -> np.ndarray:
    """Less their mean over the levels. A level that a fit never saw has a logit far below the others'."""
    near = np.maximum(logits, logits.max(axis=-1, keepdims=True) - 2 * LARGEST_LOGIT)
    return near - near.mean(axis=-1, keepdims=True)
