"""Laying the map of a microarray on the cores of its slide. A section may lie turned, or face down."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cohorts.errors import InputError
from cohorts.problems import some

# The corner of the slide in which the map starts, and the direction in which the map's rows run there.
ORIENTATIONS = tuple(map("-".join, product(("top", "bottom"), ("left", "right"), ("across", "down"))))
AS_DRAWN = ORIENTATIONS[0]
# One stray core is too little to overrule the map as it is drawn.
CORES_TO_OVERRULE = 2
# An outer row or column with one core where the map has this many may be debris, shifting all the others.
SPARSE_EDGE = 4
BY_CENTRES = (
    "Or list the cores in a table with the `x` and `y` of their centres, as QuPath's dearrayer exports."
)


@dataclass(frozen=True)
class Placement:
    """`cells` has each mapped core's row and column among those found."""

    orientation: str
    cells: NDArray[np.int64]
    strays: tuple[str, ...]
    """The places where the slide has a core and the map has none."""
    thin_edge: bool
    """Whether an outer line is all but lost."""


def place_cores(cores: pd.DataFrame, found: NDArray[np.bool_], orientation: str | None) -> Placement:
    """The one way in which the map's `row` and `column` fit the grid of cores that were `found`.

    A core can be lost, but none can appear where the map has a gap. Raises InputError unless that settles it.
    Lines are matched by count: on the slide, one that is wholly lost looks like the space between sectors.
    """
    ranks = cores[["row", "column"]].rank(method="dense").to_numpy(int) - 1
    fitting = [each for name in ORIENTATIONS if (each := _placement(ranks, found, name))]
    tried = [each for each in fitting if orientation in (None, each.orientation)]
    if not tried:
        rows, columns = cores[["row", "column"]].nunique()
        raise InputError(
            f"The map has {rows} rows and {columns} columns of cores, and the slide shows {len(found)} and "
            f"{found.shape[1]}, which do not fit{f' as {orientation}' * bool(orientation)}. Clear any title, "
            "and any row or column that is wholly lost, from the map, and enter any control cores. "
            f"{BY_CENTRES}"
        )
    sound = list({each.cells.tobytes(): each for each in reversed(tried) if not each.strays}.values())[::-1]
    if not sound:
        nearest = min(tried, key=lambda each: len(each.strays))
        raise InputError(
            f"The slide has cores where the map has none: laid {nearest.orientation}, in "
            f"{some(nearest.strays)}. Check that this is its map, and write `control` for cores that are "
            f"nobody's. {BY_CENTRES}"
        )
    doubtful = [] if orientation else [e for e in fitting if e.orientation == AS_DRAWN and e.strays]
    options = [*sound, *(each for each in doubtful if len(each.strays) < CORES_TO_OVERRULE)]
    if len(options) > 1:
        raise _ambiguous(cores, [each.orientation for each in options])
    if sound[0].thin_edge:
        raise InputError(
            "An outer row or column shows only one of its cores. If that is debris, every other core would "
            "go to the wrong patient. List the cores in a table with the `x` and `y` of their centres."
        )
    return sound[0]


def _ambiguous(cores: pd.DataFrame, orientations: list[str]) -> InputError:
    first, second = cores.sort_values(["row", "column"]).name.iloc[:2]
    return InputError(
        f"The gaps in the map do not show how it lies on the slide: {', '.join(orientations)} "
        f"all fit. Look at the slide, and say in which corner the map starts (core {first}) and whether its "
        f"first row (on to {second}) runs across or down, as with --orientation {orientations[0]}."
    )


def _placement(ranks: NDArray[np.int64], found: NDArray[np.bool_], orientation: str) -> Placement | None:
    vertical, horizontal, direction = orientation.split("-")
    cells = ranks if direction == "across" else ranks[:, ::-1]
    if tuple(cells.max(0) + 1) != found.shape:
        return None
    cells = np.where([vertical == "top", horizontal == "left"], cells, cells.max(0) - cells)
    mapped = np.zeros(found.shape, bool)
    mapped[tuple(cells.T)] = True
    edges = (np.s_[0], np.s_[-1], np.s_[:, 0], np.s_[:, -1])
    thin_edge = any(mapped[edge].sum() >= SPARSE_EDGE and found[edge].sum() <= 1 for edge in edges)
    strays = (f"row {row + 1} at column {column + 1}" for row, column in np.argwhere(found & ~mapped))
    return Placement(orientation, cells, tuple(strays), thin_edge)
