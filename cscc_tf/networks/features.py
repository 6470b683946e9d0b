"""The feature cache: every tile is encoded once, for all folds, trials and methods."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cohorts.errors import InputError
from cohorts.files import atomic
from cscc_tf.core.executor import Executor
from cscc_tf.core.hashes import digest
from cscc_tf.core.settings import Settings
from cscc_tf.networks.encoder import Encoder
from cscc_tf.networks.engine import encode
from cscc_tf.networks.hardware import Precision, feature_precision
from cscc_tf.networks.survey import SurveyedSlide, survey_slides, tiles_key
from cscc_tf.slides.reader import SlideError, SlideSource
from cscc_tf.slides.rescan import rescanned
from cscc_tf.slides.tiles import TileSpec, open_tiles

RESCANNED_TILES = 8


@dataclass(frozen=True, eq=False)
class SlideFeatures(SurveyedSlide):
    path: Path

    @property
    def features(self) -> np.memmap:
        """A float16 row per tile of the grid, mapped from disk anew on each use. A lost tile's is NaN."""
        return np.load(self.path, mmap_mode="r")

    @property
    def usable(self) -> np.ndarray:
        return ~np.isnan(self.features[:, 0])


@dataclass(frozen=True)
class FeatureStore:
    """One encoder's features, a file per slide, named by everything that they depend on."""

    encoder: Encoder
    spec: TileSpec
    precision: Precision
    folder: Path

    @classmethod
    def of_encoder(cls, encoder: Encoder, spec: TileSpec, settings: Settings) -> "FeatureStore":
        return cls(encoder, spec, feature_precision(settings.precision), settings.cache_folder / "features")

    @classmethod
    def of_backbone(cls, backbone: str, spec: TileSpec, settings: Settings) -> "FeatureStore":
        return cls.of_encoder(Encoder.of_backbone(backbone, spec.size, settings), spec, settings)

    def path(self, slide: SurveyedSlide) -> Path:
        tiles = tiles_key(slide.fingerprint, slide.source, self.spec)
        grid = zlib.crc32(slide.grid.xy.tobytes())
        return self.folder / f"{digest(tiles, grid, self.encoder.identity, self.precision)}.npy"

    def get(self, slide: SurveyedSlide) -> SlideFeatures:
        """A slide's features, computed now if they are not stored. Raises SlideError."""
        path = self.path(slide)
        if not path.exists():
            engine = self.encoder.engine(self.spec.size, self.precision)
            with open_tiles(slide.source, self.spec, slide.grid) as tiled:
                features = encode(engine, tiled.read, np.arange(len(slide.grid)), np.float16)
                tiled.check_losses(int(np.isnan(features[:, 0]).sum()))
            if np.isinf(features).any():
                raise InputError("The backbone's features are too large to store. Choose another backbone.")
            save_array(path, features)
        return SlideFeatures(slide.source, slide.fingerprint, slide.grid, slide.stain, path)

    def shifts_path(self, slide: SurveyedSlide) -> Path:
        return self.path(slide).with_suffix(".shifts.npy")

    def shifts(self, slide: SurveyedSlide) -> np.ndarray:
        """How the features of a few of the slide's tiles would move if it were scanned again."""
        path = self.shifts_path(slide)
        if not path.exists():
            count = min(RESCANNED_TILES, (len(slide.grid) + 1) // 2)
            chosen = (2 * np.arange(count) + 1) * len(slide.grid) // (2 * count)
            with open_tiles(slide.source, self.spec, slide.grid) as tiled:

                def read(number: int) -> np.ndarray | None:
                    tile = tiled.read(chosen[number])
                    return None if tile is None else rescanned(tile, number)

                moved = encode(self.encoder.engine(self.spec.size, self.precision), read, np.arange(count))
            moved -= self.get(slide).features[chosen]
            save_array(path, moved[~np.isnan(moved[:, 0])].astype(np.float16))
        return np.load(path)

    def fill(self, slides: Sequence[SurveyedSlide], executor: Executor) -> list[SlideFeatures | SlideError]:
        """`get` for many slides. One that fails does not stop the others."""
        return executor.map(self._attempt, slides, label="Encoding slides")

    def _attempt(self, slide: SurveyedSlide) -> SlideFeatures | SlideError:
        try:
            return self.get(slide)
        except SlideError as error:
            return error


def save_array(path: Path, array: np.ndarray) -> None:
    """`np.save`, but atomic, and through Python's own writing, which says so when the disk is full."""
    with atomic(path) as partial, partial.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
        file.write(np.ascontiguousarray(array).data)


def encode_slides(
    sources: Sequence[SlideSource],
    spec: TileSpec,
    backbone: str | Encoder,
    settings: Settings,
    executor: Executor,
) -> list[SlideFeatures | SlideError]:
    """Each slide's features from a backbone or a model's own encoder, or why it has none."""
    encoder = Encoder.of_backbone(backbone, spec.size, settings) if isinstance(backbone, str) else backbone
    surveys = survey_slides(sources, spec, settings, executor)
    readable = [slide for slide in surveys if not isinstance(slide, SlideError)]
    encoded = iter(FeatureStore.of_encoder(encoder, spec, settings).fill(readable, executor))
    return [slide if isinstance(slide, SlideError) else next(encoded) for slide in surveys]
