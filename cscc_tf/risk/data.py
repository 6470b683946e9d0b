"""A cohort made ready for training: each slide's tiles, their outline labels and their features."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cohorts.errors import InputError
from cscc_tf.core.executor import Executor
from cscc_tf.core.settings import Settings
from cscc_tf.networks.features import FeatureStore, SlideFeatures
from cscc_tf.networks.survey import SurveyedSlide, slide_sources, survey_slides
from cscc_tf.slides.outlines import label_tiles
from cscc_tf.slides.reader import Slide, open_slide
from cscc_tf.slides.tiles import TileGrid, TileSpec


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


@dataclass(frozen=True, eq=False)
class RiskData:
    """Nothing here is learnt from the cohort, so all folds share it."""

    cohort: pd.DataFrame
    """The rows of usable slides, with a `fingerprint` column."""
    slides: list[LabelledSlide]
    excluded: dict[str, str]
    spec: TileSpec
    store: FeatureStore | None = None
    """The frozen backbone's features; None for the `paper` recipe."""
    features: dict[str, SlideFeatures] = field(default_factory=dict)

    def of(self, patients: Collection[str]) -> list[LabelledSlide]:
        """These patients' slides, in an order that does not depend on the table's."""
        wanted = set(patients)
        own = (slide for slide in self.slides if slide.patient_id in wanted)
        return sorted(own, key=lambda slide: (slide.survey.fingerprint, slide.name))

    def outcomes(self, patients: Collection[str]) -> pd.Series:
        """Metastasis by tumour id, for these patients' tumours that may train the risk model."""
        rows = self.cohort[self.cohort.patient_id.isin(set(patients))]
        return eligible_outcomes(rows)


def eligible_outcomes(cohort: pd.DataFrame) -> pd.Series:
    """Metastasis by tumour id, where any of a tumour's rows gives it and any of its slides is eligible."""
    outcomes = cohort.groupby("tumour_id").metastasis.first().dropna().astype(int)
    return outcomes[outcomes.index.isin(cohort.tumour_id[cohort.eligible.fillna(True)])]


def without_slides(cohort: pd.DataFrame, slides: Collection[str]) -> pd.DataFrame:
    """The other rows. They take over a tumour's outcome only if none of them states it.

    Any other empty outcome stays empty, since it is what lets a row's outline say "no ROI here".
    """
    rest = cohort[~cohort.slide.isin(slides)]
    stated = rest.tumour_id.isin(rest.tumour_id[rest.metastasis.notna()])
    outcomes = rest.tumour_id.map(cohort.groupby("tumour_id").metastasis.first())
    return rest.assign(metastasis=rest.metastasis.where(stated, outcomes))


def tile_spec(settings: Settings) -> TileSpec:
    return TileSpec.of(settings, scope="tile" if settings.recipe == "paper" else "slide")


def prepare(cohort: pd.DataFrame, settings: Settings, executor: Executor) -> RiskData:
    """Tile, label and (for `fast`) encode every slide. An unusable one is excluded, with the reason."""
    spec = tile_spec(settings)
    surveys = survey_slides(slide_sources(cohort), spec, settings, executor)
    excluded: dict[str, str] = {}

    def sift(names: Iterable[str], results: Iterable[Any]) -> dict[str, Any]:
        found = dict(zip(names, results, strict=True))
        excluded.update({name: str(error) for name, error in found.items() if isinstance(error, InputError)})
        return {name: result for name, result in found.items() if name not in excluded}

    readable = sift(cohort.slide, surveys)
    rows = [(row, readable[row["slide"]]) for row in cohort.to_dict("records") if row["slide"] in readable]
    labelled = sift(
        readable, executor.map(partial(_label, settings=settings), rows, label="Reading outlines")
    )
    store, features = None, {}
    if settings.recipe == "fast" and labelled:
        store = FeatureStore.of_backbone(settings.backbone, spec, settings)
        features = sift(labelled, store.fill([slide.survey for slide in labelled.values()], executor))
        if settings.area.steadiness or settings.risk.steadiness:
            pending = [slide for slide in features.values() if not store.shifts_path(slide).exists()]
            executor.map(store.shifts, pending, label="Imitating other scanners")
    slides = [slide for slide in labelled.values() if slide.name not in excluded]
    if not slides:
        reasons = "\n".join(f"  {name}: {reason}" for name, reason in list(excluded.items())[:5])
        raise InputError(
            f"None of the {len(cohort)} slides can be used. `cscc check` lists them all.\n{reasons}"
        )
    usable = without_slides(cohort, excluded).assign(fingerprint=[s.survey.fingerprint for s in slides])
    return RiskData(usable, slides, excluded, spec, store, features)


def _label(item: tuple[dict, SurveyedSlide], settings: Settings) -> LabelledSlide | InputError:
    row, survey = item
    try:
        with open_slide(survey.source) as slide:
            labels = outline_labels(row, slide, survey.grid, settings)
    except InputError as error:
        return error
    eligible = bool(pd.isna(row["eligible"]) or row["eligible"])
    return LabelledSlide(row["slide"], row["patient_id"], row["tumour_id"], survey, labels, eligible)


def outline_labels(row: Mapping[str, Any], slide: Slide, grid: TileGrid, settings: Settings) -> np.ndarray:
    """The labels that a cohort row's outline gives its tiles."""
    path, complete, required = row["annotation_path"], row["annotation_complete"], pd.notna(row["metastasis"])
    return label_tiles(path, slide, grid, settings.outlines, complete, required=required)
