"""The area model on a study's slides: which tiles get its score, and which the screen skips."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from cohorts.cases import Cohort
from cscc_tf.core.executor import Executor
from cscc_tf.core.threads import map_slides
from cscc_tf.methods.cscc_net.data import LabelledSlide
from cscc_tf.methods.cscc_net.lots import SCREEN_FROM_TILES
from cscc_tf.methods.cscc_net.recipes import Classifier, Classifiers
from cscc_tf.methods.cscc_net.screen import TrainedScreen, train_screen
from cscc_tf.networks.features import FeatureStore

TILE_COLUMNS = (
    "slide",
    "tumour_id",
    "x",
    "y",
    "size",
    "label",
    "roi_score",
    "risk_score",
    "status",
    "sampled",
)


@dataclass(frozen=True, eq=False)
class AreaScores:
    """Some `tiles` of a slide, by their rising indices. Every other array has an entry for each."""

    tiles: np.ndarray
    scores: np.ndarray
    """NaN for a tile that was skipped or lost."""
    skipped: np.ndarray
    sampled: np.ndarray
    """Whether it is in the slide's sample, which the screen leaves alone."""


Tiles = Mapping[LabelledSlide, np.ndarray]
"""Some tiles of each slide, by their rising indices."""
Scored = dict[LabelledSlide, AreaScores]


@dataclass(frozen=True, eq=False)
class Selection:
    """The area model of some training `slides` with its cut-off, and the screen that imitates it."""

    area: Classifiers | None
    """None in the one-model variant, which selects all tissue."""
    cutoff: float
    slides: Sequence[LabelledSlide]
    l2: float
    seed: int
    may_screen: bool
    out_of_fold: dict[int | None, Scored] = field(default_factory=dict, init=False)
    """The training slides' scores, by the cap of `training_tiles`, for trials that share this selection."""

    @property
    def final(self) -> Classifier | None:
        return self.area.final if self.area else None

    @cached_property
    def drawn(self) -> Scored:
        """The final area model's scores of each training slide's draw."""
        return self.scores({slide: slide.draw(self.seed)[0] for slide in self.slides})

    @cached_property
    def screen(self) -> TrainedScreen | None:
        """Not yet checked against any call."""
        return self.train_screen(self.area.final.store, Executor()) if self.area else None

    def train_screen(self, store: FeatureStore, executor: Executor) -> TrainedScreen | None:
        drawn = tile_table(self.drawn)
        return train_screen(store, self.slides, drawn, self.cutoff, self.l2, self.seed, executor)

    def needs_screen(self, tiles: Tiles) -> bool:
        return self.may_screen and any(
            is_worth_screening(slide, own, self.seed) for slide, own in tiles.items()
        )

    def scores(
        self,
        tiles: Tiles,
        screen: TrainedScreen | None = None,
        classifiers: Mapping[LabelledSlide, Classifier] | None = None,
    ) -> Scored:
        """By each slide's own classifier or else the final one, behind a screen that passed its check."""
        screen = screen if screen and screen.record.passed else None

        def score(slide: LabelledSlide) -> AreaScores:
            area = (classifiers or {}).get(slide, self.final)
            return area_scores(area, slide, tiles[slide], self.seed, screen, self.cutoff)

        # Several at once, so that one is opened and screened while another is encoded.
        return dict(zip(tiles, map_slides(None, score, tiles, "Finding the tumour"), strict=True))

    def encode_ahead(self, store: FeatureStore, executor: Executor) -> None:
        """On all workers at once, encode the tiles of every slide that this selection would score."""
        tiles = {slide: np.arange(len(slide.labels)) for slide in self.slides}
        screen = self.train_screen(store, executor) if self.area and self.needs_screen(tiles) else None
        screen = replace(screen, checked_on=pd.DataFrame()) if screen and screen.record.passed else None
        encode = partial(_encode_slide, store, self.final, self.seed, screen, self.cutoff)
        executor.map(encode, self.slides, "Encoding slides")


def _encode_slide(
    store: FeatureStore,
    area: Classifier | None,
    seed: int,
    screen: TrainedScreen | None,
    cutoff: float,
    slide: LabelledSlide,
) -> None:
    found = area_scores(area, slide, np.arange(len(slide.labels)), seed, screen, cutoff)
    store.rows(slide.survey, found.tiles[~found.skipped])


def area_scores(
    area: Classifier | None,
    slide: LabelledSlide,
    tiles: np.ndarray,
    seed: int,
    screen: TrainedScreen | None = None,
    cutoff: float = 0.0,
) -> AreaScores:
    """Score these tiles, but for those that the screen skips. Without an area model, all score 1."""
    sample = slide.sample(seed)
    sampled, skipped = np.isin(tiles, sample), np.zeros(len(tiles), bool)
    if area is None:
        return AreaScores(tiles, np.ones(len(tiles)), skipped, sampled)
    if (
        screen
        and is_worth_screening(slide, tiles, seed)
        and screen.suits(slide, sample, area.scores(slide, sample) >= cutoff)
    ):
        skipped[~sampled] = screen.skips(slide, tiles[~sampled])
    scores = np.full(len(tiles), np.nan)
    scores[~skipped] = area.scores(slide, tiles[~skipped])
    return AreaScores(tiles, scores, skipped, sampled)


def is_worth_screening(slide: LabelledSlide, tiles: np.ndarray, seed: int) -> bool:
    return len(np.setdiff1d(tiles, slide.sample(seed))) >= SCREEN_FROM_TILES


def training_regions(slides: Sequence[LabelledSlide], outlined: bool) -> dict[LabelledSlide, np.ndarray]:
    """A mask of each slide's tiles that are expected to count: the `outlined` ones, or else all."""
    return {slide: slide.labels == 1 if outlined else np.ones(len(slide.labels), bool) for slide in slides}


def region_sizes(regions: Mapping[LabelledSlide, np.ndarray]) -> Counter[str]:
    """By tumour, the tiles in the `regions` of its eligible slides."""
    sizes = Counter[str]()
    for slide, region in regions.items():
        sizes[slide.tumour_id] += int(region.sum()) * slide.eligible
    return sizes


def training_tiles(
    regions: Mapping[LabelledSlide, np.ndarray], cohort: Cohort, cap: int | None, seed: int
) -> dict[LabelledSlide, np.ndarray]:
    """The tiles of each training slide that are scored, to set the cut-offs.

    They are the same random share of all a tumour's slides, large enough to hold about `cap` tiles of its
    `regions` (masks). A slide that is in no tumour's score has its sample.
    """
    with_outcome = set(cohort.outcomes.index)
    counted = {slide for slide in regions if slide.eligible and slide.tumour_id in with_outcome}
    sizes = region_sizes(regions)

    def chosen(slide: LabelledSlide) -> np.ndarray:
        if cap is not None and slide not in counted:
            return slide.sample(seed)
        share = 1 if cap is None else cap / max(sizes[slide.tumour_id], cap)
        return slide.sample(seed, math.ceil(share * len(slide.labels)))

    return {slide: chosen(slide) for slide in regions}


def risk_scores(risk: Classifier, slide: LabelledSlide, area: AreaScores, cutoff: float) -> np.ndarray:
    """For each of `area.tiles`: NaN, but for the selected tiles of an eligible slide."""
    scores, selected = np.full(len(area.tiles), np.nan), (area.scores >= cutoff) & slide.eligible
    if selected.any():
        scores[selected] = risk.scores(slide, area.tiles[selected])
    return scores


def tile_table(area: Mapping[LabelledSlide, AreaScores], risk: Sequence[np.ndarray] = ()) -> pd.DataFrame:
    """A row for each tile in `area`. `risk` has the risk scores of each of its slides in turn."""
    if not area:
        kinds = dict.fromkeys(TILE_COLUMNS[2:-2], float) | {"sampled": bool}
        return pd.DataFrame(columns=TILE_COLUMNS).astype(kinds)
    counts = [len(own.tiles) for own in area.values()]
    scores, skipped, sampled = (
        np.concatenate([getattr(own, name) for own in area.values()])
        for name in ("scores", "skipped", "sampled")
    )
    columns = (
        np.repeat(np.array([slide.name for slide in area], object), counts),
        np.repeat(np.array([slide.tumour_id for slide in area], object), counts),
        *np.concatenate([slide.survey.grid.xy[own.tiles] for slide, own in area.items()]).T,
        np.repeat([slide.survey.grid.extent for slide in area], counts),
        np.concatenate([slide.labels[own.tiles] for slide, own in area.items()]),
        scores,
        np.concatenate(risk) if risk else np.nan,
        np.array(["scored", "lost", "screened"], object)[np.isnan(scores).astype(int) + skipped],
        sampled,
    )
    return pd.DataFrame(dict(zip(TILE_COLUMNS, columns, strict=True)))
