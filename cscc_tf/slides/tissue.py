"""Telling tissue from glass, marker pen and black borders in a low-resolution overview.

As in CLAM (Lu et al. 2021), tissue is what is saturated, cleaned by morphology.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cscc_tf.slides.pyramid import WHITE, Pixels

Mask = NDArray[np.bool_]

# Glass is flat over a patch, bright, and at most lightly tinted.
GLASS_PATCH = 4
GLASS_RANGE = 4
GLASS_DARKEST = 130
GLASS_TINT = 0.2
GLASS_MIN_SHARE = 0.005
GLASS_SAMPLE = 50_000
# Stained pixels with fewer stained neighbours than this in a 7 x 7 window are dust.
DUST_WINDOW, DUST_NEIGHBOURS = 7, 7
BLACK, BLACK_CHROMA = 50, 30
GREY, GREY_CHROMA = 170, 8
DIM, DIM_CHROMA = 100, 35
# Ink on bare glass changes by no more than this between neighbours, throughout a 5 x 5 window.
INK_STEP, INK_WINDOW = 6, 5
MIN_BARE_INK_SHARE = 0.03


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
    dark = ((brightest < BLACK) & (chroma < BLACK_CHROMA)) | ((brightest < GREY) & (chroma < GREY_CHROMA))
    dark |= strokes((brightest < DIM) & (chroma < DIM_CHROMA), green)
    pen = pen_marks(red, green, blue)
    stained = (chroma * np.uint16(255) > brightest * np.uint16(min_saturation)) & ~dark
    stained &= window_count(stained, DUST_WINDOW) > DUST_NEIGHBOURS
    return Masks(closed(stained, gap), pen, dark)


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


def pen_marks(red: Pixels, green: Pixels, blue: Pixels) -> Mask:
    """Green and cyan are always ink. Blue and red can be basophilic tumour or blood, so must be strokes."""
    cyan = np.subtract(green, red, dtype=np.int16)
    bluer = np.subtract(blue, green, dtype=np.int16)
    greenish, blueish, reddish = cyan > 15, (cyan > -15) & (bluer > 60), (cyan < -110) & (bluer < 30)
    return (cyan > 45) | strokes(greenish | blueish | reddish, green)


def strokes(coloured: Mask, green: Pixels) -> Mask:
    """The connected areas of `coloured` that are smooth in part, as ink is where it runs over glass."""
    if not coloured.any():
        return coloured
    even = coloured.copy()
    even[1:] &= np.abs(np.subtract(green[1:], green[:-1], dtype=np.int16)) <= INK_STEP
    even[:, 1:] &= np.abs(np.subtract(green[:, 1:], green[:, :-1], dtype=np.int16)) <= INK_STEP
    bare = window_count(even, INK_WINDOW) == INK_WINDOW**2
    if not bare.any():
        return bare
    from scipy.ndimage import label  # Slow to import, and most slides have no ink.

    areas, count = label(coloured)
    bare_pixels, pixels = (np.bincount(areas[mask], minlength=count + 1) for mask in (bare, coloured))
    return np.asarray((bare_pixels > MIN_BARE_INK_SHARE * pixels)[areas])


def window_count(mask: Mask, window: int) -> Pixels:
    """How many pixels are set in the odd square window, at most 15 wide, around each pixel."""
    height, width = mask.shape
    padded = np.pad(mask, window // 2).view(np.uint8)
    down = padded[:height].copy()
    for shift in range(1, window):
        down += padded[shift : shift + height]
    counts = down[:, :width].copy()
    for shift in range(1, window):
        counts += down[:, shift : shift + width]
    return counts


def closed(mask: Mask, window: int) -> Mask:
    """Morphological closing. scipy.ndimage does the same, but importing it takes longer than this."""
    margin = window // 2
    grown = window_count(np.pad(mask, margin), window) > 0
    shrunk = window_count(grown, window) == window**2
    return shrunk[margin : margin + mask.shape[0], margin : margin + mask.shape[1]]
