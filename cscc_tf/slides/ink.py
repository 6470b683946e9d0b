"""Marker pen and black borders in a white-balanced overview.

Colour alone cannot decide: basophilic tumour can be as blue as a pen, and blood as red. So a colour
that could be either counts as ink only in a connected stroke, part of which is surely ink.
"""

import numpy as np

from cscc_tf.slides.morphology import solid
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


def dark_marks(brightest: Pixels, chroma: Pixels, green: Pixels, stained: Mask) -> Mask:
    """Black borders, black ink and the grey edges of the coverslip."""
    black, grey, dim = ((brightest < light) & (chroma < colour) for light, colour in (BLACK, GREY, DIM))
    too_dark = dim & (brightest < int(UNDER_BLACK_INK * _usual(brightest, stained & ~black)))
    return black | grey | strokes(dim, too_dark, green)


def pen_marks(red: Pixels, green: Pixels, blue: Pixels, stained: Mask) -> Mask:
    cyan = np.subtract(green, red, dtype=np.int16)
    bluer = np.subtract(blue, green, dtype=np.int16)
    possible = (cyan > GREENISH) | ((cyan > BLUEISH) & (bluer > MIN_BLUE_INK))
    possible |= (cyan < RED) & (bluer < MAX_RED_INK)
    possible |= (cyan > PINK) & (red < int(UNDER_COLOURED_INK * _usual(red, stained)))
    slide_is_pink = _usual(cyan, stained) < PINK
    sure = cyan > (GREENISH if slide_is_pink else NEVER_TISSUE)
    return (cyan > NEVER_TISSUE) | strokes(possible, sure, green)


def strokes(possible: Mask, sure: Mask, green: Pixels) -> Mask:
    """The connected areas of `possible` that in part are `sure`, or smooth as ink is over bare glass."""
    smooth = possible.copy()
    smooth[1:] &= np.abs(np.subtract(green[1:], green[:-1], dtype=np.int16)) <= SMOOTH_STEP
    smooth[:, 1:] &= np.abs(np.subtract(green[:, 1:], green[:, :-1], dtype=np.int16)) <= SMOOTH_STEP
    seeds = solid(smooth, SMOOTH_WINDOW) | solid(sure & possible, STROKE_WIDTH)
    if not seeds.any():
        return seeds
    from scipy.ndimage import label  # Slow to import, and most slides have no ink.

    areas, count = label(possible)
    sure_pixels, pixels = (np.bincount(areas[mask], minlength=count + 1) for mask in (seeds, possible))
    return np.asarray((sure_pixels > MIN_SURE_SHARE * pixels)[areas])


def _usual(values: np.ndarray, where: Mask) -> float:
    """The median over the stained part of the slide."""
    chosen = values[where]
    return float(np.median(chosen[:: 1 + len(chosen) // SAMPLE])) if len(chosen) else 0.0
