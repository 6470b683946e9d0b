"""Rejoin an outline that was drawn in several pen strokes.

A large tumour does not fit on the screen, so ImageScope users lift the pen, pan and go on. Closing each
stroke by itself would give slivers along the border in place of the tumour.
"""

import numpy as np
import shapely

from cscc_tf.slides.outlines.geometry import Points

_OPEN = 0.1  # a stroke is open when its ends are this share of its length apart
_REACH = 0.1  # two ends meet when within this share of the gap between either stroke's own ends


def join_strokes(strokes: list[Points]) -> list[Points]:
    """Chain the open strokes whose ends meet. Any other stroke is returned as it is."""
    if len(strokes) < 2:
        return strokes
    partner = _meeting_ends(strokes)
    rings, used = [], set()
    # Free ends come first, so that a chain that does not close is walked from its beginning.
    for first in sorted(range(2 * len(strokes)), key=partner.__contains__):
        chain = []
        end: int | None = first
        while end is not None and end // 2 not in used:
            used.add(end // 2)
            chain.append(strokes[end // 2][:: -1 if end % 2 else 1])
            end = partner.get(end ^ 1)
        if chain:
            rings.append(np.vstack(chain))
    return rings


def _meeting_ends(strokes: list[Points]) -> dict[int, int]:
    """Pair up ends, nearest first. Stroke i has the ends 2i and 2i + 1."""
    ends = np.array([stroke[[0, -1]] for stroke in strokes])
    gaps = np.hypot(*(ends[:, 0] - ends[:, 1]).T)
    steps = [np.hypot(*np.diff(stroke, axis=0).T) for stroke in strokes]
    # A polygon listed by its corners is whole: the gap between its ends is just one more side.
    loose = np.flatnonzero(np.repeat(gaps > [max(_OPEN * step.sum(), 3 * step.max()) for step in steps], 2))
    tips, reach = shapely.points(ends.reshape(-1, 2)[loose]), _REACH * gaps[loose // 2]
    here, there = shapely.STRtree(tips).query(tips, "dwithin", distance=reach)
    distances = shapely.distance(tips[here], tips[there])
    partner: dict[int, int] = {}
    for pair in np.argsort(distances, kind="stable"):
        a, b = int(loose[here[pair]]), int(loose[there[pair]])
        if a // 2 != b // 2 and distances[pair] <= reach[there[pair]] and not {a, b} & partner.keys():
            partner[a], partner[b] = b, a
    return partner
