"""A slide at a known physical scale, in sRGB. Positions are level-0 pixels from the top left."""

import math
from functools import cache, partial
from pathlib import Path
from typing import Self

import numpy as np
from PIL import ImageCms

from cscc_tf.slides.colour import ColourMap, for_images, to_srgb, without_spare_byte
from cscc_tf.slides.fields import PictureIndex, joined_fields, mirrored, picture_fields
from cscc_tf.slides.formats import open_pyramid
from cscc_tf.slides.pyramid import Mask, Pixels, Positions, Pyramid
from cscc_tf.slides.resizing import Box
from cscc_tf.slides.sampling import read_overview, read_square
from cscc_tf.slides.source import DamagedRegion, NoScale, SlideError, SlideSource, bad_profile
from cscc_tf.slides.tiff_scale import PLAUSIBLE_MPP

__all__ = ["DamagedRegion", "Slide", "SlideError", "SlideSource", "open_slide"]

MAX_PIXEL_ASPECT = 1.02
MAX_SIDE = 1_000_000
MAX_AREA_MM2 = 20_000
GIVE_MPP = (
    "Give its microns per pixel in the table's `mpp` column (or, for `init` and `predict`, with --mpp)."
)


class Slide:
    """An open slide. Threads may share it."""

    def __init__(self, source: SlideSource, pyramid: Pyramid, scattered: bool = False) -> None:
        self._pyramid = pyramid
        self.path = Path(source.path)
        self.scattered = scattered
        self.format = pyramid.format
        self.properties = pyramid.properties
        """OpenSlide's properties; empty for OME-TIFF."""
        self.dimensions = pyramid.dimensions
        """Width and height of level 0."""
        self.offset = pyramid.offset
        """Where QuPath counts from: the corner of the scanned area of a MIRAX or Leica slide, or that of a
        core's array, which is negative. Else (0, 0)."""
        self.is_plain = pyramid.pictures is not None
        """Whether this is a plain image, cut tiles or a core, and not a scanner's whole slide."""
        self.pictures = np.array([[0, 0, *self.dimensions]]) if pyramid.pictures is None else pyramid.pictures
        """Left, top, right and bottom of each picture. Only cut tiles have several."""
        self._index = PictureIndex(self.pictures)
        self._joined = cache(partial(joined_fields, self.pictures))
        self.mpp = _scale(source, pyramid.mpp)
        """Microns per level-0 pixel."""
        self.file_mpp = pyramid.mpp[0] if pyramid.mpp else None
        """The scale that the file states, which the source may have overridden."""
        if len(self.pictures) == 1:
            _check_size(self.path, self.dimensions, self.mpp)
        self.to_srgb = _colour_map(self.path, pyramid.icc_profile)
        """What the file's ICC profile does to colours, if it has one."""
        self._convert = for_images(self.to_srgb, not scattered) if self.to_srgb else None

    def read(self, x: int, y: int, extent: int, size: int) -> Pixels:
        """The square of `extent` level-0 pixels at (x, y) as RGB, `size` a side. Raises DamagedRegion."""
        return without_spare_byte(self._in_srgb(self.read_raw(x, y, extent, size)))

    def read_raw(self, x: int, y: int, extent: int, size: int) -> Pixels:
        """As `read`, but RGBX and in the scanner's own colours."""
        return read_square(self._pyramid.levels, int(x), int(y), int(extent), size)

    def read_tile(self, x: int, y: int, extent: int, size: int, *, in_srgb: bool = False) -> Pixels:
        """As `read_raw`, for a model: a picture that is smaller than the tile is mirrored to fill it."""
        pixels = self.read_raw(x, y, extent, size)
        touched = self.pictures[self._index.touching(x, y, x + 1, y + 1)]
        filled = touched[0, 2:] - (x, y) if len(touched) else np.array([extent, extent])
        if filled.min() < extent and self._joined(extent) is None:
            # Resampling blends the last pixel with the white beyond it.
            width, height = np.where(filled < extent, filled * size // extent - (size != extent), size).clip(
                1
            )
            pixels = mirrored(pixels[:height, :width], size)
        return self._in_srgb(pixels) if in_srgb else pixels

    def fields(self, extent: int) -> tuple[Positions, Positions]:
        """The corners of the tiles that cover the pictures, and a number that those of one picture share."""
        joined = self._joined(extent)
        return (
            picture_fields(self.pictures, extent) if joined is None else (joined, np.zeros(len(joined), int))
        )

    def overview(self, field: Box, size: tuple[int, int]) -> tuple[Pixels, Mask]:
        """A field of level 0 as RGB of `size`, and where it is damaged. Damaged parts are white."""
        pixels = np.empty((size[1], size[0], 3), np.uint8)
        damaged = np.zeros(pixels.shape[:2], bool)
        for place, part, lost in read_overview(self._pyramid.levels, field, size):
            pixels[place], damaged[place] = without_spare_byte(self._in_srgb(part)), lost
        if (gaps := self._pyramid.gaps) and (absent := self.absent(field, size)).any():
            for place, part, _ in read_overview(gaps.levels, field, size):
                np.copyto(pixels[place], self._in_srgb(part)[..., :3], where=absent[place][..., None])
        return pixels, damaged

    def absent(self, field: Box, size: tuple[int, int]) -> Mask:
        """The pixels of that overview which only a reduced level holds. Tiles are white there."""
        gaps = self._pyramid.gaps
        return gaps.mask(field, size) if gaps else np.zeros(size[::-1], bool)

    def _in_srgb(self, pixels: Pixels) -> Pixels:
        return self._convert(pixels) if self._convert else pixels

    def close(self) -> None:
        self._pyramid.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_slide(source: SlideSource, *, scattered: bool = False) -> Slide:
    """Open a slide, or raise SlideError. Its label and macro images are never decoded.

    `scattered` is for holding many slides open: the same pixels, with no memory kept per slide.
    """
    pyramid = open_pyramid(Path(source.path))
    try:
        return Slide(source, pyramid, scattered)
    except SlideError:
        pyramid.close()
        raise


def _scale(source: SlideSource, in_file: tuple[float, float] | None) -> float:
    stated = in_file if source.mpp is None else (source.mpp, source.mpp)
    if stated is None:
        raise NoScale(f"{source.path}: the file does not state its scale. {GIVE_MPP}")
    low, high = PLAUSIBLE_MPP
    if not all(low <= mpp <= high for mpp in stated):
        whose = "the file's scale" if source.mpp is None else "the given scale"
        raise NoScale(
            f"{source.path}: {whose}, {stated[0]:.4g} µm per pixel, is not that of a slide scan "
            f"(20x is about 0.5, 40x about 0.25). {GIVE_MPP}"
        )
    if max(stated) > MAX_PIXEL_ASPECT * min(stated):
        raise SlideError(
            f"{source.path}: the file's pixels are not square ({stated[0]:.4g} by {stated[1]:.4g} µm). "
            f"Export it with square pixels. If the file is wrong: {GIVE_MPP}"
        )
    return math.sqrt(stated[0] * stated[1])


def _check_size(path: Path, dimensions: tuple[int, int], mpp: float) -> None:
    width, height = dimensions
    if max(dimensions) > MAX_SIDE or width * height * (mpp / 1000) ** 2 > MAX_AREA_MM2:
        raise SlideError(
            f"{path}: {width:,} x {height:,} pixels of {mpp:.4g} µm exceed the limit of {MAX_SIDE:,} pixels "
            f"a side and {MAX_AREA_MM2:,} mm². Check its scale, or export the tissue alone."
        )


def _colour_map(path: Path, icc_profile: bytes | None) -> ColourMap | None:
    try:
        return to_srgb(icc_profile) if icc_profile else None
    except (OSError, ImageCms.PyCMSError) as error:
        raise bad_profile(path, error) from None
