"""A bag model's outputs as tables of slides and of tiles."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cohorts.cases import Cohort
from cohorts.outcome import Outcome
from cscc_tf.methods.bags.bag import Bag
from cscc_tf.methods.bags.conformal import grade_sets
from cscc_tf.methods.bags.learner import Outputs
from cscc_tf.methods.calls import call_of, logit, sigmoid, with_unused_slides
from cscc_tf.networks.familiarity import Appearance, Familiarity


def slide_table(bags: Sequence[Bag], probabilities: np.ndarray, outcome: Outcome) -> pd.DataFrame:
    """One row per bag: `slide`, each level's probability and `n_tiles`."""
    table = pd.DataFrame({"slide": pd.Series([bag.slide for bag in bags], dtype=object)})
    table[outcome.probability_columns] = np.reshape(probabilities, (-1, len(outcome.levels))).astype(float)
    return table.assign(n_tiles=[bag.tiles for bag in bags])


def with_levels(
    slides: pd.DataFrame, outcome: Outcome, learnt: Sequence[str], plausible_from: float
) -> pd.DataFrame:
    """The slides with their `predicted` level and their set of plausible ones, both among those `learnt`."""
    levels, known = np.array(outcome.levels, object), np.isin(outcome.levels, learnt)
    probabilities = slides[outcome.probability_columns].to_numpy()
    sets = grade_sets(probabilities, plausible_from, known)
    table = slides[["slide"]].assign(predicted=levels[np.where(known, probabilities, -1).argmax(axis=1)])
    table = table.join(slides[outcome.probability_columns])
    table = table.assign(grade_set=["|".join(levels[row]) for row in sets], set_size=sets.sum(axis=1))
    return table.join(slides.drop(columns=["slide", *outcome.probability_columns]))


def tumour_scores(slides: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    """Each tumour's `score` and `n_tissue`. Its slides' logits are averaged, weighted by their tiles."""
    tumours = cohort.tumours_of(slides.slide)
    tiles = slides.n_tiles.groupby(tumours).sum()
    logits = (slides.n_tiles * logit(slides.p_yes.to_numpy())).groupby(tumours).sum() / tiles
    return pd.DataFrame({"score": sigmoid(logits.to_numpy(float)), "n_tissue": tiles}, tiles.index)


def tumour_table(slides: pd.DataFrame, cohort: Cohort, cutoff: float) -> pd.DataFrame:
    """One row for each tumour of `cohort`. One without a usable slide is not assessable, never low risk."""
    rows, ids = cohort.rows[cohort.eligible], pd.Index(cohort.rows.tumour_id.unique(), name="tumour_id")
    table = tumour_scores(slides, cohort).reindex(ids)
    flagged = rows.merge(
        slides.loc[slides.unfamiliar != "", ["slide", "unfamiliar"]], on="slide", suffixes=("_", "")
    )
    table.insert(1, "call", [call_of(score, cutoff) for score in table.score])
    table = table.assign(
        n_tissue=table.n_tissue.fillna(0).astype(int),
        low_confidence=False,
        note="",
        cutoff=cutoff,
        unfamiliar=flagged.groupby("tumour_id").unfamiliar.last().reindex(ids, fill_value=""),
    )
    return with_unused_slides(table.reset_index(), cohort, slides.slide)


def tile_table(bags: Sequence[Bag], outputs: Sequence[Outputs], outcome: Outcome) -> pd.DataFrame:
    """One row per tile with its `attention` and probabilities, where the model has them."""
    parts = []
    for bag, found in zip(bags, outputs, strict=True):
        if found.keys() & {"attention", "tile_probabilities"}:
            x, y = (
                np.full((2, bag.tiles), np.nan)
                if bag.xy is None
                else (bag.xy * bag.zoom).round().astype(int).T
            )
            size = np.nan if bag.xy is None else round(bag.extent * bag.zoom)
            columns = {"slide": bag.slide, "x": x, "y": y, "size": size}
            columns |= {"attention": found["attention"]} if "attention" in found else {}
            if "tile_probabilities" in found and outcome.task == "risk":
                columns["risk_score"] = found["tile_probabilities"][:, 1]
            elif "tile_probabilities" in found:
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
