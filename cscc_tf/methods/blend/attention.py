"""The blend's network: one hidden layer, then a score and an attention logit for each tile and level."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax


class Weights(NamedTuple):
    """NumPy arrays or, in training, tensors with a leading axis of networks."""

    hidden: Any
    hidden_bias: Any
    attention: Any
    score: Any
    score_bias: Any

    @classmethod
    def random(cls, features: int, width: int, classes: int, rng: np.random.Generator) -> "Weights":
        def uniform(inputs: int, *shape: int) -> np.ndarray:
            return rng.uniform(-1, 1, shape).astype(np.float32) / inputs**0.5

        return cls(
            uniform(features, features, width),
            uniform(features, 1, width),
            uniform(width, width, classes),
            uniform(width, width, classes),
            np.zeros((1, classes), np.float32),
        )

    def tile_logits(self, tiles: Any, activate: Any) -> tuple[Any, Any]:
        """Attention logits and scores, as (tile, level)."""
        hidden = activate(tiles @ self.hidden + self.hidden_bias)
        return hidden @ self.attention, hidden @ self.score + self.score_bias

    def attend(self, tiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One slide's attention and scores. A level's logit is the sum of their products over the tiles."""
        attention, scores = self.tile_logits(tiles, lambda values: np.maximum(values, 0))
        return softmax(attention, axis=0), scores
