"""How much each candidate model counts, from its logits on patients that it had not learnt from."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from cscc_tf.methods.confusion import confusion_counts, macro_f1

# Each candidate starts with this much evidence, in units of log likelihood. A weak signal then leaves an
# even mix, which is steadier than the candidate that was best by luck.
EVEN_PRIOR = 1.0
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


def fit_mix(candidates: np.ndarray, labels: np.ndarray, shares: np.ndarray, patients: int) -> Mix:
    """Stacking (Wolpert 1992) of (candidate, example, level) logits, with positive factors."""
    count, examples, classes = candidates.shape
    logits, shares = _centred(candidates), shares / shares.sum()
    means = np.einsum("n,jnc->jc", shares, logits)
    spreads = np.sqrt(np.einsum("n,jnc->j", shares, (logits - means[:, None]) ** 2) / classes) + 1e-6
    logits = (logits - means[:, None]) / spreads[:, None, None]
    # The number of independent, equally weighted cases that would be as informative (Kish).
    evidence, truth = patients / examples / np.sum(shares**2), np.eye(classes)[labels]

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        sizes, bias = np.exp(point[:count]), point[count:]
        logs, total = log_softmax(np.tensordot(sizes, logits, 1) + bias, axis=1), sizes.sum()
        errors = evidence * shares[:, None] * (np.exp(logs) - truth)
        prior = -EVEN_PRIOR * np.log(sizes / total).sum() - np.log(total) + (total / LIKELY_SPREAD) ** 2 / 2
        of_sizes = (
            np.tensordot(logits, errors, 2) + (EVEN_PRIOR * count - 1) / total + total / LIKELY_SPREAD**2
        )
        value = -evidence * shares @ logs[np.arange(examples), labels] + prior + bias @ bias / 2
        return value, np.r_[of_sizes * sizes - EVEN_PRIOR, errors.sum(axis=0) + bias]

    start, bounds = np.r_[np.full(count, -np.log(count)), np.zeros(classes)], [(-12, 12)] * (count + classes)
    point = minimize(objective, start, jac=True, bounds=bounds).x
    sizes = np.exp(point[:count])
    return Mix(sizes / spreads, point[count:] - (sizes / spreads) @ means, sizes / sizes.sum())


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
