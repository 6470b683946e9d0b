"""Training batches in which a slide's centre tells a network nothing about its outcome."""

from typing import NamedTuple

import numpy as np

from cscc_tf.core.options.grade import BlendOptions
from cscc_tf.methods.blend.pool import Pool

SLIDES_PER_STEP = 32
# Few tiles a step keep a network from memorising slides; a small focus on a large slide needs more.
SHARE_DRAWN, FEWEST_DRAWN, MOST_DRAWN = 1 / 3, 12, 64
# A centre's look, and its mix of outcomes, are estimated as if it had this many more average slides.
LOOK_PRIOR, MIX_PRIOR = 3, 10


class Batch(NamedTuple):
    rows: np.ndarray
    """(slide, tile): rows of the pool."""
    shift: np.ndarray
    """(slide, feature): added to all tiles of the slide."""
    kept: np.ndarray
    """(slide, hidden unit): the dropout mask."""
    offset: np.ndarray
    """(slide, level): added to the logits, so that the network need not explain its centre's case mix."""
    label: np.ndarray


class Batches:
    """Draws from the examples at `learnt`, each by its share of the loss."""

    def __init__(
        self,
        pool: Pool,
        learnt: np.ndarray,
        labels: np.ndarray,
        shares: np.ndarray,
        centres: np.ndarray,
        classes: int,
        options: BlendOptions,
    ) -> None:
        self.options, self.starts, self.counts = options, pool.starts[learnt], pool.counts[learnt]
        self.labels, self.cumulative = labels[learnt], shares[learnt].cumsum() / shares[learnt].sum()
        self.tiles = options.tiles or int(
            np.clip(np.median(pool.counts) * SHARE_DRAWN, FEWEST_DRAWN, MOST_DRAWN)
        )
        centre = np.unique(centres[learnt], return_inverse=True)[1]
        self.slide_looks = pool.means[learnt] - _group_means(pool.means[learnt], self.labels)
        self.centre_looks = _group_means(self.slide_looks, centre, LOOK_PRIOR)
        self.offsets = case_mix_offsets(self.labels, shares[learnt], centre, classes)

    def draw(self, rng: np.random.Generator) -> Batch:
        options, size = self.options, SLIDES_PER_STEP
        slides = np.searchsorted(self.cumulative[:-1], rng.random(size))
        tiles = rng.integers(self.counts[slides, None], size=(size, self.tiles))
        lenders, amounts = rng.integers(len(self.labels), size=(2, size)), rng.standard_normal((2, size, 1))
        shift = options.centre_shift * amounts[0] * self.centre_looks[lenders[0]]
        shift += options.slide_shift * amounts[1] * self.slide_looks[lenders[1]]
        kept = (rng.random((size, options.width)) >= options.dropout) / (1 - options.dropout)
        return Batch(
            self.starts[slides, None] + tiles, shift, kept, self.offsets[slides], self.labels[slides]
        )


def case_mix_offsets(labels: np.ndarray, shares: np.ndarray, centres: np.ndarray, classes: int) -> np.ndarray:
    """For each example and level, the log of how much commoner the level is at its centre than overall."""
    amounts = np.zeros((centres.max() + 1, classes))
    np.add.at(amounts, (centres, labels), shares / shares.mean())
    overall = np.maximum(amounts.sum(axis=0) / amounts.sum(), 1e-12)
    own = (amounts + MIX_PRIOR * overall) / (amounts.sum(axis=1, keepdims=True) + MIX_PRIOR)
    return np.log(own / overall)[centres]


def _group_means(values: np.ndarray, groups: np.ndarray, prior: float = 0) -> np.ndarray:
    """For each row, the mean of its group, as if that had `prior` more rows of zeros."""
    sums = np.zeros((groups.max() + 1, values.shape[1]), np.float32)
    np.add.at(sums, groups, values)
    return sums[groups] / (np.bincount(groups)[groups, None] + prior).astype(np.float32)
