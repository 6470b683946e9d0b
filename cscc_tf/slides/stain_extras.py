"""Vahadane's and Reinhard's normalisations, from the optional StainTools."""

import threading
from collections.abc import Sequence
from types import ModuleType

import numpy as np

from cohorts.errors import InputError
from cscc_tf.slides import macenko
from cscc_tf.slides.macenko import StainError
from cscc_tf.slides.pyramid import Pixels

# StainTools' own settings for the sparse factorisation.
SPARSE_FACTORISATION = {"K": 2, "lambda1": 0.1, "mode": 2, "modeD": 0, "posAlpha": True, "posD": True}
ITERATIONS = 1000
MIN_LAB_SPREAD = 0.25
# SPAMS seeds and draws from the C library's one random generator.
_ONE_FACTORISATION = threading.Lock()


def load_staintools() -> ModuleType:
    try:
        import staintools
    except ImportError as error:
        raise InputError(
            f"stain.method `vahadane` and `reinhard` need StainTools, which cannot be imported ({error}). "
            "Install cscc-tf with its `stains` extra (on a server also libGL), or use `macenko`."
        ) from None
    return staintools


def estimate_vahadane(colours: Pixels) -> tuple[float, ...]:
    """Stains by sparse non-negative factorisation (Vahadane et al. 2016), as `Stains.vector`.

    StainTools' extractor iterates for one second of wall time, so its answer depends on the machine's
    load. This is its tissue mask and its solver call, with a fixed number of iterations.
    """
    load_staintools()
    import spams
    from staintools.miscellaneous.exceptions import TissueMaskException
    from staintools.tissue_masks.luminosity_threshold_tissue_locator import LuminosityThresholdTissueLocator

    white = macenko.white_level(colours)
    try:
        brightened = np.minimum(colours * (255 / white), 255).astype(np.uint8)
        stained = LuminosityThresholdTissueLocator.get_tissue_mask(brightened[None])[0]
    except TissueMaskException:
        stained = np.zeros(len(colours), bool)
    if stained.sum() < macenko.MIN_STAINED_PIXELS:
        raise StainError(f"fewer than {macenko.MIN_STAINED_PIXELS} pixels are stained")
    density = macenko.optical_density(colours, white)
    samples = np.asfortranarray(density[:, stained], float)
    with _ONE_FACTORISATION:
        atoms = spams.trainDL(samples, iter=ITERATIONS, numThreads=1, verbose=False, **SPARSE_FACTORISATION).T
    directions = atoms / np.maximum(np.linalg.norm(atoms, axis=1, keepdims=True), 1e-12)
    return tuple(macenko.with_strengths(density, directions, white).vector().tolist())


def estimate_reinhard(colours: Pixels) -> tuple[float, ...]:
    """The means, then the standard deviations, of L*, a* and b* (Reinhard et al. 2001)."""
    means, spreads = load_staintools().ReinhardColorNormalizer().get_mean_std(colours[None].copy())
    if np.min(spreads) < MIN_LAB_SPREAD:
        raise StainError("the colours do not vary")
    return tuple(np.ravel([means, spreads]).tolist())


def transfer_colour(colours: Pixels, own: Sequence[float], reference: Sequence[float]) -> Pixels:
    """Move each L*a*b* channel of (n, 3) RGB pixels to the reference's mean and spread."""
    reinhard = load_staintools().ReinhardColorNormalizer
    channels = [
        (channel - own[index]) * (reference[index + 3] / own[index + 3]) + reference[index]
        for index, channel in enumerate(reinhard.lab_split(colours[None].copy()))
    ]
    return np.asarray(reinhard.merge_back(*channels)[0])
