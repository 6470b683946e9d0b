"""cSCCNet's inputs: each slide's tiles, their outline labels and their features."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.splits import Fold
from cscc_tf.core.executor import Executor
from cscc_tf.core.hashes import digest
from cscc_tf.core.settings import Settings
from cscc_tf.core.threads import map_slides
from cscc_tf.methods.base import Inputs
from cscc_tf.methods.cscc_net.lots import LEAST_SAMPLE, MOST_SAMPLE, lots, sample, sample_size, thinned
from cscc_tf.methods.cscc_net.scored import ScoredSlide
from cscc_tf.networks.features import FeatureStore
from cscc_tf.networks.half import widened
from cscc_tf.networks.survey import SurveyedSlide, slide_sources, survey_slides
from cscc_tf.slides.outlines import label_tiles
from cscc_tf.slides.reader import SlideError, SlideSource, open_slide
from cscc_tf.slides.source import NoTissue
from cscc_tf.slides.tiles import TileGrid, TileSpec
from cscc_tf.slides.unseen import UnseenTissue

STRAY_OUTLINE = "Scored when held out, but not learnt from, and not in the area model's results."


@dataclass(frozen=True, eq=False)
class LabelledSlide:
    name: str
    patient_id: str
    tumour_id: str
    survey: SurveyedSlide
    labels: np.ndarray
    """Per tile: 1 inside the outlines, 0 outside, NaN unknown."""
    eligible: bool = True
    """Whether it may train the risk model."""

    def lots(self, seed: int) -> np.ndarray:
        return lots(self.survey.fingerprint, len(self.labels), seed)

    def sample(self, seed: int, cap: int | None = None) -> np.ndarray:
        return sample(self.survey.fingerprint, len(self.labels), seed, cap)

    def draw(
        self, seed: int, cap: int = MOST_SAMPLE, among: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Tiles to learn from, with weights by which they stand for `cap` random ones of those `among`.

        The outlines choose them, so they are never used to test the slide.
        """
        among = np.arange(len(self.labels)) if among is None else among
        even = max(sample_size(len(self.labels)), cap * LEAST_SAMPLE // MOST_SAMPLE)
        kept, weights = thinned(self.lots(seed)[among], self.labels[among] == 1, cap, even)
        return among[kept], weights


@dataclass(frozen=True, eq=False, kw_only=True)
class TileInputs(Inputs):
    """`slides` also holds the test slides whose outline does not fit them, which `cohort` lacks.

    Such a slide teaches nothing. But no score needs an outline, and a test that dropped it would be biased.
    """

    slides: list[LabelledSlide]
    spec: TileSpec
    store: FeatureStore | None = None
    """The frozen backbone's features; None for the `paper` recipe."""
    seed: int = 0
    """Of each slide's sample."""
    last_selection: dict = field(default_factory=dict, init=False)
    """The tiles that the latest trial's area model selected, for trials that share its settings."""

    @property
    def usable(self) -> set[str]:
        return {slide.name for slide in self.slides}

    @property
    def precision(self) -> str | None:
        """The arithmetic that computes the frozen backbone's features."""
        return self.store.precision if self.store else None

    def of(self, cohort: Cohort) -> list[LabelledSlide]:
        """The usable slides of `cohort`, in an order that does not depend on the table's."""
        wanted = set(cohort.rows.slide)
        own = (slide for slide in self.slides if slide.name in wanted)
        return sorted(own, key=lambda slide: (slide.survey.fingerprint, slide.name))

    def rejected(self) -> dict[str, UnseenTissue]:
        return {slide.name: slide.survey.grid.unseen() for slide in self.slides}

    def mean_features(self) -> dict[str, np.ndarray]:
        """Of a few tiles of each slide's sample, so that little is read and nothing more is encoded."""
        if (store := self.store) is None:
            return {}
        rows = ((s.name, store.rows(s.survey, s.sample(self.seed, LEAST_SAMPLE))) for s in self.slides)
        return {name: np.nanmean(widened(own), axis=0) for name, own in rows if not np.isnan(own[:, 0]).all()}

    def tile_counts(self) -> dict[str, int]:
        return {slide.name: len(slide.survey.grid.xy) for slide in self.slides}

    def scored_slides(self, tiles: pd.DataFrame) -> list[ScoredSlide]:
        """The slides of `tiles`, on the grid that scored them: a fold's search may have changed its size."""
        slides, scored = {slide.name: slide for slide in self.slides}, []
        for name, own in tiles.groupby("slide", sort=False):
            slide, extent = slides[name], int(own["size"].iloc[0])
            grid, xy = slide.survey.grid, own[["x", "y"]].to_numpy(int)
            if extent != grid.extent:
                grid = TileGrid(xy, extent, np.rint(xy / extent).astype(int), {})
            scored.append(ScoredSlide(name, slide.tumour_id, slide.survey.source, grid))
        return scored


def tile_spec(settings: Settings) -> TileSpec:
    return TileSpec.of(settings, scope="tile" if settings.recipe == "paper" else "slide")


def prepare(cohort: Cohort, folds: Sequence[Fold], settings: Settings, executor: Executor) -> TileInputs:
    """Tile, label and (for `fast`) encode a sample of every slide."""
    spec, rows = tile_spec(settings), cohort.rows.assign(eligible=cohort.eligible).set_index("slide")
    excluded: dict[str, str] = {}

    def sift(names: Iterable[str], results: Iterable[Any]) -> dict[str, Any]:
        found = dict(zip(names, results, strict=True))
        excluded.update({name: str(error) for name, error in found.items() if isinstance(error, InputError)})
        return {name: result for name, result in found.items() if name not in excluded}

    surveyed = survey_slides(slide_sources(rows), spec, settings, executor)
    without_tissue = list(rows.index[[isinstance(survey, NoTissue) for survey in surveyed]])
    surveys = sift(rows.index, surveyed)
    cells = rows.to_dict("index")
    outlines = [(cells[name], survey.source, survey.grid) for name, survey in surveys.items()]
    label = partial(outline_labels, outcome=cohort.outcome.name, settings=settings)
    labels = sift(surveys, executor.map(label, outlines, label="Reading outlines"))
    tested = set(cohort.of([patient for fold in folds for patient in fold.test]).rows.slide)
    stray = {name: excluded.pop(name) for name in surveys if name not in labels and name in tested}
    store, names = None, [name for name in surveys if name not in excluded]
    if settings.recipe == "fast" and names:
        store = FeatureStore.of_backbone(spec, settings, executor)
        with_shifts = bool(settings.area.steadiness or settings.risk.steadiness)
        encode = partial(encode_sample, store=store, seed=settings.seed, with_shifts=with_shifts)
        sift(
            names,
            map_slides(
                executor, encode, [surveys[name] for name in names], "Encoding a sample of each slide"
            ),
        )
    slides = [
        LabelledSlide(name, row["patient_id"], row["tumour_id"], survey, own, row["eligible"])
        for name, survey in surveys.items()
        if name not in excluded
        for row, own in [(cells[name], labels.get(name, np.full(len(survey.grid), np.nan)))]
    ]
    stray = {name: f"{STRAY_OUTLINE} {why}" for name, why in stray.items() if name not in excluded}
    learners = set(cohort.of([patient for fold in folds for patient in fold.learning]).rows.slide)
    usable = cohort.without([*excluded, *stray])
    return TileInputs(
        cohort=usable.with_fingerprints({slide.name: slide.survey.fingerprint for slide in slides}),
        excluded=excluded | {name: why for name, why in stray.items() if name in learners},
        without_tissue=without_tissue,
        key=digest(sorted(excluded), sorted(stray), store and store.precision),
        notes=[f"{name}: {why}" for name, why in stray.items()],
        slides=slides,
        spec=spec,
        store=store,
        seed=settings.seed,
    ).require_slides()


def encode_sample(
    slide: SurveyedSlide, store: FeatureStore, seed: int, with_shifts: bool
) -> SlideError | None:
    """Encode the slide's sample, or say why the slide cannot be used."""
    tiles = sample(slide.fingerprint, len(slide.grid), seed)
    try:
        if np.isnan(store.rows(slide, tiles)[:, 0]).any():
            store.get(slide)  # Only all its tiles can tell whether too many are lost.
        if with_shifts:
            store.shifts(slide, tiles)
    except SlideError as error:
        return error
    return None


def outline_labels(
    item: tuple[Mapping[str, Any], SlideSource, TileGrid], outcome: str, settings: Settings
) -> np.ndarray | InputError:
    """The labels that a cohort row's outline gives the tiles of its slide, or why it gives none."""
    row, source, grid = item
    path, complete, required = row["annotation_path"], row["annotation_complete"], pd.notna(row[outcome])
    try:
        with open_slide(source) as slide:
            return label_tiles(path, slide, grid, settings.outlines, complete, required=required)
    except InputError as error:
        return error
