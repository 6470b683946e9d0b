"""Stain normalisation: every method estimates a few numbers, and maps colours from them to a reference."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from cohorts.errors import InputError
from cscc_tf.core.options.slides import StainMethod
from cscc_tf.slides import macenko, stain_extras
from cscc_tf.slides.colour import ColourMap, without_spare_byte
from cscc_tf.slides.macenko import StainError, Stains
from cscc_tf.slides.pyramid import Pixels

# What each method estimates from the reference tile that the cSCCNet authors published.
DEFAULT_REFERENCES: dict[StainMethod, tuple[float, ...]] = {
    "macenko": (0.5085, 0.7494, 0.4242, 0.0626, 0.8224, 0.5654, 2.366, 1.058, 236.0),
    "vahadane": (0.4813, 0.7769, 0.4059, 0.2313, 0.8609, 0.4532, 2.342, 1.577, 236.0),
    "reinhard": (62.08, 29.29, -13.23, 16.64, 10.62, 5.916),
    "none": (),
}
SAMPLE_PIXELS = 2**16
REFERENCE_PIXELS = 2**20


def estimate_stain(method: StainMethod, colours: Pixels) -> tuple[float, ...]:
    """The method's description of (n, 3) RGB pixels. Raises StainError."""
    if method == "vahadane":
        return stain_extras.estimate_vahadane(colours)
    if method == "reinhard":
        return stain_extras.estimate_reinhard(colours)
    return tuple(macenko.estimate(colours).vector().tolist())


def normaliser(method: StainMethod, own: Sequence[float], reference: Sequence[float]) -> ColourMap:
    if method == "reinhard":
        return partial(stain_extras.transfer_colour, own=own, reference=reference)
    return partial(macenko.restain, own=Stains.from_vector(own), reference=Stains.from_vector(reference))


def sample_pixels(image: Pixels, count: int = SAMPLE_PIXELS) -> Pixels:
    """At most `count` evenly spread pixels, as (n, 3)."""
    pixels = image.reshape(-1, image.shape[-1])
    step = -(-len(pixels) // count)
    # A step that shares a factor with the width would visit the same few columns in every row.
    while np.gcd(step, image.shape[1]) > 1:
        step += 1
    return without_spare_byte(pixels[::step])


def fit_reference(method: StainMethod, path: Path) -> tuple[float, ...]:
    """The stain of an ordinary image file, as a target for `method`."""
    try:
        with Image.open(path.expanduser()) as image:
            return estimate_stain(method, sample_pixels(np.asarray(image.convert("RGB")), REFERENCE_PIXELS))
    except (OSError, StainError, Image.DecompressionBombError) as error:
        raise InputError(
            f"stain.reference {path} cannot be used: {error}. Name a PNG or JPEG of well-stained H&E tissue."
        ) from None
