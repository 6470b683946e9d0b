"""Which tiles train each of the two models, and with what label."""

import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cscc_tf.methods.cscc_net.data import LabelledSlide


@dataclass(frozen=True, eq=False)
class Examples:
    """Some tiles of one slide, with a label each."""

    slide: LabelledSlide
    indices: np.ndarray
    labels: np.ndarray


def draw(count: int, cap: int | None, seed: int, slide: LabelledSlide) -> np.ndarray:
    """At most `cap` of `count` positions. Seeded by the slide's content, so no other slide can move it."""
    if cap is None or count <= cap:
        return np.arange(count)
    rng = np.random.default_rng([seed, zlib.crc32(slide.survey.fingerprint.encode())])
    return np.sort(rng.choice(count, cap, replace=False))


def area_examples(slides: Sequence[LabelledSlide], cap: int | None, seed: int) -> list[Examples]:
    """Tiles inside against tiles outside the outlines."""
    examples = []
    for slide in slides:
        known = np.flatnonzero(~np.isnan(slide.labels))
        if len(indices := known[draw(len(known), cap, seed, slide)]):
            examples.append(Examples(slide, indices, slide.labels[indices]))
    return examples


def risk_examples(
    regions: Mapping[LabelledSlide, np.ndarray], outcomes: pd.Series, cap: int, seed: int
) -> list[Examples]:
    """At most `cap` tiles per tumour from its eligible slides' `regions` (masks), with its outcome."""
    tumours: dict[str, list[LabelledSlide]] = defaultdict(list)
    for slide in regions:
        if slide.eligible and slide.tumour_id in outcomes.index:
            tumours[slide.tumour_id].append(slide)
    examples = []
    for tumour, slides in tumours.items():
        tiles = np.concatenate([np.flatnonzero(regions[slide]) for slide in slides])
        owner = np.repeat(np.arange(len(slides)), [regions[slide].sum() for slide in slides])
        chosen = draw(len(tiles), cap, seed, slides[0])
        for number, slide in enumerate(slides):
            if len(indices := tiles[chosen][owner[chosen] == number]):
                examples.append(Examples(slide, indices, np.full(len(indices), float(outcomes[tumour]))))
    return examples


def has_both_labels(examples: Sequence[Examples]) -> bool:
    return any(item.labels.max() == 1 for item in examples) and any(
        item.labels.min() == 0 for item in examples
    )
