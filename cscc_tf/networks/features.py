"""The feature cache: a tile is encoded when a result first needs it, for all folds, trials and methods."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from cohorts.errors import InputError
from cohorts.files import atomic
from cscc_tf.core.cache import cached_array, mapped_array
from cscc_tf.core.executor import Executor
from cscc_tf.core.hashes import digest
from cscc_tf.core.settings import Settings
from cscc_tf.core.threads import map_slides
from cscc_tf.networks.encoder import Encoder
from cscc_tf.networks.engine import Read, encode
from cscc_tf.networks.hardware import Precision
from cscc_tf.networks.reduced import study_precision
from cscc_tf.networks.survey import SurveyedSlide, survey_slides, tiles_key
from cscc_tf.slides.reader import SlideError, SlideSource
from cscc_tf.slides.rescan import rescanned
from cscc_tf.slides.tiles import TileSpec

RESCANNED_TILES = 8

Part = tuple[np.ndarray, np.ndarray]
"""Some tiles of a slide by their rising indices, and a row of features for each."""


@dataclass(frozen=True, eq=False)
class SlideFeatures(SurveyedSlide):
    path: Path

    @property
    def features(self) -> np.memmap:
        """A float16 row per tile of the grid, mapped from disk anew on each use. A lost tile's is NaN."""
        return mapped_array(self.path)

    @property
    def usable(self) -> np.ndarray:
        return ~np.isnan(self.features[:, 0])


@dataclass(frozen=True)
class FeatureStore:
    """One encoder's features in one precision, in files named by everything that they depend on.

    A slide has one file for all its tiles, or a folder of parts. No file changes once it is written, so any
    number of processes may share the cache. What is stored changes the time of a result, never its value.
    """

    encoder: Encoder
    spec: TileSpec
    precision: Precision
    folder: Path

    @classmethod
    def of_backbone(cls, spec: TileSpec, settings: Settings, executor: Executor) -> "FeatureStore":
        """The store of the settings' backbone. A worker chooses the precision, since it may have a GPU."""
        encoder = Encoder.of_backbone(settings.backbone, spec.size, settings)
        precision = executor.run(partial(study_precision, encoder, spec.size), settings.precision)
        return cls(encoder, spec, precision, settings.cache_folder / "features")

    @property
    def name(self) -> str:
        """The same for any two stores that give a tile the same features."""
        return digest(self._identity, self.spec.model_dump(mode="json"), self.precision)

    def path(self, slide: SurveyedSlide, size: int | None = None) -> Path:
        """The file for all of a slide's tiles, at their full size or shrunken to `size`."""
        return self._path(slide, f"{size}px." if size else "")

    def shifts_path(self, slide: SurveyedSlide, among: np.ndarray) -> Path:
        return self._path(slide, f"shifts-{zlib.crc32(among.astype('<i8').tobytes()):08x}.")

    def rows(self, slide: SurveyedSlide, tiles: np.ndarray, size: int | None = None) -> np.ndarray:
        """The float16 features of these tiles, shrunken first if a `size` is given. A lost tile's are NaN.

        Those that are not stored are encoded now.
        """
        path = self.path(slide, size)
        if (whole := cached_array(path)) is not None:
            return np.asarray(whole[tiles])
        parts = _stored_parts(path)
        missing = _missing(tiles, parts)
        if len(missing) or not parts:
            features = self._encode_tiles(slide, missing, size)
            # A lost tile is tried again next time: the fault may have been the drive's.
            if (readable := ~np.isnan(features[:, 0])).sum() == len(slide.grid):
                save_array(path, features)
            elif readable.any():
                _save_part(path, missing[readable], features[readable])
            parts.append((missing, features))
        return _gathered(tiles, parts)

    def get(self, slide: SurveyedSlide) -> SlideFeatures:
        """The features of every tile. Raises SlideError if too many are lost."""
        path, tiles = self.path(slide), np.arange(len(slide.grid))
        if cached_array(path) is None:
            features = self.rows(slide, tiles)
            if lost := int(np.isnan(features[:, 0]).sum()):
                with slide.open(self.spec) as tiled:
                    tiled.check_losses(lost)
            if cached_array(path) is None:
                save_array(path, features)
        return SlideFeatures(slide.source, slide.fingerprint, slide.grid, slide.stain, path)

    def shifts(self, slide: SurveyedSlide, among: np.ndarray) -> np.ndarray:
        """How the features of a few tiles `among` these would move if the slide were scanned again."""
        path = self.shifts_path(slide, among)
        if (stored := cached_array(path)) is not None:
            return np.array(stored)
        count = min(RESCANNED_TILES, (len(among) + 1) // 2)
        chosen = among[(2 * np.arange(count) + 1) * len(among) // (2 * count)]
        with slide.open(self.spec) as tiled:

            def read(number: int) -> np.ndarray | None:
                tile = tiled.read(chosen[number])
                return None if tile is None else rescanned(tile, number)

            moved = self._encode(read, np.arange(count), None) - self.rows(slide, chosen)
        save_array(path, shifts := moved[~np.isnan(moved[:, 0])])
        return shifts

    def fill(
        self, sources: Sequence[SlideSource], settings: Settings, executor: Executor
    ) -> list[SlideFeatures | SlideError]:
        """The features of every tile of each slide, or why it has none."""
        surveys = survey_slides(sources, self.spec, settings, executor)
        return map_slides(executor, self._attempt, surveys, "Encoding slides")

    def _attempt(self, slide: SurveyedSlide | SlideError) -> SlideFeatures | SlideError:
        try:
            return slide if isinstance(slide, SlideError) else self.get(slide)
        except SlideError as error:
            return error

    @cached_property
    def _identity(self) -> str:
        return self.encoder.int8_identity if self.precision == "int8" else self.encoder.identity

    def _path(self, slide: SurveyedSlide, kind: str) -> Path:
        tiles = tiles_key(slide.fingerprint, slide.source, self.spec)
        key = digest(tiles, zlib.crc32(slide.grid.xy.tobytes()), self._identity)
        return self.folder / f"{key}.{kind}{self.precision}.npy"

    def _encode_tiles(self, slide: SurveyedSlide, tiles: np.ndarray, size: int | None) -> np.ndarray:
        with slide.open(self.spec) as tiled:
            return self._encode(partial(tiled.read, size=size), tiles, size)

    def _encode(self, read: Read, tiles: np.ndarray, size: int | None) -> np.ndarray:
        engine = self.encoder.engine(size or self.spec.size, self.precision, many=size is not None)
        features = encode(engine, read, tiles, np.float16)
        if np.isinf(features).any():
            raise InputError("The backbone's features are too large to store. Choose another backbone.")
        return features


def save_array(path: Path, array: np.ndarray) -> None:
    """`np.save`, but atomic, and through Python's own writing, which says so when the disk is full."""
    with atomic(path) as temporary, temporary.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
        file.write(np.ascontiguousarray(array).data)


def _save_part(whole: Path, tiles: np.ndarray, features: np.ndarray) -> None:
    stem = whole.with_suffix(".parts") / digest(tiles.tolist())
    save_array(stem.with_suffix(".npy"), features)
    save_array(stem.with_suffix(".tiles.npy"), tiles)


def _stored_parts(whole: Path) -> list[Part]:
    indices = sorted(whole.with_suffix(".parts").glob("[!.]*.tiles.npy"))
    pairs = [
        (cached_array(path), cached_array(path.with_name(path.name.replace(".tiles", ""))))
        for path in indices
    ]
    return [(tiles, features) for tiles, features in pairs if tiles is not None and features is not None]


def _missing(tiles: np.ndarray, parts: Sequence[Part]) -> np.ndarray:
    return np.setdiff1d(tiles, np.concatenate([tiles[:0], *(stored for stored, _ in parts)]))


def _gathered(tiles: np.ndarray, parts: Sequence[Part]) -> np.ndarray:
    rows = np.empty((len(tiles), parts[0][1].shape[1]), np.float16)
    for stored, features in parts:
        here = np.isin(tiles, stored)
        rows[here] = features[np.searchsorted(stored, tiles[here])]
    return rows
