"""Slides that OpenSlide opens. Their blocks are decoded directly where that gives the same pixels."""

import threading
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np
import openslide
from defusedxml import ElementTree
from PIL import Image
from tifffile import COMPRESSION, TiffFile, TiffPage

from cscc_tf.slides.pyramid import WHITE, Level, Pixels, Pyramid
from cscc_tf.slides.source import DamagedRegion, SlideError, undecodable, unreadable
from cscc_tf.slides.tiff_blocks import CACHE_BYTES, BlockFile, BlockImage, is_plain_colour

# Formats whose levels are plain TIFF pages: no overlapping tiles, padding or stitching.
PLAIN_TIFF_VENDORS = ("aperio", "generic-tiff")
# Aperio's JPEG 2000 in YCbCr stays with OpenSlide, which converts its colours.
DIRECT_CODECS = {
    COMPRESSION[name]
    for name in ("JPEG", "APERIO_JP2000_RGB", "NONE", "LZW", "DEFLATE", "ADOBE_DEFLATE", "ZSTD")
}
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
        layout = list(zip(slide.level_dimensions, slide.level_downsamples, strict=True))
        images = _block_images(path, stack) if vendor in PLAIN_TIFF_VENDORS else {}
        levels: list[Level] = []
        for index, (size, downsample) in enumerate(layout):
            level = Level(downsample, partial(handle.read, index))
            direct = size in images and _same_pixels(images[size], level)
            levels += images[size].levels(downsample) if direct else [level]
        return Pyramid(
            format=vendor,
            dimensions=dimensions,
            levels=tuple(levels),
            mpp=_mpp(properties),
            icc_profile=profile.tobytes() if profile else None,
            offset=(
                int(properties.get(openslide.PROPERTY_NAME_BOUNDS_X, 0)),
                int(properties.get(openslide.PROPERTY_NAME_BOUNDS_Y, 0)),
            ),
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


def _block_images(path: Path, stack: ExitStack) -> dict[tuple[int, int], BlockImage]:
    file = stack.enter_context(closing(BlockFile(path)))
    with TiffFile(path) as tiff:
        pages = [page for page in tiff.pages if isinstance(page, TiffPage) and is_plain_colour(page)]
        direct = [page for page in reversed(pages) if page.compression in DIRECT_CODECS]
        return {(page.imagewidth, page.imagelength): BlockImage(file, [page]) for page in direct}


def _same_pixels(image: BlockImage, level: Level) -> bool:
    """Compare one block, which catches a writer whose tags misstate its colour space."""
    x, y = image.busiest_block()
    try:
        direct = image.read(x, y, 64, 64)[..., :3].astype(int)
        theirs = level.read(x, y, 64, 64)[..., :3].astype(int)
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
