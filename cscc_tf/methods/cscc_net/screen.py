"""Training and checking the screen: a head on shrunken tiles that skips what is surely not ROI."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from cscc_tf.core.executor import Executor
from cscc_tf.core.threads import map_slides
from cscc_tf.methods.cscc_net.aggregate import Cutoffs, call_tumours
from cscc_tf.methods.cscc_net.certainty import MISSED_SHARE, Bounds, survives_screen
from cscc_tf.methods.cscc_net.data import LabelledSlide
from cscc_tf.methods.cscc_net.head_fitting import fit_heads
from cscc_tf.methods.cscc_net.heads import Head
from cscc_tf.methods.cscc_net.model import Screen
from cscc_tf.networks.features import FeatureStore
from cscc_tf.networks.half import widened

LEAST_KEPT = 0.99
MISS_SHARE = 0.005  # what the threshold aims at, to leave room under LEAST_KEPT
HIGHEST_THRESHOLD = -1.0  # however clean training was, skip only what the screen itself finds unlikely
REDUCTIONS = (8, 4, 2)
LEAST_TILES, LEAST_SIZE, FOLDS = 100, 32, 5
TRAINING_TILES_PER_SLIDE = 128


@dataclass(frozen=True, eq=False)
class TrainedScreen:
    record: Screen
    head: Head
    store: FeatureStore
    checked_on: pd.DataFrame
    """The drawn training tiles: each one's `weight`, `fold`, `logit` out of fold, and if it is `selected`."""

    @property
    def cost(self) -> float:
        """Of a shrunken tile, as a share of a full one's."""
        return (self.record.size / self.store.spec.size) ** 2

    @property
    def work_left(self) -> float:
        """The cost of a typical training slide with the screen, as a share of its cost without."""
        return self.cost + 1 - self.record.rejected * _share(self.checked_on, ~self.checked_on.selected)

    def skips(self, slide: LabelledSlide, tiles: np.ndarray) -> np.ndarray:
        """Which of these tiles it skips. One that cannot be read this small is left to the full pass."""
        return (
            self.head.logits(self.store.rows(slide.survey, tiles, self.record.size)) < self.record.threshold
        )

    def suits(self, slide: LabelledSlide, sampled: np.ndarray, selected: np.ndarray) -> bool:
        """Whether, in the slide's sample, it pays and misses no more tiles than a call is made to survive."""
        skipped = self.skips(slide, sampled)
        return bool(skipped.mean() > self.cost and skipped[selected].sum() <= MISSED_SHARE * selected.sum())

    def checked(self, risk_scores: np.ndarray, cutoffs: Cutoffs) -> Self:
        """With its effect on the calls, once the tiles of `checked_on` have their risk scores."""
        rows = self.checked_on.assign(risk_score=risk_scores)
        return replace(self, record=check_screen(rows, cutoffs, self.record.size))


def threshold(selected: pd.DataFrame) -> float:
    lowest = np.quantile(selected.logit, MISS_SHARE, weights=selected.weight, method="inverted_cdf")
    return min(float(lowest), HIGHEST_THRESHOLD)


def train_screen(
    store: FeatureStore,
    slides: Sequence[LabelledSlide],
    drawn: pd.DataFrame,
    roi_cutoff: float,
    l2: float,
    seed: int,
    executor: Executor,
) -> TrainedScreen | None:
    """Imitate the area model's selection, at the size that leaves the least work. None if none can be made.

    `drawn` has the tiles of each slide's draw in turn, with their `roi_score`.
    """
    patients = dict.fromkeys(slide.patient_id for slide in slides)
    fold_of = {patient: number % FOLDS for number, patient in enumerate(patients)}
    folds = [fold_of[slide.patient_id] for slide in slides]
    tiles, weights = zip(*(slide.draw(seed) for slide in slides), strict=True)
    rows = drawn.assign(
        selected=drawn.roi_score >= roi_cutoff,
        fold=np.repeat(folds, list(map(len, tiles))),
        weight=np.concatenate(weights),
    )
    sides = rows.groupby("selected").fold.agg(["size", "nunique"]).reindex([False, True], fill_value=0)
    if sides["size"].min() < LEAST_TILES or sides["nunique"].min() < 3 or not store.encoder.takes_any_size:
        return None
    # A smaller draw, which is part of the other. Its weights give the screen the odds of real tissue.
    fewer, their_weights = zip(*(slide.draw(seed, TRAINING_TILES_PER_SLIDE) for slide in slides), strict=True)
    taught = np.concatenate(list(map(np.isin, tiles, fewer)))
    lessons = rows[taught].assign(weight=np.concatenate(their_weights))
    found: list[TrainedScreen] = []
    for times in REDUCTIONS:
        least_work = times**-2 + _share(rows, rows.selected)
        is_beaten = any(screen.record.passed and screen.work_left <= least_work for screen in found)
        if (size := store.spec.size // times) < LEAST_SIZE or is_beaten:
            continue
        shrunken = map_slides(executor, partial(_shrunken, store, size, seed), slides, "Training the screen")
        final, *without = _fit(np.concatenate(shrunken)[taught], lessons, l2)
        logits = [without[fold].logits(features) for features, fold in zip(shrunken, folds, strict=True)]
        checked_on = rows.assign(logit=np.concatenate(logits))
        found.append(
            TrainedScreen(check_screen(checked_on, Cutoffs(roi_cutoff), size), final, store, checked_on)
        )
    return min(found, key=lambda screen: (not screen.record.passed, screen.work_left), default=None)


def check_screen(rows: pd.DataFrame, cutoffs: Cutoffs, size: int) -> Screen:
    """Judge out-of-fold screen logits, each fold by a threshold that the other folds chose."""
    known = rows[rows.selected].dropna(subset="logit")
    limits = {fold: threshold(known[known.fold != fold]) for fold in rows.fold.unique()}
    skipped = rows.logit < rows.fold.map(limits)
    tumours = rows.tumour_id.unique()
    before, after = (call_tumours(part, cutoffs, tumours, intervals=False) for part in (rows, rows[~skipped]))
    kept, rejected = 1 - _share(rows[rows.selected], skipped), _share(rows[~rows.selected], skipped)
    moved = rows[rows.tumour_id.isin(before.tumour_id[before.call != after.call])]
    undone = [is_close(tiles, skipped[tiles.index], cutoffs) for _, tiles in moved.groupby("tumour_id")]
    changed = undone.count(False)
    return Screen(
        size=size,
        threshold=threshold(known),
        kept=kept,
        rejected=rejected,
        calls_changed=changed,
        calls_restored=undone.count(True),
        tumours=len(tumours),
        passed=bool(kept >= LEAST_KEPT and not changed),
    )


def is_close(tiles: pd.DataFrame, skipped: pd.Series, cutoffs: Cutoffs) -> bool:
    """Whether one tumour's call is too close to trust the screen, so that every tile must be scored."""
    area, risk = tiles.loc[~skipped, ["roi_score", "risk_score"]].dropna().to_numpy(float).T
    return not survives_screen(Bounds(area, area, risk, risk), cutoffs, int(skipped.sum()))


def _share(rows: pd.DataFrame, marked: pd.Series) -> float:
    """Of the tissue that these rows stand for."""
    return float(np.average(marked[rows.index], weights=rows.weight))


def _shrunken(store: FeatureStore, size: int, seed: int, slide: LabelledSlide) -> np.ndarray:
    return store.rows(slide.survey, slide.draw(seed)[0], size)


def _fit(features: np.ndarray, rows: pd.DataFrame, l2: float) -> list[Head]:
    """A head on all the readable rows, then one without each fold."""
    readable = ~np.isnan(features[:, 0])
    used = (rows.fold.to_numpy()[:, None] != np.arange(-1, FOLDS)) * rows.weight.to_numpy()[:, None]
    return fit_heads(widened(features[readable]), rows.selected.to_numpy()[readable], used[readable], l2)[0]
