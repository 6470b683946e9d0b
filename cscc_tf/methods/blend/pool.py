"""The tiles that the networks learn from: a sample of each slide, standardised and made narrow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from cscc_tf.methods.bags.bag import Bag, feature_scaling
from cscc_tf.networks.half import widened

MOST_FEATURES = 256
TILES_FOR_COMPONENTS = 4096
# A slide gives the pool its share of `POOL_TILES`, within these limits.
POOL_TILES, FEWEST_TILES, MOST_TILES = 1_000_000, 128, 512
CHUNK = 512


class Projection(NamedTuple):
    """Standardises features and, if there are over `MOST_FEATURES`, keeps their principal components."""

    centre: np.ndarray
    matrix: np.ndarray

    @classmethod
    def fit(cls, bags: Sequence[Bag], rng: np.random.Generator) -> "Projection":
        from sklearn.utils.extmath import randomized_svd

        centre, scale = (values.astype(np.float32) for values in feature_scaling(bags, True))
        if len(centre) <= MOST_FEATURES:
            return cls(centre, np.diag(scale))
        each = -(-TILES_FOR_COMPONENTS // len(bags))
        tiles = (widened(np.concatenate([_sample(bag, each, rng) for bag in bags])) - centre) * scale
        _, sizes, components = randomized_svd(tiles, MOST_FEATURES, n_iter=2, random_state=0)
        matrix = np.zeros((len(centre), MOST_FEATURES), np.float32)
        # The components keep their relative sizes, with a mean variance of 1.
        spread = max(np.sqrt(np.sum(sizes**2) / len(tiles) / MOST_FEATURES), 1e-6)
        matrix[:, : len(components)] = components.T * scale[:, None] / spread
        return cls(centre, matrix)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        parts = (features[start : start + CHUNK] for start in range(0, len(features), CHUNK))
        return np.concatenate([(widened(part) - self.centre) @ self.matrix for part in parts])


@dataclass(frozen=True, eq=False)
class Pool:
    """Example i has the `counts[i]` rows of `tiles` from `starts[i]`. Those of one slide share their rows."""

    projection: Projection
    tiles: np.ndarray
    starts: np.ndarray
    counts: np.ndarray
    means: np.ndarray

    @classmethod
    def of(cls, examples: Sequence[Bag], rng: np.random.Generator) -> Self:
        bags = list({bag.slide: bag for bag in examples}.values())
        projection = Projection.fit(bags, rng)
        each = int(np.clip(POOL_TILES // len(bags), FEWEST_TILES, MOST_TILES))
        counts = np.array([min(bag.tiles, each) for bag in bags])
        starts = counts.cumsum() - counts
        tiles = np.empty((counts.sum(), projection.matrix.shape[1]), np.float32)
        for bag, start, count in zip(bags, starts, counts, strict=True):
            tiles[start : start + count] = projection(_sample(bag, each, rng))
        place = {bag.slide: number for number, bag in enumerate(bags)}
        own = [place[bag.slide] for bag in examples]
        means = projection(np.array([bag.mean for bag in examples]))
        return cls(projection, tiles, starts[own], counts[own], means)

    def tiles_of(self, example: int) -> np.ndarray:
        return self.tiles[self.starts[example] :][: self.counts[example]]


def _sample(bag: Bag, most: int, rng: np.random.Generator) -> np.ndarray:
    features = np.asarray(bag.features)
    return features if bag.tiles <= most else features[np.sort(rng.choice(bag.tiles, most, replace=False))]
