"""What every reader produces, and the limits that they share."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from shapely.geometry.base import BaseGeometry

from cohorts.errors import InputError
from cscc_tf.slides.outlines.geometry import Points

MAX_BYTES = 128 * 2**20
MAX_VERTICES = 2_000_000
MAX_NESTING = 32
MAX_COORDINATE = 1e10  # a glass slide is 1e8 nanometres long
UNCLASSIFIED = "unclassified"

# Where coordinates start: pixels from the full image's corner, pixels from the scanned area's corner,
# or nanometres from the middle of the glass.
Frame = Literal["full", "bounds", "stage"]

_DEFAULT_NAME = re.compile(r"(annotation|none|null|unnamed)?[\s_#]*\d*", re.IGNORECASE)


class OutlineError(InputError):
    """An outline file that cannot be read, is unclear, or does not fit its slide."""


@dataclass(frozen=True)
class Region:
    """One drawn area and its class. A `negative` one is cut out of the others."""

    name: str
    shape: BaseGeometry
    negative: bool = False


@dataclass(frozen=True)
class Outlines:
    """The areas of one file, and a count by kind of the objects that have none."""

    path: Path
    program: str
    frame: Frame
    regions: tuple[Region, ...]
    ignored: dict[str, int]

    @property
    def classes(self) -> dict[str, int]:
        """The number of regions of each class."""
        return dict(Counter(region.name for region in self.regions))


@dataclass
class Drawing:
    """Collects a file's regions as it is read. Bad content raises `ValueError`."""

    program: str = ""
    frame: Frame = "full"
    regions: list[Region] = field(default_factory=list)
    ignored: Counter[str] = field(default_factory=Counter)
    vertices: int = 0

    def points(self, coordinates: Any) -> Points:
        """Check a list of positions, as numbers or text, and count it against the limit."""
        try:
            points = np.array(coordinates, float) if len(coordinates) else np.empty((0, 2))
        except (TypeError, ValueError, OverflowError):
            raise ValueError("a region has coordinates that are not numbers") from None
        if points.ndim != 2 or points.shape[1] < 2 or not (np.abs(points[:, :2]) < MAX_COORDINATE).all():
            raise ValueError("a region has missing or impossible coordinates")
        self.vertices += len(points)
        if self.vertices > MAX_VERTICES:
            raise ValueError(f"it has more than {MAX_VERTICES:,} vertices, which is the limit")
        return points[:, :2]

    def add(self, name: str, shape: BaseGeometry, *, negative: bool = False) -> None:
        if shape.area > 0:
            self.regions.append(Region(name, shape, negative))
        else:
            self.ignored["shapes with no area"] += 1


def class_name(classification: object, title: object = None) -> str:
    """A region's class or, failing that, its own name without a serial number ("Tumour 2")."""
    given = " ".join(str(classification or "").split())
    if given.casefold() not in ("", "none", "null"):
        return given
    own = " ".join(str(title or "").split())
    if _DEFAULT_NAME.fullmatch(own):
        return UNCLASSIFIED
    stem = own.rstrip("0123456789")
    is_grade = stem.casefold().split()[-1:] in (["g"], ["grade"])
    return own if is_grade or stem == own else stem.rstrip(" _#-") or own
