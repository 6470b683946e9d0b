"""Which tiles train each of the two models, and with what label."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cohorts.cases import Cohort
from cscc_tf.methods.cscc_net.data import LabelledSlide
from cscc_tf.methods.cscc_net.lots import lowest


@dataclass(frozen=True, eq=False)
class Examples:
    """Some tiles of one slide, with a label each."""

    slide: LabelledSlide
    indices: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    """Of each tile in the loss."""

    def resampled(self) -> tuple[np.ndarray, np.ndarray]:
        """The indices and labels, evenly thinned or repeated so that their number carries the weight."""
        count = max(1, round(self.weights.sum()))
        chosen = np.arange(count) * len(self.indices) // count
        return self.indices[chosen], self.labels[chosen]


def area_examples(slides: Sequence[LabelledSlide], cap: int | None, seed: int) -> list[Examples]:
    """Tiles inside against tiles outside the outlines: a draw that stands for `cap` a slide, or else all."""
    examples = []
    for slide in slides:
        known = np.flatnonzero(~np.isnan(slide.labels))
        indices, weights = slide.draw(seed, cap, known) if cap else (known, np.ones(len(known)))
        if len(indices):
            examples.append(Examples(slide, indices, slide.labels[indices], weights))
    return examples


def risk_examples(
    regions: Mapping[LabelledSlide, np.ndarray], cohort: Cohort, cap: int, seed: int
) -> list[Examples]:
    """At most `cap` tiles per tumour from its eligible slides' `regions` (masks), with its outcome.

    Only a timed outcome gives tumours different weights.
    """
    no, yes = cohort.outcome.loss_weights(cohort.outcomes).T
    targets = pd.DataFrame({"yes": yes, "both": no + yes}, cohort.outcomes.index).query("both > 0")
    labels, weights = targets.yes / targets.both, targets.both / targets.both.mean()
    tumours: dict[str, list[LabelledSlide]] = defaultdict(list)
    for slide in regions:
        if slide.eligible and slide.tumour_id in targets.index:
            tumours[slide.tumour_id].append(slide)
    examples = []
    for tumour, slides in tumours.items():
        tiles = np.concatenate([np.flatnonzero(regions[slide]) for slide in slides])
        owner = np.repeat(np.arange(len(slides)), [regions[slide].sum() for slide in slides])
        chosen = lowest(np.concatenate([slide.lots(seed)[regions[slide]] for slide in slides]), cap)
        for number, slide in enumerate(slides):
            if len(indices := tiles[chosen][owner[chosen] == number]):
                each = np.ones(len(indices))
                examples.append(Examples(slide, indices, labels[tumour] * each, weights[tumour] * each))
    return examples


def has_both_labels(examples: Sequence[Examples]) -> bool:
    return bool(examples) and 0 < positive_share(examples) < 1


def positive_share(examples: Sequence[Examples]) -> float:
    """The weighted mean label of the tiles."""
    positive = sum((item.weights * item.labels).sum() for item in examples)
    return float(positive / sum(item.weights.sum() for item in examples))
