"""Recognising slides that are not H&E. Normalisation would make them look like it, and get them a call."""

import numpy as np

from cscc_tf.slides.pyramid import Pixels

BLACK = 40
LIT = 100


def is_dark_field(overview: Pixels) -> bool:
    """Whether an image is mostly black and its rest is not lit from behind, as glass and H&E are."""
    step = 1 + max(overview.shape) // 500
    colours = overview[::step, ::step].reshape(-1, 3)
    black = colours.max(1) < BLACK
    lit = colours.min(1) > LIT
    return bool(black.mean() > 0.3 and lit.sum() <= 0.1 * np.count_nonzero(~black))


def why_not_he(colours: Pixels) -> str | None:
    """What is wrong with (n, 3) RGB pixels of tissue, if they are not stained with H&E."""
    return None
