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
from cscc_tf.methods.base import Inputs
from cscc_tf.methods.cscc_net.scored import ScoredSlide
from cscc_tf.networks.features import FeatureStore, precision_of
from cscc_tf.networks.survey import SurveyedSlide, slide_sources, survey_slides
from cscc_tf.slides.outlines import label_tiles
from cscc_tf.slides.reader import SlideSource, open_slide
from cscc_tf.slides.source import NoTissue
from cscc_tf.slides.tiles import TileGrid, TileSpec

TILES_IN_A_MEAN = 64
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


@dataclass(frozen=True, eq=False, kw_only=True)
class TileInputs(Inputs):
    """`slides` also holds the test slides whose outline does not fit them, which `cohort` lacks.

    Such a slide teaches nothing. But no score needs an outline, and a test that dropped it would be biased.
    """

    slides: list[LabelledSlide]
    spec: TileSpec
    store: FeatureStore | None = None
    """The frozen backbone's features; None for the `paper` recipe."""
    precision: str | None = None
    """The arithmetic that computed those features."""
    last_selection: dict = field(default_factory=dict, init=False)
    """The tiles that the latest trial's area model selected, for trials that share its settings."""

    @property
    def usable(self) -> set[str]:
        return {slide.name for slide in self.slides}

    def of(self, cohort: Cohort) -> list[LabelledSlide]:
        """The usable slides of `cohort`, in an order that does not depend on the table's."""
        wanted = set(cohort.rows.slide)
        own = (slide for slide in self.slides if slide.name in wanted)
        return sorted(own, key=lambda slide: (slide.survey.fingerprint, slide.name))

    def mean_features(self) -> dict[str, np.ndarray]:
        store = self.store
        return {s.name: _sampled_mean(store.get(s.survey).features) for s in self.slides} if store else {}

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


def _sampled_mean(features: np.ndarray) -> np.ndarray:
    """The mean of evenly spaced tiles, so that little of the cache is read. Lost tiles are NaN rows."""
    sample = np.asarray(features[:: -(-len(features) // TILES_IN_A_MEAN)], np.float32)
    readable = sample[~np.isnan(sample[:, 0])]
    return np.nanmean(readable if len(readable) else np.asarray(features, np.float32), axis=0)


def tile_spec(settings: Settings) -> TileSpec:
    return TileSpec.of(settings, scope="tile" if settings.recipe == "paper" else "slide")


def prepare(cohort: Cohort, folds: Sequence[Fold], settings: Settings, executor: Executor) -> TileInputs:
    """Tile, label and (for `fast`) encode every slide."""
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
    store, precision, names = None, None, [name for name in surveys if name not in excluded]
    if settings.recipe == "fast" and names:
        store = FeatureStore.of_backbone(settings.backbone, spec, settings)
        features = sift(names, store.fill([surveys[name] for name in names], executor))
        precision = precision_of(features.values())
        if settings.area.steadiness or settings.risk.steadiness:
            pending = [slide for slide in features.values() if not store.shifts_path(slide).exists()]
            executor.map(store.shifts, pending, label="Imitating other scanners")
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
        key=digest(sorted(excluded), sorted(stray), precision),
        notes=[f"{name}: {why}" for name, why in stray.items()],
        slides=slides,
        spec=spec,
        store=store,
        precision=precision,
    ).require_slides()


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
