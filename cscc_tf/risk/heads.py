"""The sigmoid unit on top of an encoder."""

from dataclasses import dataclass

import numpy as np

CHUNK = 256  # float16 rows that are widened at once


def sigmoid(logits: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-logits))


@dataclass(frozen=True, eq=False)
class Head:
    """A linear map from features to a logit."""

    weights: np.ndarray
    bias: float

    def logits(self, features: np.ndarray) -> np.ndarray:
        """One logit per row; NaN for a NaN row. Unlike BLAS, einsum rounds a row alike wherever it stands."""
        rows = (np.asarray(features[at : at + CHUNK], np.float32) for at in range(0, len(features), CHUNK))
        products = (np.einsum("ij,j->i", chunk, self.weights) for chunk in rows)
        return np.concatenate([np.empty(0), *products]) + self.bias
