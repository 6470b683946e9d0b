"""The sigmoid unit on top of an encoder."""

from dataclasses import dataclass

import numpy as np

from cscc_tf.networks.half import widened

CHUNK = 64  # rows that stay in the CPU's cache while they are widened


@dataclass(frozen=True, eq=False)
class Head:
    """A linear map from features to a logit."""

    weights: np.ndarray
    bias: float

    def logits(self, features: np.ndarray) -> np.ndarray:
        """One logit per row; NaN for a NaN row. Unlike BLAS, einsum rounds a row alike wherever it stands."""
        rows = (widened(features[at : at + CHUNK]) for at in range(0, len(features), CHUNK))
        products = (np.einsum("ij,j->i", chunk, self.weights) for chunk in rows)
        return np.concatenate([np.empty(0), *products]) + self.bias
