"""Slides that OpenSlide opens. Their blocks are decoded directly where that gives the same pixels."""

import threading
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import openslide
from defusedxml import ElementTree
from PIL import Image
from tifffile import COMPRESSION, TiffFile, TiffPage

from cscc_tf.slides.pyramid import WHITE, Gaps, Level, Pixels, Pyramid
from cscc_tf.slides.source import DamagedRegion, SlideError, undecodable, unreadable
from cscc_tf.slides.stored_levels import StoredLevel, gaps_of, unpadded, usable_levels
from cscc_tf.slides.tiff_blocks import CACHE_BYTES, BlockFile, BlockImage, is_plain_colour
from cscc_tf.slides.tiff_scale import described_mpp

# Formats whose levels are plain TIFF pages: no overlapping tiles or stitching.
PLAIN_TIFF_VENDORS = ("aperio", "generic-tiff")
# Aperio's JPEG 2000 in YCbCr stays with OpenSlide, which converts its colours.
DIRECT_CODECS = {
    COMPRESSION[name]
    for name in ("JPEG", "APERIO_JP2000_RGB", "NONE", "LZW", "DEFLATE", "ADOBE_DEFLATE", "ZSTD")
}
# QuPath crops these to their scanned area. A sparse TIFF has bounds too, but is shown whole.
CROPPED_VENDORS = ("mirax", "leica")
TRIAL_SIDE = 256
_CACHE = openslide.OpenSlideCache(CACHE_BYTES)


class RecoveringHandle:
    """An OpenSlide handle fails for good after one bad tile, so this one replaces itself."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._alone = threading.Lock()
        self.current = self._open()
        self._downsamples = self.current.level_downsamples

    def _open(self) -> openslide.OpenSlide:
        slide = openslide.OpenSlide(self._path)
        slide.set_cache(_CACHE)
        return slide

    def _reopen(self) -> openslide.OpenSlide:
        try:
            return self._open()
        except openslide.OpenSlideError as error:
            raise unreadable(self._path, error) from None

    def read(self, level: int, x: int, y: int, width: int, height: int) -> Pixels:
        corner = round(x * self._downsamples[level]), round(y * self._downsamples[level])
        try:
            return _on_white(self.current.read_region(corner, level, (width, height)))
        except openslide.OpenSlideError:
            pass
        # The fault may have been another thread's. Only a handle that no one else uses can tell.
        with self._alone:
            fresh = self._reopen()
            try:
                region = fresh.read_region(corner, level, (width, height))
            except openslide.OpenSlideError as error:
                raise undecodable(self._path, error) from None
            # The failed handle closes when the last thread lets go of it.
            self.current = fresh
        return _on_white(region)

    def close(self) -> None:
        self.current.close()


def open_with_openslide(path: Path) -> Pyramid:
    if openslide.OpenSlide.detect_format(path) == "leica":
        _check_leica(path)
    with ExitStack() as stack:
        handle = stack.enter_context(closing(RecoveringHandle(path)))
        slide = handle.current
        properties = dict(slide.properties)
        vendor = properties[openslide.PROPERTY_NAME_VENDOR]
        dimensions, profile = slide.dimensions, slide.color_profile
        levels = [Level(by, partial(handle.read, index)) for index, by in enumerate(slide.level_downsamples)]
        mpp, gaps = _mpp(properties), None
        if vendor in PLAIN_TIFF_VENDORS:
            file = stack.enter_context(closing(BlockFile(path)))
            sizes = reversed(list(zip(slide.level_dimensions, levels, strict=True)))
            with TiffFile(path) as tiff:
                levels, gaps = _tiff_levels(tiff, file, dict(sizes), vendor)
                mpp = mpp if vendor == "aperio" else described_mpp(tiff) or mpp
        bounds = properties if vendor in CROPPED_VENDORS else {}
        return Pyramid(
            format=vendor,
            dimensions=dimensions,
            levels=tuple(levels),
            mpp=mpp,
            icc_profile=profile.tobytes() if profile else None,
            offset=(
                int(bounds.get(openslide.PROPERTY_NAME_BOUNDS_X, 0)),
                int(bounds.get(openslide.PROPERTY_NAME_BOUNDS_Y, 0)),
            ),
            gaps=gaps,
            properties=properties,
            close=stack.pop_all().close,
        )


def _check_leica(path: Path) -> None:
    """OpenSlide crashes the whole process on a bright-field scan that names no objective."""
    with TiffFile(path) as tiff:
        collection = ElementTree.fromstring(tiff.pages.first.description).find("{*}collection")
    for image in () if collection is None else collection.iterfind("{*}image"):
        view = image.find("{*}view")
        is_macro = view is not None and all(
            view.get(key) == collection.get(key) for key in ("sizeX", "sizeY")
        )
        is_bright_field = image.findtext(".//{*}illuminationSource") == "brightfield"
        if is_bright_field and not is_macro and not image.findtext(".//{*}objective"):
            raise SlideError(
                f"{path}: this Leica file names no objective, so it cannot be opened. Export it again."
            )


def _mpp(properties: dict[str, str]) -> tuple[float, float] | None:
    across = properties.get(openslide.PROPERTY_NAME_MPP_X)
    down = properties.get(openslide.PROPERTY_NAME_MPP_Y, across)
    return (float(across), float(down)) if across and down else None


def _tiff_levels(
    tiff: TiffFile, file: BlockFile, theirs: dict[tuple[int, int], Level], vendor: str
) -> tuple[list[Level], Gaps | None]:
    """OpenSlide's levels, given by size, decoded directly where possible; and the gaps in level 0."""
    tiled = [page for page in tiff.pages if isinstance(page, TiffPage) and page.is_tiled]
    pages = {(page.imagewidth, page.imagelength): page for page in reversed(tiled)}
    stored = []
    for size in sorted(theirs, reverse=True):
        page, level = pages[size], theirs[size]
        image = BlockImage(file, [page])
        direct = is_plain_colour(page) and page.compression in DIRECT_CODECS and _same_pixels(image, level)
        stored.append(StoredLevel(image, level.downsample, None if direct else level.read))
    stored = unpadded(stored)
    if vendor != "aperio" or not any(level.image.empty.any() for level in stored):
        return usable_levels(stored), gaps_of(stored)
    # Aperio's encoder can spoil the blocks above an empty one. OpenSlide rebuilds them all from level 0,
    # so only the blocks as they are stored can show what a gap in level 0 held.
    rebuilt = [
        Level(each.downsample, theirs[each.image.width, each.image.height].read) for each in stored[1:]
    ]
    return stored[0].levels + rebuilt, gaps_of([replace(level, read=None) for level in stored])


def _same_pixels(image: BlockImage, level: Level) -> bool:
    """Compare one block, which catches a writer whose tags misstate its colour space."""
    [(x, y)] = image.detailed_blocks(1)
    width = min(TRIAL_SIDE, image.block_width, image.width - x)
    height = min(TRIAL_SIDE, image.block_height, image.height - y)
    try:
        direct = image.read(x, y, width, height)[..., :3].astype(np.int16)
        theirs = level.read(x, y, width, height)[..., :3]
    except DamagedRegion:
        return False
    if level.downsample.is_integer():
        return bool((direct == theirs).all())
    # At a fractional downsample OpenSlide interpolates between pixels, so only colour can be compared.
    return bool(np.abs((direct - theirs).mean((0, 1))).max() < 2)


def _on_white(region: Image.Image) -> Pixels:
    pixels = np.asarray(region)
    if pixels[..., 3].min() == 255:
        return pixels
    return np.asarray(Image.alpha_composite(Image.new("RGBA", region.size, (WHITE,) * 4), region))
