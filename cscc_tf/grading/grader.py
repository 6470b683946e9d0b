"""Trained networks and their calibration, applied to bags."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cohorts.schema import GRADES
from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.grading.bags import PROBABILITIES, Bag
from cscc_tf.grading.conformal import grade_sets, set_names
from cscc_tf.networks.familiarity import Familiarity
from cscc_tf.slides.tiles import STAIN_FIELDS

Outputs = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Grader:
    """The mean of its members, each a list of weights for the network that `options` describes."""

    options: GradeOptions
    members: list[list[np.ndarray]]
    plausible_from: float
    calibration_patients: int
    learnt_grades: tuple[str, ...]
    median_depth: float | None

    def predict(self, bags: Sequence[Bag]) -> pd.DataFrame:
        """One row per bag: `slide`, `predicted`, the four probabilities, the grade set and any depth."""
        return self._slides(bags, self._outputs(bags, tiles=False))

    def explain(self, bags: Sequence[Bag]) -> tuple[pd.DataFrame, pd.DataFrame]:
        """`predict`, and a row per tile with its `attention` and probabilities, where the model has them."""
        outputs = self._outputs(bags, tiles=True)
        return self._slides(bags, outputs), _tiles(bags, outputs)

    def _outputs(self, bags: Sequence[Bag], tiles: bool) -> list[Outputs]:
        from cscc_tf.grading.engine import engine_for

        means: list[Outputs] = [{} for _ in bags]
        for weights in self.members if bags else ():
            engine = engine_for(len(bags[0].mean), self.options)
            engine.network.set_weights(weights)
            for mean, found in zip(means, engine.outputs(bags, tiles=tiles), strict=True):
                mean |= {name: mean.get(name, 0) + value / len(self.members) for name, value in found.items()}
        return means

    def _slides(self, bags: Sequence[Bag], outputs: Sequence[Outputs]) -> pd.DataFrame:
        probabilities = np.reshape([found["probabilities"] for found in outputs], (-1, len(GRADES)))
        sets = grade_sets(probabilities, self.plausible_from)
        table = pd.DataFrame({"slide": pd.Series([bag.slide for bag in bags], dtype=object)})
        table["predicted"] = np.array(GRADES, object)[probabilities.argmax(axis=1)]
        table[PROBABILITIES] = probabilities.astype(float)
        table = table.assign(
            grade_set=set_names(sets), set_size=sets.sum(axis=1), n_tiles=[bag.tiles for bag in bags]
        )
        if self.options.depth:
            table["predicted_thickness_mm"] = [max(0.0, float(found["depth"])) for found in outputs]
        return table


def learn_familiarity(bags: Sequence[Bag]) -> Familiarity | None:
    means, stains = np.array([bag.mean for bag in bags]), np.array([_stain(bag) for bag in bags])
    return Familiarity.fit(
        means, stains, np.array([bag.tiles for bag in bags]), [bag.patient for bag in bags]
    )


def unfamiliar(familiarity: Familiarity | None, bags: Sequence[Bag]) -> list[str]:
    """Why each bag is unlike the training slides, or "". A ready-made bag has no stain to judge."""
    if familiarity is None:
        return [""] * len(bags)
    stainless = replace(familiarity, stain_limit=np.inf)
    return [
        (stainless if bag.stain is None else familiarity).reason(bag.mean, _stain(bag), bag.tiles)
        for bag in bags
    ]


def _stain(bag: Bag) -> np.ndarray:
    return np.full(len(STAIN_FIELDS), np.nan) if bag.stain is None else bag.stain


def _tiles(bags: Sequence[Bag], outputs: Sequence[Outputs]) -> pd.DataFrame:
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
                columns |= dict(zip(PROBABILITIES, found["tile_probabilities"].T, strict=True))
            parts.append(pd.DataFrame(columns))
    empty = pd.DataFrame(columns=["slide", "x", "y", "size", "attention"])
    return pd.concat(parts, ignore_index=True) if parts else empty
