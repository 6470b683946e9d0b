"""Per-tile values drawn over a slide. Pillow and NumPy only, since `predict` draws these for every slide."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageColor, ImageDraw, ImageFilter
from shapely.geometry.base import BaseGeometry

from cscc_tf.core.options.report import ReportOptions
from cscc_tf.reports.maps.canvas import Backdrop, ColourBar, Key, backdrop, draw_mark, framed
from cscc_tf.slides.tiles import TileGrid

__all__ = ["Backdrop", "Line", "Mark", "backdrop", "category_map", "heatmap", "marked", "rejected_marks"]

Floats = NDArray[np.float64]

# Every 15th colour of viridis (van der Walt and Smith, CC0).
_ANCHORS = (
    "440154 481769 472a7a 433d84 3d4e8a 355e8d 2e6d8e 297b8e 23898e "
    "1f978b 21a585 2eb37c 46c06f 65cb5e 89d548 b0dd2f d8e219 fde725"
)
_RGB = np.frombuffer(bytes.fromhex(_ANCHORS), np.uint8).reshape(-1, 3)
VIRIDIS = (
    np.rint([np.interp(range(256), range(0, 256, 15), part) for part in _RGB.T]).astype(np.uint8).T.copy()
)
OUTLINE = "#00b140"
_REJECTED = {
    "pen": ("pen", "#d55e00"),
    "dark": ("black or edge", "#8c564b"),
    "blur": ("blurred", "#0072b2"),
    "flat": ("no texture", "#56b4e9"),
    "unreadable": ("damaged", "#e6002e"),
}


@dataclass(frozen=True)
class Mark:
    """Tiles without a value, crossed out or filled, and counted in the legend."""

    label: str
    xy: NDArray[np.int64]
    colour: str
    style: str = "cross"


@dataclass(frozen=True)
class Line:
    """The edge of an area in level-0 pixels, named in the legend."""

    label: str
    shape: BaseGeometry
    colour: str


def rejection_look(reason: str) -> tuple[str, str]:
    """The short label and the colour of tiles that were left out for this reason."""
    return _REJECTED.get(reason, (reason, "#7b8794"))


def rejected_marks(grid: TileGrid) -> list[Mark]:
    """The tiles that the tiler left out, by reason."""
    styles = {reason: rejection_look(reason) for reason in grid.rejected}
    return [Mark(label, grid.rejected[reason], colour) for reason, (label, colour) in styles.items()]


def shown_values(values: Floats, mode: str, cutoff: float, band: tuple[float, float] | None) -> Floats:
    """Where each value falls on the colour scale, from 0 to 1. NaN is not drawn."""
    if mode == "percentile":
        ranks = pd.Series(values).rank()
        return ((ranks - 0.5) / ranks.count()).to_numpy()
    if mode == "binary":
        return np.where(np.isnan(values), np.nan, values >= cutoff)
    if mode == "extremes" and band:
        return np.where((values >= band[0]) & (values <= band[1]), np.nan, values)
    return values


def heatmap(
    under: Backdrop,
    xy: ArrayLike,
    extent: float,
    values: ArrayLike,
    *,
    title: str,
    options: ReportOptions,
    cutoff: float | None = None,
    band: tuple[float, float] | None = None,
    marks: Sequence[Mark | Line] = (),
    outline: BaseGeometry | None = None,
) -> Image.Image:
    """Colour the tiles at `xy` by values from 0 to 1, in the mode that `options` names. NaN is left clear.

    `cutoff` is marked on the colour bar and splits the binary mode. `band` is what `extremes` hides.
    """
    split = options.binary_cutoff if cutoff is None else cutoff
    shown = shown_values(np.asarray(values, float), options.heatmap, split, band)
    drawn = ~np.isnan(shown)
    levels = (255 * shown[drawn].clip(0, 1)).round()
    level, cover = _rasterise(under, np.reshape(xy, (-1, 2))[drawn], extent, levels)
    if options.blur:
        level = _smoothed(level, cover, options.blur * extent * under.scale)
    image = _blend(under.image, VIRIDIS[np.asarray(level)], cover, options.opacity)
    keys = _annotate(image, under, extent, marks, outline, options.opacity)
    if options.heatmap == "binary":
        low, high = ("#" + bytes(colour).hex() for colour in VIRIDIS[[0, -1]])
        sides = [Key(f"below {split:.3g}", low), Key(f"{split:.3g} or above", high)]
        return framed(image, under, title, sides + keys)
    title += ", rank within this slide" if options.heatmap == "percentile" else ""
    return framed(image, under, title, keys, _colour_bar(options.heatmap, cutoff, band))


def category_map(
    under: Backdrop,
    xy: ArrayLike,
    extent: float,
    labels: Sequence[str | None] | NDArray[np.str_],
    colours: Mapping[str, str],
    *,
    title: str,
    options: ReportOptions,
    marks: Sequence[Mark | Line] = (),
    outline: BaseGeometry | None = None,
) -> Image.Image:
    """Colour the tiles at `xy` by label. A label that is not in `colours` is left clear."""
    codes = pd.Index(list(colours)).get_indexer(pd.Index(labels, dtype=object))
    level, cover = _rasterise(under, np.reshape(xy, (-1, 2))[codes >= 0], extent, codes[codes >= 0])
    palette = np.array([ImageColor.getrgb(colour) for colour in colours.values()], np.uint8)
    image = _blend(under.image, palette[np.asarray(level)], cover, options.opacity)
    keys = [Key(f"{label} ({(codes == code).sum():,})", colours[label]) for code, label in enumerate(colours)]
    return framed(
        image, under, title, keys + _annotate(image, under, extent, marks, outline, options.opacity)
    )


def marked(
    under: Backdrop, extent: float, *, options: ReportOptions, marks: Sequence[Mark | Line]
) -> Image.Image:
    """The slide with marks and lines, and no tile values."""
    image = under.image.copy()
    return framed(image, under, "", _annotate(image, under, extent, marks, None, options.opacity))


def _rasterise(
    under: Backdrop, xy: ArrayLike, extent: float, levels: NDArray
) -> tuple[Image.Image, Image.Image]:
    """The level (0 to 255) at each pixel, and where there is one."""
    canvas = Image.new("LA", under.image.size)
    draw = ImageDraw.Draw(canvas)
    for box, level in zip(under.boxes(xy, extent), levels.astype(int).tolist(), strict=True):
        draw.rectangle(box, (level, 255))
    return canvas.getchannel("L"), canvas.getchannel("A")


def _smoothed(level: Image.Image, cover: Image.Image, sigma: float) -> Image.Image:
    """Average over scored tiles only, so that the glass does not pull the tissue's edge towards zero."""
    blur = ImageFilter.GaussianBlur(sigma)
    total, weight = (np.asarray(image.filter(blur), np.float32) for image in (level, cover))
    # Eight bits cannot hold the average around a lone tile, which therefore keeps its own value.
    average = np.where(weight >= 32, 255 * total / np.maximum(weight, 1), np.asarray(level))
    return Image.fromarray(average.clip(0, 255).round().astype(np.uint8))


def _blend(image: Image.Image, colours: NDArray[np.uint8], cover: Image.Image, opacity: float) -> Image.Image:
    return Image.composite(Image.fromarray(colours), image, cover.point(lambda value: round(value * opacity)))


def _annotate(
    image: Image.Image,
    under: Backdrop,
    extent: float,
    marks: Sequence[Mark | Line],
    outline: BaseGeometry | None,
    opacity: float,
) -> list[Key]:
    """Draw the marks and the outline on `image`, and return their legend."""
    draw, keys = ImageDraw.Draw(image, "RGBA"), []
    for mark in (mark for mark in marks if isinstance(mark, Mark) and len(mark.xy)):
        colour = mark.colour + (f"{round(255 * opacity):02x}" if mark.style == "fill" else "")
        for box in under.boxes(mark.xy, extent):
            draw_mark(draw, box, colour, mark.style)
        keys.append(Key(f"{mark.label} ({len(mark.xy):,})", mark.colour, mark.style))
    lines = [mark for mark in marks if isinstance(mark, Line)]
    lines += [] if outline is None else [Line("outline", outline, OUTLINE)]
    for line in (line for line in lines if not line.shape.is_empty):
        # Pillow's time grows with a line's length, even outside the picture.
        edge = shapely.transform(line.shape.boundary, under.pixels).simplify(0.4, preserve_topology=False)
        for part in shapely.get_parts(shapely.clip_by_rect(edge, -4, -4, image.width + 4, image.height + 4)):
            points = shapely.get_coordinates(part).ravel().tolist()
            draw.line(points, line.colour, max(2, max(image.size) // 300))
        keys.append(Key(line.label, line.colour, "line"))
    return keys


def _colour_bar(mode: str, cutoff: float | None, band: tuple[float, float] | None) -> ColourBar:
    if mode == "percentile":
        return ColourBar(VIRIDIS, [(0, "lowest"), (1, "highest"), (0.5, "median")])
    hidden = np.isnan(shown_values(np.linspace(0, 1, len(VIRIDIS)), mode, 0, band))
    ticks = [(0.0, "0"), (1.0, "1")]
    ticks += [] if cutoff is None else [(cutoff, f"cut-off {cutoff:.3g}")]
    ticks += [(value, f"{value:g}") for value in band or (0.25, 0.5, 0.75)]
    return ColourBar(np.where(hidden[:, None], 255, VIRIDIS).astype(np.uint8), ticks)
