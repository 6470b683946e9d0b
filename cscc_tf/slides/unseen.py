"""The tissue that a call did not see, and which of it could be tumour."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from cscc_tf.slides.morphology import window_count
from cscc_tf.slides.pyramid import Mask, Positions

# A tile is judged by the square of this many tiles a side around it.
NEIGHBOURHOOD = 5
# Shares of a slide's tissue. More suspect tiles could hide a whole region, and so could more unseen ones.
MAX_SUSPECT, MAX_UNSEEN = 0.03, 0.25
# For each reason, what the tiles are and what to do.
CAUSES = {
    "blur": ("out of focus", "rescan it in focus"),
    "flat": ("without any detail", "rescan it in focus"),
    "pen": ("under marker pen", "clean the pen off and rescan it in focus"),
    "dark": ("under black", "clean the coverslip and rescan the whole section"),
    "unreadable": ("damaged in the file", "copy the file again, or rescan it"),
    "lost": ("lost in reading", "copy the file again, or rescan it"),
}


@dataclass(frozen=True, eq=False)
class UnseenTissue:
    """One slide's tiles of tissue that have no score."""

    extent: int = 1
    """A tile's side in level-0 pixels."""
    tiles: Mapping[str, Positions] = field(default_factory=dict)
    """Their corners in level-0 pixels, by a key of CAUSES. No entry is empty."""

    def __len__(self) -> int:
        return sum(map(len, self.tiles.values()))

    def suspect(self, seen: Positions, tumour: Positions | None = None) -> "UnseenTissue":
        """The tiles that their surroundings do not speak for, given the corners of the `seen` tiles.

        A speck or a thin line is taken to be like the tissue around it. So a tile is suspect if seen tiles
        do not outnumber unseen ones around it, or if one of the `tumour` tiles lies that near.
        """
        if not self.tiles:
            return self
        unseen = np.vstack(list(self.tiles.values()))
        shape = self._cells(np.vstack([seen, unseen]).max(0)) + 1

        def around(corners: Positions) -> NDArray[np.uint8]:
            present = np.zeros(shape, bool)
            present[tuple(self._cells(corners).T)] = True
            return window_count(present, NEIGHBOURHOOD)

        doubtful = around(unseen) >= around(seen)
        if tumour is not None:
            doubtful |= around(tumour) > 0
        return self.among(unseen[doubtful[tuple(self._cells(unseen).T)]])

    def among(self, corners: Positions) -> "UnseenTissue":
        """The tiles that have one of these corners."""
        kept = {reason: xy[is_among(xy, corners)] for reason, xy in self.tiles.items()}
        return UnseenTissue(self.extent, {reason: xy for reason, xy in kept.items() if len(xy)})

    def could_hide_a_region(self, seen: Positions) -> bool:
        """Whether so much is unseen that the slide's worst region may be. `seen` are the other corners."""
        tissue = len(self) + len(seen)
        return len(self) > MAX_UNSEEN * tissue or len(self.suspect(seen)) > MAX_SUSPECT * tissue

    def what_to_rescan(self, slide: str) -> str:
        """A sentence that says how many tiles are unseen, why, where, and what to do."""
        corners = np.vstack(list(self.tiles.values()))
        (left, top), (right, bottom) = corners.min(0), corners.max(0) + self.extent
        reasons = sorted(self.tiles, key=lambda reason: -len(self.tiles[reason]))
        counts = ", ".join(f"{len(self.tiles[reason]):,} {CAUSES[reason][0]}" for reason in reasons)
        return (
            f"{slide} has tiles of tissue that were not scored ({counts}) within x {left} to {right} and "
            f"y {top} to {bottom} px: {CAUSES[reasons[0]][1]}."
        )

    def _cells(self, corners: Positions) -> Positions:
        return np.rint(corners / self.extent).astype(np.int64)


def is_among(corners: Positions, others: Positions) -> Mask:
    """For each corner, whether it is one of the `others`."""
    return np.isin(corners @ (1, 2**32), others @ (1, 2**32))
