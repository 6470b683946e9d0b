"""The variants of cSCCNet that its paper compares: each differs from the method as set in one thing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cohorts.errors import InputError
from cscc_tf.core.settings import Settings
from cscc_tf.methods.base import REFERENCE, Tables, Variant, choose_names
from cscc_tf.methods.cscc_net.aggregate import Cutoffs, call_tumours
from cscc_tf.methods.cscc_net.cutoffs import fit_cutoffs, given_cutoffs
from cscc_tf.methods.cscc_net.data import tile_spec
from cscc_tf.methods.cscc_net.fitted import FittedCsccNet
from cscc_tf.methods.ranking import ranking
from cscc_tf.methods.unseen import NOT_ASSESSABLE

COMPARISONS = ("one_model", "aggregate", "stain", "tile_size", "backbone", "pretraining")
AGGREGATES = {
    "median": "median",
    "mean": "mean",
    "p75": "75th percentile",
    "p90": "90th percentile",
    "max": "maximum",
    "share_high": "share above 0.5",
}
# A cut-off that suits one kind of score does not suit another.
REFITTED = {"risk.cutoffs": "fitted", "risk.cutoff": None}


def variants(settings: Settings, only: Sequence[str]) -> list[Variant]:
    """The method as set, then the variants that need models of their own."""
    comparisons = choose_names(COMPARISONS, only)
    others = [
        Variant(comparison, name, label, settings.updated(changes))
        for comparison, name, label, changes in _changes(settings)
        if comparison in comparisons
    ]
    if not others and "aggregate" not in comparisons:
        raise InputError(
            "There is nothing to compare. Name values that differ from the study's own in "
            "validation.backbones or validation.tile_sizes."
        )
    derive = _other_aggregates if "aggregate" in comparisons else None
    return [Variant(REFERENCE, REFERENCE, "The method as set", settings, derive=derive), *others]


def _changes(settings: Settings) -> Iterator[tuple[str, str, str, dict[str, Any]]]:
    """Comparison, name, label and changed settings. A switch that is off already is turned on."""
    spec, options = tile_spec(settings), settings.validation
    if settings.risk.area_model:
        yield "one_model", "one_model", "One model on all tissue", {"risk.area_model": False} | REFITTED
    else:
        yield "one_model", "two_models", "With an area model", {"risk.area_model": True} | REFITTED
    if spec.stain.method == "none":
        yield "stain", "stain_macenko", "Macenko stain normalisation", {"stain.method": "macenko"}
    else:
        yield "stain", "stain_none", "No stain normalisation", {"stain.method": "none"}
    for size in dict.fromkeys(options.tile_sizes or (spec.size // 2,)):
        if size != spec.size:
            yield "tile_size", f"tile_{size}", f"Tiles of {size} px, not {spec.size}", {"tile.size": size}
    for backbone in dict.fromkeys(options.backbones):
        if backbone != settings.backbone:
            yield "backbone", f"backbone {backbone}", f"Backbone {backbone}", {"backbone": backbone}
    if settings.pretrained:
        yield "pretraining", "random_weights", "Random starting weights", {"pretrained": False}
    else:
        yield "pretraining", "pretrained", "Pre-trained weights", {"pretrained": True}


def borderline_band(settings: Settings) -> tuple[float, float]:
    """The band that the aggregates are compared with and without: as set, or else as published."""
    band = given_cutoffs(settings).band or Cutoffs().band
    assert band is not None
    return band


def _other_aggregates(model: FittedCsccNet, tested: Tables) -> Tables:
    """The test tumours' `predictions` under each aggregate, with and without borderline tiles.

    Each rule is fitted on the training patients, and `aggregates` says how it did on them.
    """
    settings, learners = model.trainer.settings, model.trainer.cohort
    # A training tumour's highest score must be that of all its tiles, as a test tumour's is.
    whole = replace(model.trainer, every_tile=True)
    is_partial = sum(map(len, model.trainer.scored_tiles.values())) < sum(
        map(len, whole.scored_tiles.values())
    )
    tiles = (whole.fit() if is_partial else model).out_of_fold
    tiles = tiles if len(tiles) else model.tiles(model.trainer.slides)
    outcome, cases, band = learners.outcome, learners.outcomes, borderline_band(settings)
    # Every rule is compared on the tumours that the model's own rule could assess.
    assessed = tested["predictions"].score.notna().to_numpy()
    calls, rows = [], []
    for aggregate, words in AGGREGATES.items():
        for suffix, kept, setting in (("all", "all tiles", "none"), ("clear", "no borderline tiles", band)):
            names = {"variant": f"{aggregate}_{suffix}", "label": f"{words.capitalize()}, {kept}"}
            changed = settings.updated({"risk.aggregate": aggregate, "risk.band": setting} | REFITTED)
            rule = fit_cutoffs(tiles, learners, model.cutoffs.roi, changed)
            own = call_tumours(tested["tiles"], rule, tested["predictions"].tumour_id, intervals=False)
            calls.append(
                own.assign(
                    score=own.score.where(assessed),
                    call=own.call.where(assessed, NOT_ASSESSABLE),
                    comparison="aggregate",
                    cutoff=rule.risk,
                    variant=names["variant"],
                    variant_label=names["label"],
                )
            )
            scores = call_tumours(tiles, rule, cases.index, intervals=False).score.to_numpy(float)
            row, known = (
                names | {outcome.metric: ranking(outcome, cases, scores)[outcome.metric]},
                ~np.isnan(scores),
            )
            if outcome.time is None:
                row["threshold"], row["accuracy"] = most_accurate(
                    scores[known], cases[outcome.name].to_numpy()[known]
                )
            rows.append(row)
    return {"predictions": pd.concat(calls), "aggregates": pd.DataFrame(rows)}


def most_accurate(scores: np.ndarray, outcomes: np.ndarray) -> tuple[float, float]:
    """The threshold that calls most tumours rightly, midway between two scores, and its accuracy."""
    distinct = np.unique(scores)
    cuts = (np.r_[0.0, distinct] + np.r_[distinct, 1.0]) / 2
    cleared, missed = (np.searchsorted(np.sort(scores[outcomes == y]), cuts, "right") for y in (0, 1))
    right = cleared + outcomes.sum() - missed
    return float(cuts[right.argmax()]), float(right.max() / len(scores))
