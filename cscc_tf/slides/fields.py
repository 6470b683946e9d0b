"""The squares that tiles are cut from in small pictures, where a slide's grid would drop the edges."""

import numpy as np

from cscc_tf.slides.pyramid import Pixels, Positions

# Pictures this much smaller than a tile are joined, if most of them lie where they cover this much of one.
JOINED_BELOW, WELL_COVERED = 2 / 3, 0.75


class PictureIndex:
    """Finds the pictures that a region touches, without looking at those far above or below it."""

    def __init__(self, pictures: Positions) -> None:
        self._pictures, self._order = pictures, np.argsort(pictures[:, 1], kind="stable")
        self._tops, self._tallest = pictures[self._order, 1], (pictures[:, 3] - pictures[:, 1]).max()

    def touching(self, left: int, top: int, right: int, bottom: int) -> Positions:
        """Their numbers."""
        near = self._order[slice(*np.searchsorted(self._tops, (top - self._tallest, bottom)))]
        boxes = self._pictures[near]
        return near[((boxes[:, :2] < (right, bottom)) & (boxes[:, 2:] > (left, top))).all(1)]


def picture_fields(pictures: Positions, extent: int) -> tuple[Positions, Positions]:
    """The corner of each tile, and the number of the picture that it is cut from.

    Every picture gives at least one tile. A remainder of half a tile or more gives one that ends at the edge.
    """
    sizes = pictures[:, 2:] - pictures[:, :2]
    counts = np.maximum(1, (2 * sizes + extent) // (2 * extent))
    owners = np.repeat(np.arange(len(pictures)), counts.prod(1))
    number = np.arange(len(owners)) - np.searchsorted(owners, owners)
    cells = np.column_stack(np.divmod(number, counts[owners, 0])[::-1])
    return pictures[owners, :2] + np.minimum(cells * extent, np.maximum(sizes[owners] - extent, 0)), owners


def joined_fields(pictures: Positions, extent: int) -> Positions | None:
    """The corners of tiles that are each made of several pictures. None if these are too large or sparse."""
    if (pictures[:, 2:] - pictures[:, :2]).max() > JOINED_BELOW * extent:
        return None
    origin = pictures[:, :2].min(0)
    start, end = pictures[:, :2] - origin, pictures[:, 2:] - origin
    touched = np.stack([start // extent + step for step in np.ndindex(2, 2)])
    overlaps = np.minimum(end, (touched + 1) * extent) - np.maximum(start, touched * extent)
    cells, which = np.unique(touched.reshape(-1, 2), axis=0, return_inverse=True)
    shares = np.bincount(which.ravel(), overlaps.clip(0).prod(2).ravel()) / extent**2
    if 2 * shares[shares >= WELL_COVERED].sum() < shares.sum():
        return None
    return origin + cells[shares > 0] * extent


def mirrored(pixels: Pixels, size: int) -> Pixels:
    """A picture continued by its mirror images to a square. White would make it a tile of mostly glass."""
    return np.pad(pixels, ((0, size - pixels.shape[0]), (0, size - pixels.shape[1]), (0, 0)), "symmetric")
