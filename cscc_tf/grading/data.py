"""A cohort made ready for grading: a bag per slide, from its tiles or from a ready-made .h5 file."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import or_
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cohorts.errors import InputError
from cohorts.problems import quoted, refuse
from cohorts.seen import Seen, duplicate_slides
from cscc_tf.core.executor import Executor
from cscc_tf.core.hashes import digest
from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.core.settings import Settings
from cscc_tf.grading.bags import Bag, Stored, graph_of, make_bag, with_graphs
from cscc_tf.grading.h5 import BagFile, read_bag
from cscc_tf.grading.metrics import codes
from cscc_tf.grading.threads import map_slides
from cscc_tf.networks.encoder import Encoder
from cscc_tf.networks.features import SlideFeatures, encode_slides
from cscc_tf.networks.survey import slide_sources
from cscc_tf.networks.weights import pretraining_seen
from cscc_tf.slides.reader import SlideError, SlideSource, open_slide
from cscc_tf.slides.tiles import TileSpec

TILE_SIZE = 448


@dataclass(frozen=True)
class FeatureSource:
    """What made a set of features. Ready-made bags have no `spec` or `encoder`, and may have no `name`."""

    name: str
    width: int
    spec: TileSpec | None = None
    encoder: Encoder | None = None
    seen: Seen = Seen()
    """Whom the encoder learnt from, if cscc-tf trained it."""


@dataclass(frozen=True, eq=False)
class GradeData:
    """Nothing here is learnt from the cohort, so all folds share it."""

    cohort: pd.DataFrame
    """The rows of usable slides, with a `fingerprint` column."""
    bags: list[Bag]
    """One for each of those rows."""
    excluded: dict[str, str]
    source: FeatureSource
    cache: Path

    @property
    def key(self) -> str:
        """Names the usable slides' content, so that a resumed study does not mix folds of other features."""
        return digest([bag.key for bag in self.bags])

    def of(self, patients: Collection[str], options: GradeOptions) -> list[Bag]:
        """These patients' graded slides with their graphs, in an order independent of the table's."""
        wanted = set(patients)
        own = (bag for bag in self.bags if bag.patient in wanted and bag.grade >= 0)
        return self.linked(sorted(own, key=lambda bag: (bag.key, bag.slide)), options)

    def linked(
        self, bags: Sequence[Bag], options: GradeOptions, executor: Executor | None = None
    ) -> list[Bag]:
        self.require_positions(bags, options)
        return with_graphs(bags, options, self.cache, executor)

    @staticmethod
    def require_positions(bags: Sequence[Bag], options: GradeOptions) -> None:
        if graph_of(options) and (unplaced := [bag.slide for bag in bags if bag.xy is None]):
            raise InputError(
                f"The bags of {quoted(unplaced)} have no `coords`, which the slide graph needs. Export them "
                "with coordinates, or use a model without a graph, such as --set grade.model=abmil."
            )


def tile_spec(settings: Settings) -> TileSpec:
    return TileSpec.of(settings, TILE_SIZE, "none", reject_flat=True)


def has_bags(cohort: pd.DataFrame) -> bool:
    """Whether the features are ready-made. They cannot be mixed with features that are made here."""
    named = cohort.features_path.notna()
    if named.any() and not named.all():
        raise InputError(
            f"Some slides have ready-made features, but {quoted(cohort.slide[~named])} have none. Features "
            "of two encoders cannot be mixed: fill in the features column on every row, or on none."
        )
    return bool(named.any())


def prepare(
    cohort: pd.DataFrame, settings: Settings, executor: Executor, source: FeatureSource | None = None
) -> GradeData:
    """Read or encode every slide, as a trained model's `source` did if one is given.

    A slide that cannot be used is excluded, with the reason. The result may then hold no slide at all.
    """
    own_encoder = source and source.encoder and cohort.path.notna().all()
    if not own_encoder and has_bags(cohort):
        found, source = _read_bags(cohort, settings, executor, source)
    else:
        found, source = _encode(cohort, settings, executor, source)
    excluded = {
        name: str(item)
        for name, item in zip(cohort.slide, found, strict=True)
        if isinstance(item, SlideError)
    }
    files = [item for item in found if not isinstance(item, SlideError)]
    rows = cohort[~cohort.slide.isin(excluded)].assign(
        fingerprint=[f.fingerprint or f.bag.key for f in files]
    )
    grades, depths = codes(rows.grade), tumour_depths(rows)
    bags = [
        replace(file.bag, patient=patient or "", grade=int(grade), depth=float(depth))
        for file, patient, grade, depth in zip(files, rows.patient_id, grades, depths, strict=True)
    ]
    return GradeData(rows, bags, excluded, source, settings.cache_folder)


def prepare_training(cohort: pd.DataFrame, settings: Settings, executor: Executor) -> GradeData:
    """`prepare` for the graded slides, refusing what no model could be trained on."""
    data = prepare(graded_rows(cohort), settings, executor)
    require_slides(data)
    refuse_copies(data)
    data.linked(data.bags, settings.grade, executor)  # here, the graphs are built by every worker at once
    return data


def refuse_copies(data: GradeData) -> None:
    """The same features under two patients would put one slide on both sides of a split."""
    copies = duplicate_slides(data.cohort, [bag.key for bag in data.bags])
    refuse(data.cohort.attrs.get("table", "The cohort"), copies)


def require_slides(data: GradeData) -> None:
    if not data.bags:
        reasons = "\n".join(f"  {name}: {reason}" for name, reason in list(data.excluded.items())[:5])
        raise InputError(f"No slide with a grade can be used. `cscc check` lists the problems.\n{reasons}")


def graded_rows(cohort: pd.DataFrame) -> pd.DataFrame:
    """The rows with a grade. Each gets its tumour's thickness, which may be stated on a row that leaves."""
    thickness = cohort.thickness_mm.groupby(cohort.tumour_id.to_numpy()).transform("first")
    return cohort.assign(thickness_mm=thickness)[cohort.grade.notna()]


def tumour_depths(cohort: pd.DataFrame) -> pd.Series:
    """The depth target of each of the `graded_rows`: NaN for a slide that shows no tumour."""
    return cohort.thickness_mm.astype(float).where(codes(cohort.grade) != 0)


def _encode(
    cohort: pd.DataFrame, settings: Settings, executor: Executor, source: FeatureSource | None
) -> tuple[list[BagFile | SlideError], FeatureSource]:
    if source is None:
        spec = tile_spec(settings)
        encoder = Encoder.of_backbone(settings.backbone, spec.size, settings)
    elif source.spec and source.encoder:
        spec, encoder = source.spec, source.encoder
    else:
        raise InputError(
            "This model was trained on ready-made bags, so it cannot encode slides. Name .h5 files from the "
            "same encoder, or a table with a features column."
        )
    name = f"cscc-tf-{digest(encoder.identity, spec.model_dump(mode='json'))}"
    slides = encode_slides(slide_sources(cohort), spec, encoder, settings, executor)
    found = map_slides(executor, _bag_of_slide, zip(cohort.slide, slides, strict=True), "Reading features")
    width = next((len(item.bag.mean) for item in found if not isinstance(item, SlideError)), 0)
    return found, source or FeatureSource(name, width, spec, encoder, pretraining_seen(settings))


def _bag_of_slide(item: tuple[str, SlideFeatures | SlideError]) -> BagFile | SlideError:
    name, slide = item
    if isinstance(slide, SlideError):
        return slide
    usable = slide.usable
    if not usable.any():
        return SlideError(f"{slide.source.path}: none of its tiles can be read. Copy the file again.")
    features = Stored.of(slide.features, None if usable.all() else np.flatnonzero(usable))
    bag = make_bag(name, features, slide.grid.xy[usable], slide.grid.extent, stain=slide.stain)
    return BagFile(bag, "", slide.fingerprint, "px")


def _read_bags(
    cohort: pd.DataFrame, settings: Settings, executor: Executor, source: FeatureSource | None
) -> tuple[list[BagFile | SlideError], FeatureSource]:
    rows = zip(cohort.slide, cohort.features_path, slide_sources(cohort), strict=True)
    found = map_slides(executor, partial(_bag_of_file, settings.cache_folder), rows, "Reading bags")
    files = [item for item in found if not isinstance(item, SlideError)]
    if source is not None:
        return [item if isinstance(item, SlideError) else _matching(item, source) for item in found], source
    width = _unanimous({file.bag.slide: len(file.bag.mean) for file in files}, "features per tile", 0)
    name = _unanimous(
        {file.bag.slide: file.encoder for file in files if file.encoder}, "as their encoder", ""
    )
    return found, FeatureSource(name, width, seen=reduce(or_, (file.encoder_seen for file in files), Seen()))


def _bag_of_file(cache: Path, item: tuple[str, Path, SlideSource]) -> BagFile | SlideError:
    name, path, source = item
    try:
        file = read_bag(name, path, cache)
    except SlideError as error:
        return error
    if file.unit == "um" and source.path:
        with suppress(SlideError), open_slide(source) as slide:
            return replace(file, bag=replace(file.bag, zoom=1 / slide.mpp))
    return file


def _matching(file: BagFile, source: FeatureSource) -> BagFile | SlideError:
    """A bag for a trained model. One that cscc-tf encoded for the model itself must say so."""
    remedy = "Name the slide itself." if source.encoder else "Extract its features as for training."
    if (width := len(file.bag.mean)) != source.width:
        return SlideError(
            f"Its bag has {width:,} features per tile, and the model needs {source.width:,}. {remedy}"
        )
    if file.encoder != source.name and (source.encoder or (file.encoder and source.name)):
        return SlideError(
            f"Its bag was made by {file.encoder or 'an unknown encoder'}, not by the model's {source.name}. "
            f"{remedy}"
        )
    return file


def _unanimous(by_slide: dict[str, Any], what: str, default: Any) -> Any:
    usual = next(iter(Counter(by_slide.values()).most_common(1)), (default,))[0]
    if odd := [f"{slide} ({value})" for slide, value in by_slide.items() if value != usual]:
        raise InputError(
            f"Most bags have {usual} {what}, but not {quoted(odd)}. Extract all features with one encoder."
        )
    return usual
