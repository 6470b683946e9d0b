"""Recognising slides that are not H&E. Normalisation would make them look like it, and get them a call."""

import numpy as np

from cscc_tf.slides.macenko import MIN_STAINED_PIXELS, optical_density, white_level
from cscc_tf.slides.pyramid import Pixels

BLACK = 40
LIT = 100
WHITE_PERCENTILE = 98
STAINED_DENSITY = 0.1
PINK_RATIO, BROWN_RATIO, INK_RATIO = 1.2, 1.1, 1.5
# Shares of the stained pixels. Melanin and old blood are brown too, but lie among much more pink.
MAX_BROWN_PER_PINK = 0.7
MIN_PINK = 0.3
SOME_BROWN = 0.08
# Haematoxylin can hide the eosin of an H&E section, but only where it is denser than this.
PALE_DENSITY = 0.45


def is_dark_field(overview: Pixels) -> bool:
    """Whether an image is mostly black and its rest is not lit from behind, as glass and H&E are."""
    step = 1 + max(overview.shape) // 500
    colours = overview[::step, ::step].reshape(-1, 3)
    black = colours.max(1) < BLACK
    lit = colours.min(1) > LIT
    return bool(black.mean() > 0.3 and lit.sum() <= 0.1 * np.count_nonzero(~black))


def why_not_he(colours: Pixels) -> str | None:
    """What is wrong with (n, 3) RGB pixels of tissue, if they are not stained with H&E.

    H&E absorbs green most, DAB blue, and haematoxylin alone red and green alike. Ratios of optical
    density do not depend on the strength of a stain, so faint H&E passes.
    """
    channels = colours.T.astype(np.float32)
    white = np.percentile(channels, WHITE_PERCENTILE, axis=1, keepdims=True)
    density = np.log(np.maximum(white, 1) / np.maximum(channels, 1))
    red, green, blue = stained = density[:, density.max(0) > STAINED_DENSITY]
    if stained.shape[1] < MIN_STAINED_PIXELS:
        return "it holds almost no stain"
    pink = np.mean(green > PINK_RATIO * np.maximum(red, blue))
    brown = np.mean(blue > BROWN_RATIO * np.maximum(red, green))
    if brown > MAX_BROWN_PER_PINK * pink or (pink < MIN_PINK and brown > SOME_BROWN):
        return f"{brown:.0%} of its stain is brown and only {pink:.0%} pink or purple, as in immunohistochemistry"
    if pink < MIN_PINK and np.median(stained.max(0)) < PALE_DENSITY:
        return "it is pale and shows no eosin, like the counterstain of immunohistochemistry"
    return None


def without_ink(colours: Pixels) -> Pixels:
    """Drop pixels of green or blue margin ink. A hundredth of them would pass for haematoxylin."""
    density = optical_density(colours, white_level(colours))
    return colours[density[0] <= np.maximum(INK_RATIO * density[1], STAINED_DENSITY)]
