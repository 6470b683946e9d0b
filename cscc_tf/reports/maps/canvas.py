"""A slide as a picture to draw on, and the frame around it: title, scale bar and legend."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw, ImageFont, ImageOps

from cscc_tf.slides.reader import Slide
from cscc_tf.slides.tiles import TileGrid

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

INK = "#1f2933"
_MARGIN = 0.08
_DESIGN_WIDTH = 720  # the sizes in the frame are for a picture this wide, and grow with it
_LINE = 26


@dataclass(frozen=True)
class Backdrop:
    """Part of a slide. A level-0 position p is at pixel `(p - origin) * scale` of `image`."""

    image: Image.Image
    origin: tuple[float, float]
    scale: float
    mpp: float

    def pixels(self, positions: ArrayLike) -> NDArray[np.float64]:
        return (np.reshape(positions, (-1, 2)) - np.array(self.origin)) * self.scale

    def boxes(self, xy: ArrayLike, extent: float) -> list[list[int]]:
        """Each tile's first and last pixel, at least one pixel even for the smallest."""
        first = self.pixels(xy).round()
        last = np.maximum(first, (self.pixels(xy) + extent * self.scale).round() - 1)
        return np.hstack([first, last]).astype(int).tolist()


@dataclass(frozen=True)
class Key:
    """One entry of a legend. `style` is `fill`, `cross` or `line`."""

    label: str
    colour: str
    style: str = "fill"


@dataclass(frozen=True)
class ColourBar:
    """Colours from left to right, and labelled positions from 0 to 1."""

    colours: NDArray[np.uint8]
    ticks: Sequence[tuple[float, str]]


def backdrop(slide: Slide, grid: TileGrid | None, max_side: int) -> Backdrop:
    """The part of a slide around the grid's tiles or, with no tiles, all of the scanned area."""
    start, end = np.array(slide.offset, float).clip(0), np.array(slide.dimensions, float)
    if grid is not None and len(corners := np.vstack([grid.xy, *grid.rejected.values()])):
        margin = max(grid.extent / 2, _MARGIN * np.ptp(corners, axis=0).max())
        start, end = (
            np.maximum(0, corners.min(0) - margin),
            np.minimum(end, corners.max(0) + grid.extent + margin),
        )
    scale = max_side / (end - start).max()
    width, height = np.maximum(1, ((end - start) * scale).round().astype(int)).tolist()
    pixels, _ = slide.overview((start[0], start[1], end[0], end[1]), (width, height))
    return Backdrop(Image.fromarray(pixels), (start[0], start[1]), scale, slide.mpp)


def draw_mark(draw: ImageDraw.ImageDraw, box: Sequence[float], colour: str, style: str) -> None:
    """A tile or a legend swatch. A box too small for a cross is filled."""
    left, top, right, bottom = box
    if style == "line":
        draw.line([left, (top + bottom) / 2, right, (top + bottom) / 2], colour, 3)
    elif style == "cross" and right - left >= 6:
        width = 1 if right - left < 24 else 2
        draw.rectangle(box, outline=colour, width=width)
        draw.line([left, top, right, bottom], colour, width)
        draw.line([left, bottom, right, top], colour, width)
    else:
        draw.rectangle(box, colour)


def framed(
    image: Image.Image, under: Backdrop, title: str, keys: Sequence[Key], bar: ColourBar | None = None
) -> Image.Image:
    """`image`, drawn over `under`, with a title and scale bar above it and a legend below."""
    width = max(image.size)
    unit = max(0.75, width / _DESIGN_WIDTH)
    line, font = round(_LINE * unit), _font(round(16 * unit))
    places = _flow([font.getlength(key.label) + 1.6 * line for key in keys], width)
    legend_top = line + image.height + line // 4 + (2 * line if bar else 0)
    page = Image.new("RGB", (width, legend_top + line * (places[-1][1] + 1 if places else 0)), "white")
    page.paste(image, ((width - image.width) // 2, line))
    draw = ImageDraw.Draw(page)
    draw.text((0, line / 2), title, INK, font, "lm")
    _scale_bar(draw, under, width, line, font)
    if bar:
        _colour_bar(page, bar, legend_top - 2 * line, line, font)
    for key, (x, row) in zip(keys, places, strict=True):
        y = legend_top + row * line
        draw_mark(draw, [x, y + 0.2 * line, x + 0.6 * line, y + 0.8 * line], key.colour, key.style)
        draw.text((x + 0.85 * line, y + line / 2), key.label, INK, font, "lm")
    return ImageOps.expand(page, (0, 0, line, 0), "white")


def _flow(widths: Sequence[float], limit: int) -> list[tuple[float, int]]:
    """The left edge and the row of each item, set like words in a paragraph."""
    places, x, row = [], 0.0, 0
    for width in widths:
        if x and x + width > limit:
            x, row = 0.0, row + 1
        places.append((x, row))
        x += width
    return places


def scale_bar_length(under: Backdrop, longest: float) -> tuple[float, float]:
    """The longest round length that fits in `longest` pixels: in millimetres, and in pixels."""
    pixels_per_mm = 1000 / under.mpp * under.scale
    power = 10.0 ** math.floor(math.log10(longest / pixels_per_mm))
    length = max((step * power for step in (2, 5) if step * power * pixels_per_mm <= longest), default=power)
    return length, length * pixels_per_mm


def _scale_bar(draw: ImageDraw.ImageDraw, under: Backdrop, width: int, line: int, font: Font) -> None:
    millimetres, pixels = scale_bar_length(under, width / 5)
    draw.rectangle([width - round(pixels), line * 0.42, width - 1, line * 0.58], INK)
    draw.text((width - pixels - line / 4, line / 2), f"{millimetres:g} mm", INK, font, "rm")


def _colour_bar(page: Image.Image, bar: ColourBar, top: int, line: int, font: Font) -> None:
    strip = Image.fromarray(bar.colours[None]).resize((page.width, line * 2 // 3), Image.Resampling.NEAREST)
    page.paste(strip, (0, top))
    draw, taken = ImageDraw.Draw(page), list[tuple[float, float]]()
    for position, label in bar.ticks:
        x, length = position * (page.width - 1), font.getlength(label)
        left = min(max(0, x - length / 2), page.width - length)
        if all(left > end + 4 or left + length < start - 4 for start, end in taken):
            draw.line([x, top, x, top + line * 0.9], INK)
            draw.text((left, top + line * 1.35), label, INK, font, "lm")
            taken.append((left, left + length))


@functools.cache
def _font(size: int) -> Font:
    """Pillow's own font, which has Latin letters only: users' names go in captions instead."""
    return ImageFont.load_default(size)
