"""Whether tissue lies beneath a pen mark or a black area, or only glass does."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from cscc_tf.slides.morphology import window_count
from cscc_tf.slides.pyramid import WHITE, Mask, Pixels
from cscc_tf.slides.source import DamagedRegion

# Ink lies on the coverslip, out of focus, so sharp detail beneath it is tissue. A patch has such detail
# when its curvature reaches both a share of its brightness and a number of grey levels.
PATCHES, DETAIL_SHARE, DETAIL_LEAST = 7, 0.03, 1.0
# Darker than this, detail would be lost in the noise.
OPAQUE = 40
# A cell whose mean is darker than this is not worth reading.
BLACK = 4
# Stain whose optical densities point within this many degrees of each other is of one hue.
SAME_HUE, MOST_HUES = 8, 256


def tissue_beneath(
    pen: Mask,
    dark: Mask,
    tissue: Mask,
    colours: Pixels,
    read: Callable[[int, int], Pixels],
    min_share: float,
) -> Mask:
    """The `pen` and `dark` cells of a grid that hold tissue, or probably do.

    `tissue` marks the other cells that hold some, `colours` is each cell's mean, and `read` gives the
    cell at a row and column in enough detail to show nuclei.
    """
    showing, hidden, marks = np.zeros(pen.shape), 1.0 * (pen | dark), colours.copy()
    for row, column in np.argwhere((pen | dark) & (colours.max(2) >= BLACK)).tolist():
        with suppress(DamagedRegion):
            tile = read(row, column)
            showing[row, column], hidden[row, column] = _shares_beneath(tile)
            marks[row, column] = _darkest_colour(tile)
    found = showing >= min_share
    # Blue or violet tissue far out of focus is as smooth as ink. Only its hue can tell it from ink on glass.
    plain = pen & ~found
    found[plain] = _share_a_hue(marks[plain], colours[tissue])
    return found | _behind_opaque(~found & (showing + hidden >= min_share), tissue | found)


def _shares_beneath(tile: Pixels) -> tuple[float, float]:
    """The shares of an inked tile where tissue shows through, and where it is too dark to tell."""
    patch = (len(tile) - 2) // PATCHES
    side = patch * PATCHES
    light = tile[: side + 2, : side + 2, :3].astype(np.int16).max(2)
    middle = light[1:-1, 1:-1]
    down = np.abs(light[2:, 1:-1] + light[:-2, 1:-1] - 2 * middle)
    across = np.abs(light[1:-1, 2:] + light[1:-1, :-2] - 2 * middle)
    curvature, brightness = (
        values.reshape(PATCHES, patch, PATCHES, patch).mean((1, 3)) for values in (down + across, middle)
    )
    detailed = curvature / 2 >= np.maximum(DETAIL_SHARE * brightness, DETAIL_LEAST)
    return float(detailed.mean()), float((~detailed & (brightness < OPAQUE)).mean())


def _darkest_colour(tile: Pixels) -> NDArray[np.float64]:
    """The mean colour of the tile's darker pixels, which leaves out the glass beside a mark."""
    pixels = tile[..., :3].reshape(-1, 3)
    light = pixels.sum(1)
    return np.asarray(pixels[light <= light.min() + (WHITE * 3 - light.min()) / 3].mean(0))


def _share_a_hue(colours: Pixels, known: Pixels) -> Mask:
    """For each of (n, 3) colours, whether it has the hue of one of the `known` colours."""
    densities = (-np.log(each.clip(1, WHITE - 1) / WHITE) for each in (colours, known))
    own, others = (density / np.linalg.norm(density, axis=1, keepdims=True) for density in densities)
    cosines = own @ others[:: 1 + len(others) // MOST_HUES].T
    return np.asarray((cosines > np.cos(np.radians(SAME_HUE))).any(1))


def _behind_opaque(opaque: Mask, tissue: Mask) -> Mask:
    """The opaque cells of a grid that tissue probably runs on under.

    Tissue that vanishes under a mark is followed along its row or column, for as many cells as the two
    touch. So a black border that lies beyond glass hides nothing.
    """
    if not (opaque & (window_count(tissue, 3) > 0)).any():
        return np.zeros_like(opaque)
    from scipy.ndimage import label  # Slow to import, and few slides come this far.

    depth = np.min([np.rot90(_depth(*(np.rot90(m, k) for m in (opaque, tissue))), -k) for k in range(4)], 0)
    marks, count = label(opaque, np.ones((3, 3)))
    return opaque & (depth <= np.bincount(marks[depth == 1], minlength=count + 1)[marks])


def _depth(opaque: Mask, tissue: Mask) -> NDArray[np.float64]:
    """How far each opaque cell lies below tissue, through opaque cells alone; infinity for the others."""
    rows = np.arange(len(opaque))[:, None]
    last_clear = np.maximum.accumulate(np.where(opaque, 0, rows), axis=0)
    return np.where(opaque & np.take_along_axis(tissue, last_clear, 0), rows - last_clear, np.inf)
