"""The sigmoid unit on top of an encoder."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cscc_tf.networks.half import widened

RISK_HEAD = "risk_head"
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


def head_table(head: Head, features: str) -> pd.DataFrame:
    """A head as one row: the name of the `features` that it reads, its `bias`, and its weights from `w0`."""
    weights = {f"w{number}": weight for number, weight in enumerate(head.weights.tolist())}
    return pd.DataFrame([{"features": features, "bias": float(head.bias)} | weights])


def head_of_row(row: Mapping[str, str]) -> Head:
    weights = [cell for name, cell in row.items() if name.startswith("w") and cell]
    return Head(np.array(weights, np.float32), float(row["bias"]))
