"""Marker pen and black borders in a white-balanced overview.

Colour alone cannot decide: basophilic tumour can be as blue as a pen, and blood as red. So a colour
that could be either counts as ink only in a connected stroke, part of which is surely ink.
"""

from collections.abc import Sequence
from types import EllipsisType

import numpy as np

from cscc_tf.slides.morphology import solid, window_count
from cscc_tf.slides.pyramid import Mask, Pixels

# (brightest channel, chroma), out of 255, below which a pixel is black, grey, or possibly black ink.
BLACK, GREY, DIM = (50, 30), (170, 8), (100, 45)
# Shares of the slide's usual tissue brightness. Only ink over tissue, or a fold, is darker.
UNDER_BLACK_INK, UNDER_COLOURED_INK = 0.33, 0.45
# Green minus red. H&E absorbs green most; it passes zero only when it is very blue or has a colour cast.
NEVER_TISSUE, GREENISH, BLUEISH, PINK, RED = 45, 15, -15, -30, -110
# Blue minus green.
MIN_BLUE_INK, MAX_RED_INK = 60, 30
# Ink on bare glass changes by no more than a step between neighbours, throughout a window.
SMOOTH_STEP, SMOOTH_WINDOW = 6, 5
# A pen's line is wider than this many pixels. The ink on a surgical margin is not.
STROKE_WIDTH = 9
MIN_SURE_SHARE = 0.03
SAMPLE = 100_000
# Violet is as haematoxylin is, and orange or brown as melanin is. In grey levels: the least that blue
# exceeds green and red by in violet ink, and that green exceeds blue by in warm ink.
VIOLET_OVER_GREEN, VIOLET_OVER_RED, WARM = 45, -10, 25
# Grainy violet counts only if it is this dense in green, and absorbs less than this share as much blue.
PURE_VIOLET, DENSE_GREEN = 0.33, 105
GRAIN_STEP, EVEN_SHARE = 12, 0.75
# Optical density of each grey level, in fiftieths; and how far a stroke's own varies from its median.
DENSITY = np.rint(-50 * np.log(np.arange(256).clip(4) / 255)).astype(np.int16)
INK_VARIATION = 0.25
BARE_PERCENTILE = 30


def dark_marks(brightest: Pixels, chroma: Pixels, green: Pixels, stained: Mask) -> Mask:
    """Black borders, black ink and the grey edges of the coverslip."""
    black, grey, dim = ((brightest < light) & (chroma < colour) for light, colour in (BLACK, GREY, DIM))
    too_dark = dim & (brightest < int(UNDER_BLACK_INK * _usual(brightest, stained & ~black)))
    return black | grey | strokes(dim, too_dark, green)


def pen_marks(red: Pixels, green: Pixels, blue: Pixels, stained: Mask) -> Mask:
    cyan = np.subtract(green, red, dtype=np.int16)
    bluer = np.subtract(blue, green, dtype=np.int16)
    possible = (cyan > GREENISH) | ((cyan > BLUEISH) & (bluer > MIN_BLUE_INK))
    scarlet = (cyan < RED) & (bluer < MAX_RED_INK)
    possible |= scarlet
    possible |= (cyan > PINK) & (red < int(UNDER_COLOURED_INK * _usual(red, stained)))
    slide_is_pink = _usual(cyan, stained) < PINK
    sure = cyan > (GREENISH if slide_is_pink else NEVER_TISSUE)
    marks = (cyan > NEVER_TISSUE) | strokes(possible, sure, green)
    violet = (bluer > VIOLET_OVER_GREEN) & (bluer + cyan > VIOLET_OVER_RED) & ~marks
    pure = violet & (green < DENSE_GREEN)
    pure[pure] = DENSITY[blue[pure]] < PURE_VIOLET * DENSITY[green[pure]]
    warm = (bluer < -WARM) & ~marks
    on_glass = (
        _smooth(violet, green) | _grainy(pure, green),
        _smooth(warm, blue) | _grainy(warm, blue),
        solid(scarlet & marks, SMOOTH_WINDOW),
    )
    for seeds in filter(np.any, on_glass):
        marks |= _followed((red, green, blue), seeds, stained)
    return marks


def strokes(possible: Mask, sure: Mask, green: Pixels) -> Mask:
    """The connected areas of `possible` that in part are `sure`, or smooth as ink is over bare glass."""
    return _seeded(possible, _smooth(possible, green) | solid(sure & possible, STROKE_WIDTH))


def _followed(channels: Sequence[Pixels], seeds: Mask, stained: Mask) -> Mask:
    """The strokes of the ink whose colour on glass the `seeds` show, followed over the tissue.

    Ink adds its optical density to what lies beneath. So inked tissue is at least as dense as the ink in
    every channel, and its hue has moved from that of bare tissue towards the ink's.
    """
    ink = np.array([_usual(DENSITY[channel[seeds]]) for channel in channels])
    hue, slack = ink - ink.mean(), INK_VARIATION * ink + 4
    dense, bare_ink, shift = stained.copy(), stained.copy(), np.zeros(seeds.shape, np.float32)
    for channel, own, spare, weight in zip(channels, ink, slack, hue / (hue @ hue), strict=True):
        density = DENSITY[channel]
        dense &= density >= own - spare
        bare_ink &= np.abs(density - np.int16(own)) <= spare
        shift += density * np.float32(weight)
    tissue = shift[stained & ~bare_ink]
    bare = np.percentile(tissue[:: 1 + len(tissue) // SAMPLE], BARE_PERCENTILE) if len(tissue) else 0
    inked = dense & (shift > max(bare, 0) + 0.6)
    # Single nuclei can pass both tests, and would join the stroke to tissue far from it.
    mostly = window_count(inked | (bare_ink & (shift > 1 - INK_VARIATION)), SMOOTH_WINDOW)
    return _seeded(seeds | (mostly > SMOOTH_WINDOW**2 // 2), seeds)


def _grainy(possible: Mask, channel: Pixels) -> Mask:
    """The wide parts of `possible` that are more even than tissue, if less so than smooth ink."""
    wide = solid(possible, STROKE_WIDTH)
    if not wide.any():
        return wide
    return wide & (window_count(_even(channel, GRAIN_STEP), STROKE_WIDTH) > EVEN_SHARE * STROKE_WIDTH**2)


def _smooth(possible: Mask, channel: Pixels) -> Mask:
    """The parts of `possible` that are as even as ink is over bare glass."""
    return solid(possible & _even(channel, SMOOTH_STEP), SMOOTH_WINDOW) if possible.any() else possible


def _even(channel: Pixels, step: int) -> Mask:
    """The pixels within `step` grey levels of those above them and to their left."""
    even = np.ones(channel.shape, bool)
    even[1:] &= np.abs(np.subtract(channel[1:], channel[:-1], dtype=np.int16)) <= step
    even[:, 1:] &= np.abs(np.subtract(channel[:, 1:], channel[:, :-1], dtype=np.int16)) <= step
    return even


def _seeded(possible: Mask, seeds: Mask) -> Mask:
    """The connected areas of `possible` of which enough are `seeds`."""
    if not seeds.any():
        return seeds
    from scipy.ndimage import label  # Slow to import, and most slides have no ink.

    areas, count = label(possible)
    sure_pixels, pixels = (np.bincount(areas[mask], minlength=count + 1) for mask in (seeds, possible))
    return np.asarray((sure_pixels > MIN_SURE_SHARE * pixels)[areas])


def _usual(values: np.ndarray, where: Mask | EllipsisType = ...) -> float:
    """The median, of a sample if there are many."""
    chosen = values[where]
    return float(np.median(chosen[:: 1 + len(chosen) // SAMPLE])) if len(chosen) else 0.0
