"""The inputs of a bag model: a bag per slide, from its tiles or from a ready-made .h5 file."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import or_
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.outcome import GRADE
from cohorts.problems import quoted, refuse
from cohorts.seen import Seen, duplicate_slides
from cscc_tf.core.executor import Executor
from cscc_tf.core.hashes import digest
from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.core.settings import Settings
from cscc_tf.core.threads import map_slides
from cscc_tf.methods.bags.bag import Bag, Stored, make_bag, with_graphs
from cscc_tf.methods.bags.h5 import BagFile, read_bag
from cscc_tf.methods.base import Inputs
from cscc_tf.networks.encoder import Encoder
from cscc_tf.networks.features import FeatureStore, SlideFeatures
from cscc_tf.networks.hardware import Precision
from cscc_tf.networks.reduced import model_precision
from cscc_tf.networks.survey import slide_sources
from cscc_tf.networks.weights import pretraining_seen
from cscc_tf.slides.reader import SlideError, SlideSource, open_slide
from cscc_tf.slides.source import NoTissue
from cscc_tf.slides.tiles import TileSpec
from cscc_tf.slides.unseen import UnseenTissue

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
    precision: Precision = "float32"
    """The arithmetic of the encoder."""


@dataclass(frozen=True, eq=False, kw_only=True)
class BagInputs(Inputs):
    bags: list[Bag]
    """One for each row of `cohort`."""
    source: FeatureSource
    cache: Path

    def of(self, cohort: Cohort, options: GradeOptions) -> list[Bag]:
        """The usable slides of `cohort` with their graphs, in an order independent of the table's."""
        wanted = set(cohort.rows.slide)
        own = sorted((bag for bag in self.bags if bag.slide in wanted), key=lambda bag: (bag.key, bag.slide))
        return with_graphs(own, options, self.cache)

    @property
    def unplaced(self) -> int:
        return sum(bag.xy is None for bag in self.bags)

    def contents(self, cohort: Cohort) -> list[str]:
        keys = {bag.slide: bag.key for bag in self.bags}
        return (
            super().contents(cohort)
            if self.encoder_seen is None
            else [keys[name] for name in cohort.rows.slide]
        )

    def rejected(self) -> dict[str, UnseenTissue]:
        return {bag.slide: bag.unseen for bag in self.bags}

    def mean_features(self) -> dict[str, np.ndarray]:
        return {bag.slide: bag.mean for bag in self.bags}

    def tile_counts(self) -> dict[str, int]:
        return {bag.slide: bag.tiles for bag in self.bags}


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
    cohort: Cohort, settings: Settings, executor: Executor, source: FeatureSource | None = None
) -> BagInputs:
    """Read or encode every slide, as a trained model's `source` did if one is given.

    A slide that cannot be used is excluded, with the reason. The result may then hold no slide at all.
    """
    rows = cohort.rows
    own_encoder = source and source.encoder and rows.path.notna().all()
    read = _read_bags if not own_encoder and has_bags(rows) else _encode
    found, source = read(rows, settings, executor, source)
    results = dict(zip(rows.slide, found, strict=True))
    excluded = {name: str(item) for name, item in results.items() if isinstance(item, SlideError)}
    files = {name: item for name, item in results.items() if not isinstance(item, SlideError)}
    usable = cohort.without(excluded).with_fingerprints(
        {n: f.fingerprint or f.bag.key for n, f in files.items()}
    )
    labels = zip(files.values(), usable.rows.patient_id, usable.codes, tumour_depths(usable), strict=True)
    bags = [
        replace(f.bag, patient=who or "", label=int(code), depth=float(mm)) for f, who, code, mm in labels
    ]
    return BagInputs(
        cohort=usable,
        excluded=excluded,
        without_tissue=[name for name, item in results.items() if isinstance(item, NoTissue)],
        key=digest([bag.key for bag in bags]),
        encoder_seen=source.seen if read is _read_bags else None,
        bags=bags,
        source=source,
        cache=settings.cache_folder,
    )


def prepare_cases(
    cohort: Cohort, settings: Settings, executor: Executor, source: FeatureSource | None = None
) -> BagInputs:
    """`prepare` for the slides that count for the outcome, refusing what no study could use."""
    inputs = prepare(_with_thickness(cohort).cases, settings, executor, source).require_slides()
    # The same features under two patients would put one slide on both sides of a split.
    refuse(str(cohort), duplicate_slides(inputs.cohort.rows, [bag.key for bag in inputs.bags]))
    return inputs


def _with_thickness(cohort: Cohort) -> Cohort:
    """Each row with its tumour's thickness, which may be stated on a row that does not count."""
    rows = cohort.rows
    return replace(
        cohort, rows=rows.assign(thickness_mm=rows.groupby("tumour_id").thickness_mm.transform("first"))
    )


def tumour_depths(cohort: Cohort) -> pd.Series:
    """Each slide's depth target: its tumour's thickness, or NaN for a slide that shows no tumour."""
    depths = _with_thickness(cohort).rows.thickness_mm.astype(float)
    return depths.where(cohort.codes != 0) if cohort.outcome == GRADE else depths


def _encode(
    cohort: pd.DataFrame, settings: Settings, executor: Executor, source: FeatureSource | None
) -> tuple[list[BagFile | SlideError], FeatureSource]:
    if source is None:
        store = FeatureStore.of_backbone(tile_spec(settings), settings, executor)
    elif source.spec and source.encoder:
        precision = executor.run(partial(model_precision, source.precision), settings.precision)
        store = FeatureStore(source.encoder, source.spec, precision, settings.cache_folder / "features")
    else:
        raise InputError(
            "This model was trained on ready-made bags, so it cannot encode slides. Name .h5 files from the "
            "same encoder, or a table with a features column."
        )
    spec, encoder, precision = store.spec, store.encoder, store.precision
    name = (
        f"cscc-tf-{digest(encoder.identity, spec.model_dump(mode='json'))}{'-int8' * (precision == 'int8')}"
    )
    slides = store.fill(slide_sources(cohort), settings, executor)
    found = map_slides(executor, _bag_of_slide, zip(cohort.slide, slides, strict=True), "Reading features")
    width = next((len(item.bag.mean) for item in found if not isinstance(item, SlideError)), 0)
    return found, source or FeatureSource(name, width, spec, encoder, pretraining_seen(settings), precision)


def _bag_of_slide(item: tuple[str, SlideFeatures | SlideError]) -> BagFile | SlideError:
    name, slide = item
    if isinstance(slide, SlideError):
        return slide
    usable = slide.usable
    if not usable.any():
        return SlideError(f"{slide.source.path}: none of its tiles can be read. Copy the file again.")
    features = Stored.of(slide.features, None if usable.all() else np.flatnonzero(usable))
    grid = slide.grid
    bag = make_bag(
        name, features, grid.xy[usable], grid.extent, stain=slide.stain, unseen=grid.unseen(~usable)
    )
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
