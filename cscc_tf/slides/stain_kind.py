"""Recognising slides that are not H&E. Normalisation would make them look like it, and get them a call."""

import numpy as np

from cscc_tf.slides.macenko import MIN_STAINED_PIXELS, optical_density, white_level
from cscc_tf.slides.pyramid import WHITE, Pixels

BLACK, MIN_BLACK_SHARE = 40, 0.3
# Light through a section leaves some of every colour; a fluorophore gives one or two.
LIT, MAX_LIT_SHARE = 60, 0.1
WHITE_PERCENTILE = 98
STAINED_DENSITY = 0.1
PINK_RATIO, BROWN_RATIO, INK_RATIO = 1.2, 1.1, 1.5
# Shares of the stained pixels. Melanin and old blood are brown too, but lie among much more pink.
MAX_BROWN_PER_PINK = 0.7
MIN_PINK = 0.3
SOME_BROWN = 0.08
# Haematoxylin can hide the eosin of an H&E section, but only where it is denser than this.
PALE_DENSITY = 0.45
# Grey differs between its channels by no more than these levels, or this share of its optical density.
GREY_CHROMA, GREY_SPREAD = 2, 0.15
DARK_FIELD = (
    "the image is light on black, like a fluorescence scan, and not H&E in bright field. Use the tumour's "
    "H&E slide."
)


def is_grey(colours: Pixels) -> bool:
    """Whether RGB pixels have no colour at all."""
    return bool(np.ptp(colours, axis=-1).max() <= GREY_CHROMA)


def is_dark_field(overview: Pixels) -> bool:
    """Whether an image is not lit from behind, as glass and H&E are."""
    step = 1 + max(overview.shape) // 500
    colours = overview[::step, ::step].reshape(-1, 3)
    scanned = colours[colours.min(1) < WHITE]
    black = np.count_nonzero(scanned.max(1) < BLACK)
    lit = np.count_nonzero(scanned.min(1) > LIT)
    on_black = black > MIN_BLACK_SHARE * len(scanned) and lit <= MAX_LIT_SHARE * (len(scanned) - black)
    return bool(on_black or (lit == 0 and len(scanned) > len(colours) / 2))


def why_not_he(colours: Pixels) -> str | None:
    """What is wrong with (n, 3) RGB pixels of tissue, if they are not stained with H&E.

    H&E absorbs green most, DAB blue, and haematoxylin alone red and green alike. Ratios of optical
    density do not depend on the strength of a stain, so faint H&E passes.
    """
    if is_grey(colours):
        return "it is in greyscale"
    channels = colours.T.astype(np.float32)
    white = np.percentile(channels, WHITE_PERCENTILE, axis=1, keepdims=True)
    if white.min() < LIT:
        return "it is dark throughout in one colour, like a fluorescence scan"
    density = np.log(white / np.maximum(channels, 1))
    red, green, blue = stained = density[:, density.max(0) > STAINED_DENSITY]
    if stained.shape[1] < MIN_STAINED_PIXELS:
        return "it holds almost no stain"
    pink = np.mean(green > PINK_RATIO * np.maximum(red, blue))
    brown = np.mean(blue > BROWN_RATIO * np.maximum(red, green))
    if pink < MIN_PINK and np.median(np.ptp(stained, axis=0) / stained.max(0)) < GREY_SPREAD:
        return "it is grey, like dirt or the edge of a coverslip"
    if brown > MAX_BROWN_PER_PINK * pink or (pink < MIN_PINK and brown > SOME_BROWN):
        return f"its stain is {brown:.0%} brown and only {pink:.0%} pink, like immunohistochemistry (IHC)"
    if pink < MIN_PINK and np.median(stained.max(0)) < PALE_DENSITY:
        return "it is pale and shows no eosin, like the counterstain of immunohistochemistry (IHC)"
    return None


def without_ink(colours: Pixels) -> Pixels:
    """Drop pixels of green or blue margin ink. A hundredth of them would pass for haematoxylin."""
    density = optical_density(colours, white_level(colours))
    kept = colours[density[0] <= np.maximum(INK_RATIO * density[1], STAINED_DENSITY)]
    return kept if len(kept) else colours
