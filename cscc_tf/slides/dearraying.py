"""Finding the cores on the slide of a tissue microarray, and the rows and columns that they lie in."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree

from cohorts.errors import InputError
from cscc_tf.slides.pyramid import Mask, Positions
from cscc_tf.slides.reader import Slide
from cscc_tf.slides.tissue import find_masks

Points = NDArray[np.float64]
OVERVIEW_MPP, OVERVIEW_PIXELS, GAP = 16.0, 2400, 5
SMALLEST_RADIUS_UM = 100
# In core radii: how deep inside tissue the middle of a core lies at least and at most, and the disc cut out.
# The greater depths part cores that touch.
LEAST_DEPTHS, MOST_DEPTH, DISC = (0.6, 0.72, 0.84), 1.6, 1.2
# In core spacings: the gap that parts two lines, how far a core may stray, and how near two lines may be.
LINE_GAP, MOST_STRAY, NEAREST_LINES = 0.35, 0.35, 0.7
MOST_TILT_DEGREES = 20
# Shares of a core's area: the tissue that makes a core, and that of a neighbour which spoils one.
LEAST_TISSUE, MOST_FOREIGN = 0.15, 0.02


@dataclass(frozen=True, eq=False)
class CoreGrid:
    """Rows and columns of discs in level-0 pixels."""

    centres: Points
    radii: NDArray[np.float64]
    present: Mask


class ArrayTissue:
    """The tissue of an array's overview, and the middles of its cores that are whole or nearly so."""

    def __init__(self, slide: Slide, min_saturation: int, expected: int) -> None:
        """The `expected` number of cores tells holes within cores from those between cores that touch."""
        self._start = np.array(slide.offset, float)
        sides = slide.dimensions - self._start
        self._scale = max(1.0, OVERVIEW_MPP / slide.mpp, sides.max() / OVERVIEW_PIXELS)
        width, height = np.ceil(sides / self._scale).astype(int).tolist()
        (left, top), (right, bottom) = self._start, self._start + np.multiply((width, height), self._scale)
        overview, _ = slide.overview((left, top, right, bottom), (width, height))
        masks = find_masks(overview, min_saturation, GAP)
        self._tissue = masks.tissue & ~masks.pen & ~masks.dark
        pieces, smallest = ndimage.label(self._tissue)[0], SMALLEST_RADIUS_UM / slide.mpp / self._scale
        tried = (
            _middles(solid, smallest) for solid in (ndimage.binary_fill_holes(self._tissue), self._tissue)
        )
        self._radius, self._middles, within = min(tried, key=lambda found: abs(len(found[1]) - expected))
        if not len(self._middles):
            raise InputError("No cores were found on the slide. Check that it is H&E, and its scale.")
        self._of_whole_core = np.isin(pieces, pieces[within & self._tissue])

    def grid(self) -> CoreGrid:
        """Raises InputError if the cores do not lie in clear rows and columns."""
        basis = _basis(self._middles)
        along = self._middles @ np.linalg.inv(basis)
        (columns, across), (rows, down) = _lines(along[:, 0]), _lines(along[:, 1])
        expected = np.stack(np.meshgrid(across, down), axis=-1)
        crowded = min(np.diff(line).min(initial=1) for line in (across, down)) < NEAREST_LINES
        if crowded or np.abs(along - expected[rows, columns]).max() > MOST_STRAY:
            raise _irregular()
        counts, sums = np.zeros(expected.shape[:2]), np.zeros(expected.shape)
        np.add.at(counts, (rows, columns), 1)
        np.add.at(sums, (rows, columns), self._middles)
        centres = np.where(counts[..., None] > 0, sums / counts.clip(1)[..., None], expected @ basis)
        radii, present = self._discs(centres.reshape(-1, 2), counts.ravel() > 0)
        return CoreGrid(
            self._start + centres * self._scale, radii.reshape(counts.shape), present.reshape(counts.shape)
        )

    def discs(self, centres: Points) -> tuple[NDArray[np.float64], Mask]:
        """For cores whose centres are known: each one's radius, and whether it holds tissue of its own."""
        points = (centres - self._start) / self._scale
        return self._discs(points, KDTree(self._middles).query(points)[0] < self._radius)

    def _discs(self, points: Points, whole: Mask) -> tuple[NDArray[np.float64], Mask]:
        """No two discs overlap. A remnant counts only if no whole core reaches into its disc."""
        radii = np.minimum(DISC * self._radius, KDTree(points).query(points, k=2)[0][:, 1] / 2)
        present, area = np.zeros(len(points), bool), np.pi * self._radius**2
        for index, (centre, radius) in enumerate(zip(points, radii, strict=True)):
            (left, top), (right, bottom) = (
                np.clip(centre + reach, 0, self._tissue.shape[::-1]).astype(int)
                for reach in (-radius, radius + 1)
            )
            y, x = window = np.ogrid[top:bottom, left:right]
            disc = np.hypot(x + 0.5 - centre[0], y + 0.5 - centre[1]) <= radius
            tissue, of_whole = (
                (mask[*window] & disc).sum() / area for mask in (self._tissue, self._of_whole_core)
            )
            present[index] = tissue >= LEAST_TISSUE and (whole[index] or of_whole <= MOST_FOREIGN)
        return radii * self._scale, present


def _middles(solid: Mask, smallest: float) -> tuple[float, Points, Mask]:
    """The usual radius of the cores, the centre of each, and the pixels that lie deep within them."""
    pieces, count = ndimage.label(solid)
    depth = ndimage.distance_transform_edt(np.pad(solid, 1))[1:-1, 1:-1]
    deepest = np.array(ndimage.maximum(depth, pieces, np.arange(count + 1)))
    if not len(deepest := deepest[deepest >= smallest]):
        return smallest, np.empty((0, 2)), solid
    radius = float(np.percentile(deepest[3 * deepest >= np.percentile(deepest, 90)], 75))
    parted = (ndimage.label(depth > least * radius) for least in LEAST_DEPTHS)
    middles, count = max(parted, key=lambda found: found[1])
    labels = np.arange(count) + 1
    labels = labels[np.array(ndimage.maximum(depth, middles, labels)) <= MOST_DEPTH * radius]
    centres = np.reshape(ndimage.center_of_mass(middles > 0, middles, labels), (-1, 2))[:, ::-1] + 0.5
    return radius, centres, np.isin(middles, labels)


def _irregular() -> InputError:
    return InputError(
        "The cores do not lie in clear, upright rows and columns. List them in a table with the `x` and "
        "`y` of their centres, as QuPath's dearrayer exports."
    )


def _basis(middles: Points) -> Points:
    """The usual step from a core to the next in its row, and to the next in its column."""
    if len(middles) < 2:
        raise _irregular()
    distances, nearest = KDTree(middles).query(middles, k=list(range(2, min(len(middles), 9) + 1)))
    vectors = middles[nearest] - middles[:, None]
    first = vectors[:, 0] @ (1, 1j)
    tilt = np.angle(np.sum((first / abs(first)) ** 4)) / 4
    if abs(np.degrees(tilt)) > MOST_TILT_DEGREES:
        raise _irregular()
    basis = []
    for angle in (tilt, tilt + np.pi / 2):
        direction = np.array([np.cos(angle), np.sin(angle)])
        in_line = vectors @ direction > np.cos(np.radians(MOST_TILT_DEGREES)) * distances
        steps = vectors[np.arange(len(middles)), in_line.argmax(1)][in_line.any(1)]
        lengths = np.hypot(*steps.T)
        # The longer steps pass over a lost core, or the space between sectors.
        short = (
            steps[lengths < 1.5 * np.percentile(lengths, 25)] if len(steps) else [direction * distances.min()]
        )
        basis.append(np.median(short, axis=0))
    return np.array(basis)


def _lines(positions: NDArray[np.float64]) -> tuple[Positions, NDArray[np.float64]]:
    """The line that each position belongs to, and where each line lies."""
    order = np.argsort(positions)
    line = np.empty(len(positions), np.int64)
    line[order] = np.r_[0, np.cumsum(np.diff(positions[order]) > LINE_GAP)]
    return line, np.array(ndimage.median(positions, line, np.arange(line.max() + 1)))
