"""Plain images as a slide: one picture, or the cut tiles of a folder or a list, each in its place."""

import math
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from cscc_tf.slides.descriptions import TileList, beside, read_description
from cscc_tf.slides.fields import PictureIndex
from cscc_tf.slides.images import IMAGE_SUFFIXES, TIFF_SUFFIXES, ImageFile, decoded, read_header
from cscc_tf.slides.positions import Position, arrange, named_position
from cscc_tf.slides.pyramid import WHITE, Level, Pixels, Positions, Pyramid
from cscc_tf.slides.resizing import averaged
from cscc_tf.slides.source import DamagedRegion, SlideError

TILES = "tiles"
MAX_IMAGES = 100_000
# Reduced levels let an overview of scattered tiles pass quickly over the glass between them.
LEVEL_STEP, SMALLEST_LEVEL = 8, 256


def open_image(path: Path) -> Pyramid:
    file = read_header(path)
    return _pyramid(file.format, [file], np.zeros((1, 2), np.int64))


def open_folder(folder: Path) -> Pyramid:
    paths = images_in(folder)
    if not paths:
        raise SlideError(f"{folder}: a folder without images cannot be read as a slide. Name a slide's file.")
    return open_images(folder, paths, [None] * len(paths))


def open_list(path: Path) -> Pyramid:
    images = read_description(path, TileList).images
    folder = beside(path, ".")
    paths = [Path(os.path.normpath(folder / image.file)) for image in images]
    return open_images(path, paths, [None if i.x is None or i.y is None else (i.x, i.y) for i in images])


def images_in(folder: Path) -> list[Path]:
    """The visible images of a folder and its subfolders. Raises OSError if one cannot be searched."""

    def fail(error: OSError) -> None:
        raise error

    found: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        found += [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES | TIFF_SUFFIXES]
        _check_count(folder, len(found))
    return sorted(found, key=lambda path: path.parts)


def _check_count(slide: Path, count: int) -> None:
    if count > MAX_IMAGES:
        raise SlideError(f"{slide}: one slide may have {MAX_IMAGES:,} images at most. Divide them.")


def open_images(slide: Path, paths: Sequence[Path], stated: Sequence[Position | None]) -> Pyramid:
    """Images as one `slide`. One without a `stated` position has that in its name, if any."""
    _check_count(slide, len(paths))
    named = [named_position(path) for path in paths]
    panels = [f"{path.parent}/{name}" for path, (name, _) in zip(paths, named, strict=True)]
    positions = [given or own for given, (_, own) in zip(stated, named, strict=True)]
    # Tiles of one slide are often sorted into folders by class. Folders part them only where names repeat.
    places = [(name, position) for (name, _), position in zip(named, positions, strict=True) if position]
    if len(set(places)) == len(places):
        panels = [name if position else "/" for (name, _), position in zip(named, positions, strict=True)]
    files = _headers(paths)
    corners = arrange(np.array([file.size for file in files]), panels, positions)
    # A lone picture fills its slide, as it does when it is named itself.
    return _pyramid(TILES, files, corners if len(files) > 1 else np.zeros_like(corners))


def _headers(paths: Sequence[Path]) -> list[ImageFile]:
    """A damaged image is given the usual size, so that it is counted as lost tissue."""
    sound: dict[Path, ImageFile] = {}
    for path in paths:
        with suppress(DamagedRegion):
            sound[path] = read_header(path)
    sizes = Counter(file.size for file in sound.values() or [read_header(paths[0])])
    usual = sizes.most_common(1)[0][0]
    return [sound.get(path) or ImageFile(path, "", usual, None, 1, ()) for path in paths]


def _pyramid(kind: str, files: Sequence[ImageFile], corners: Positions) -> Pyramid:
    boxes = np.hstack([corners, corners + [file.size for file in files]])
    width, height = boxes[:, 2:].max(0).tolist()
    depth = math.log(max(width, height, SMALLEST_LEVEL) / SMALLEST_LEVEL, LEVEL_STEP)
    factors = [LEVEL_STEP**power for power in range(1 + int(depth) if len(files) > 1 else 1)]
    scales, paint = (
        {file.mpp for file in files if file.format},
        partial(_paint, files, boxes, PictureIndex(boxes)),
    )
    return Pyramid(
        format=kind,
        dimensions=(width, height),
        levels=tuple(Level(factor, partial(paint, factor)) for factor in factors),
        close=lambda: None,
        mpp=scales.pop() if len(scales) == 1 else None,
        pictures=boxes,
        images=tuple(files),
    )


def _paint(
    files: Sequence[ImageFile],
    boxes: Positions,
    index: PictureIndex,
    factor: int,
    x: int,
    y: int,
    width: int,
    height: int,
) -> Pixels:
    """A region of the level that is reduced by `factor`, white where there is no picture."""
    region = np.full((height, width, 4), WHITE, np.uint8)
    touched = index.touching(x * factor, y * factor, (x + width) * factor, (y + height) * factor)
    places = boxes[touched] // factor - (x, y, x, y)
    within = np.clip(places, 0, (width, height, width, height))
    for shown in np.flatnonzero((within[:, 2:] > within[:, :2]).all(1)):
        (left, top, right, bottom), (start, head, end, foot) = within[shown], places[shown].tolist()
        pixels = decoded(file := files[int(touched[shown])])
        if factor > 1:
            pixels = averaged(pixels, (0, 0, *file.size), (end - start, foot - head))
        region[top:bottom, left:right] = pixels[top - head : bottom - head, left - start : right - start]
    return region
