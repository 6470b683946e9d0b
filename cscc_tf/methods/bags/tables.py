"""A bag model's outputs as tables of slides and of tiles."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cohorts.outcome import Outcome
from cscc_tf.methods.bags.bag import Bag
from cscc_tf.methods.bags.conformal import grade_sets
from cscc_tf.networks.familiarity import Appearance, Familiarity

Outputs = dict[str, np.ndarray]


def slide_table(
    bags: Sequence[Bag], outputs: Sequence[Outputs], outcome: Outcome, plausible_from: float
) -> pd.DataFrame:
    """One row per bag: `slide`, `predicted`, each level's probability and the set of plausible levels."""
    levels = np.array(outcome.levels, object)
    probabilities = np.reshape([found["probabilities"] for found in outputs], (-1, len(levels)))
    sets = grade_sets(probabilities, plausible_from)
    table = pd.DataFrame({"slide": pd.Series([bag.slide for bag in bags], dtype=object)})
    table["predicted"] = levels[probabilities.argmax(axis=1)]
    table[outcome.probability_columns] = probabilities.astype(float)
    names = ["|".join(levels[row]) for row in sets]
    return table.assign(grade_set=names, set_size=sets.sum(axis=1), n_tiles=[bag.tiles for bag in bags])


def tile_table(bags: Sequence[Bag], outputs: Sequence[Outputs], outcome: Outcome) -> pd.DataFrame:
    """One row per tile with its `attention` and probabilities, where the model has them."""
    parts = []
    for bag, found in zip(bags, outputs, strict=True):
        if "attention" in found:
            x, y = (
                np.full((2, bag.tiles), np.nan)
                if bag.xy is None
                else (bag.xy * bag.zoom).round().astype(int).T
            )
            size = np.nan if bag.xy is None else round(bag.extent * bag.zoom)
            columns = {"slide": bag.slide, "x": x, "y": y, "size": size, "attention": found["attention"]}
            if "tile_probabilities" in found:
                columns |= dict(zip(outcome.probability_columns, found["tile_probabilities"].T, strict=True))
            parts.append(pd.DataFrame(columns))
    empty = pd.DataFrame(columns=["slide", "x", "y", "size", "attention"])
    return pd.concat(parts, ignore_index=True) if parts else empty


def learn_familiarity(bags: Sequence[Bag]) -> Familiarity | None:
    return Familiarity.fit(list(map(_appearance, bags)), [bag.patient for bag in bags])


def unfamiliar(familiarity: Familiarity | None, bags: Sequence[Bag]) -> list[str]:
    """Why each bag is unlike the training slides, or ""."""
    return [familiarity.reason(_appearance(bag)) if familiarity else "" for bag in bags]


def _appearance(bag: Bag) -> Appearance:
    return Appearance.of(np.asarray(bag.features), bag.stain, bag.mean)
