"""Telling tissue from glass, marker pen and black borders in a low-resolution overview.

As in CLAM (Lu et al. 2021), tissue is what is saturated, cleaned by morphology.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cscc_tf.slides.ink import dark_marks, pen_marks
from cscc_tf.slides.morphology import closed, window_count
from cscc_tf.slides.pyramid import WHITE, Mask, Pixels

# Glass is flat over a patch, bright, and at most lightly tinted.
GLASS_PATCH = 4
GLASS_RANGE = 4
GLASS_DARKEST = 130
GLASS_TINT = 0.2
GLASS_MIN_SHARE = 0.005
GLASS_SAMPLE = 50_000
# Stained pixels with fewer stained neighbours than this in a 7 x 7 window are dust.
DUST_WINDOW, DUST_NEIGHBOURS = 7, 7
# A tile with more pen, black or damage than this is left out.
MAX_FAULT_SHARE = 0.25
# In a greyscale image, tissue lets through less than this share of the light that glass does.
GREY_TISSUE = 0.9


@dataclass(frozen=True)
class Masks:
    tissue: Mask
    pen: Mask
    dark: Mask
    """Black borders, black ink and the edges of the coverslip."""


def find_masks(overview: Pixels, min_saturation: int, gap: int) -> Masks:
    """Classify an RGB overview. Holes narrower than `gap` pixels, such as fat cells, are tissue."""
    red, green, blue = white_balanced(overview, glass_colour(overview))
    brightest = np.maximum(np.maximum(red, green), blue)
    chroma = brightest - np.minimum(np.minimum(red, green), blue)
    stained = chroma * np.uint16(255) > brightest * np.uint16(min_saturation)
    dark = dark_marks(brightest, chroma, green, stained)
    stained &= ~dark
    pen = pen_marks(red, green, blue, stained)
    stained &= window_count(stained, DUST_WINDOW) > DUST_NEIGHBOURS
    return Masks(closed(stained, gap), pen, dark)


def unstained_tissue(overview: Pixels, gap: int) -> Mask:
    """The tissue of a greyscale overview, which has no saturation to go by."""
    return closed(overview[..., 1] < GREY_TISSUE * glass_colour(overview)[1], gap)


def glass_colour(overview: Pixels) -> NDArray[np.float64]:
    """The colour of empty glass; white when the tissue reaches every edge."""
    rows, columns = overview.shape[0] // GLASS_PATCH, overview.shape[1] // GLASS_PATCH
    step = 1 + int((rows * columns / GLASS_SAMPLE) ** 0.5)
    within = [
        overview[y : rows * GLASS_PATCH : step * GLASS_PATCH, x : columns * GLASS_PATCH : step * GLASS_PATCH]
        for y, x in np.ndindex(GLASS_PATCH, GLASS_PATCH)
    ]
    patches = np.stack(within).reshape(len(within), -1, 3)
    colours = patches[0]
    darkest, brightest = colours.min(1), colours.max(1)
    flat = np.ptp(patches, axis=0).max(1) <= GLASS_RANGE
    scanned = darkest < WHITE - 1
    glass = colours[flat & scanned & (darkest >= np.maximum(GLASS_DARKEST, (1 - GLASS_TINT) * brightest))]
    if len(glass) <= GLASS_MIN_SHARE * len(colours):
        return np.full(3, float(WHITE))
    return np.median(glass, axis=0)


def white_balanced(image: Pixels, glass: NDArray[np.float64]) -> list[Pixels]:
    """The three channels, scaled so that the glass is white."""
    return [
        (np.minimum(image[..., channel], level) * np.uint16(-(-WHITE * 256 // level)) >> 8).astype(np.uint8)
        for channel, level in enumerate(map(int, glass))
    ]
