"""The feature cache: every tile is encoded once, for all folds, trials and methods."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np

from cohorts.errors import InputError
from cohorts.files import atomic, write_text
from cscc_tf.core.cache import cached_array, mapped_array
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
        return mapped_array(self.path)

    @property
    def precision(self) -> str:
        """The arithmetic that computed the features, which the file's name states."""
        return self.path.suffixes[-2].removeprefix(".")

    @property
    def usable(self) -> np.ndarray:
        return ~np.isnan(self.features[:, 0])


def precision_of(slides: Iterable[SlideFeatures]) -> str:
    """The precision of these slides' features, or both if workers of two kinds computed them."""
    return " and ".join(sorted({slide.precision for slide in slides}))


@dataclass(frozen=True)
class FeatureStore:
    """One encoder's features, a file per slide, named by everything that they depend on.

    `precision` is the setting. With `auto`, the first machine to need a slide uses its own best precision,
    and leaves a note of it. All other machines and later runs then read that same file.
    """

    encoder: Encoder
    spec: TileSpec
    precision: str
    folder: Path

    @classmethod
    def of_encoder(cls, encoder: Encoder, spec: TileSpec, settings: Settings) -> "FeatureStore":
        return cls(encoder, spec, settings.precision, settings.cache_folder / "features")

    @classmethod
    def of_backbone(cls, backbone: str, spec: TileSpec, settings: Settings) -> "FeatureStore":
        return cls.of_encoder(Encoder.of_backbone(backbone, spec.size, settings), spec, settings)

    def path(self, slide: SurveyedSlide) -> Path:
        return self._path(self._key(slide))

    def get(self, slide: SurveyedSlide) -> SlideFeatures:
        """A slide's features, computed now if they are not stored. Raises SlideError."""
        path = self._stored(self._key(slide), partial(self._features, slide))
        return SlideFeatures(slide.source, slide.fingerprint, slide.grid, slide.stain, path)

    def shifts_path(self, slide: SurveyedSlide) -> Path:
        return self._path(f"{self._key(slide)}.shifts")

    def shifts(self, slide: SurveyedSlide) -> np.ndarray:
        """How the features of a few of the slide's tiles would move if it were scanned again."""
        return np.array(
            mapped_array(self._stored(f"{self._key(slide)}.shifts", partial(self._shifts, slide)))
        )

    def fill(self, slides: Sequence[SurveyedSlide], executor: Executor) -> list[SlideFeatures | SlideError]:
        """`get` for many slides. One that fails does not stop the others."""
        return executor.map(self._attempt, slides, label="Encoding slides")

    def _attempt(self, slide: SurveyedSlide) -> SlideFeatures | SlideError:
        try:
            return self.get(slide)
        except SlideError as error:
            return error

    def _key(self, slide: SurveyedSlide) -> str:
        tiles = tiles_key(slide.fingerprint, slide.source, self.spec)
        return digest(tiles, zlib.crc32(slide.grid.xy.tobytes()), self.encoder.identity)

    def _noted(self, key: str) -> Path | None:
        """The file that an earlier use of `auto` chose."""
        note = self.folder / f"{key}.auto"
        used = note.read_text("ascii", "replace") if self.precision == "auto" and note.is_file() else None
        return self.folder / f"{key}.{used}.npy" if used in get_args(Precision) else None

    def _path(self, key: str) -> Path:
        return self._noted(key) or self.folder / f"{key}.{feature_precision(self.precision)}.npy"

    def _stored(self, key: str, compute: Callable[[Precision], np.ndarray]) -> Path:
        """The path of a whole array for `key`, which is computed here if there is none."""
        if (path := self._noted(key)) and cached_array(path) is not None:
            return path
        precision = feature_precision(self.precision)
        path = self.folder / f"{key}.{precision}.npy"
        if cached_array(path) is None:
            save_array(path, compute(precision))
        if self.precision == "auto":
            write_text(self.folder / f"{key}.auto", precision)
        return path

    def _features(self, slide: SurveyedSlide, precision: Precision) -> np.ndarray:
        engine = self.encoder.engine(self.spec.size, precision)
        with open_tiles(slide.source, self.spec, slide.grid) as tiled:
            features = encode(engine, tiled.read, np.arange(len(slide.grid)), np.float16)
            tiled.check_losses(int(np.isnan(features[:, 0]).sum()))
        if np.isinf(features).any():
            raise InputError("The backbone's features are too large to store. Choose another backbone.")
        return features

    def _shifts(self, slide: SurveyedSlide, precision: Precision) -> np.ndarray:
        count = min(RESCANNED_TILES, (len(slide.grid) + 1) // 2)
        chosen = (2 * np.arange(count) + 1) * len(slide.grid) // (2 * count)
        engine, stored = self.encoder.engine(self.spec.size, precision), self.get(slide)
        with open_tiles(slide.source, self.spec, slide.grid) as tiled:

            def read(number: int) -> np.ndarray | None:
                tile = tiled.read(chosen[number])
                return None if tile is None else rescanned(tile, number)

            moved = encode(engine, read, np.arange(count))
            # Features of another precision would add their rounding to the shift.
            same = stored.precision == precision
            moved -= stored.features[chosen] if same else encode(engine, tiled.read, chosen)
        return moved[~np.isnan(moved[:, 0])].astype(np.float16)


def save_array(path: Path, array: np.ndarray) -> None:
    """`np.save`, but atomic, and through Python's own writing, which says so when the disk is full."""
    with atomic(path) as temporary, temporary.open("wb") as file:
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
