"""Whether the tissue that cSCCNet did not score could overturn a low call."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from cohorts.cases import Cohort
from cscc_tf.methods.base import Inputs
from cscc_tf.methods.cscc_net.aggregate import Cutoffs, is_selected, selected_scores, tumour_score
from cscc_tf.methods.cscc_net.scored import ScoredSlide, statuses
from cscc_tf.methods.unseen import unread_slides, without_low_calls
from cscc_tf.slides.pyramid import Mask, Positions
from cscc_tf.slides.tiles import TileGrid
from cscc_tf.slides.unseen import UnseenTissue


def suspect_tiles(grid: TileGrid, lost: Mask, selected: Mask, outlined: Positions | None) -> UnseenTissue:
    """The unscored tiles that might have been selected. Where outlines select, those that are `outlined`."""
    unseen = grid.unseen(lost)
    return unseen.suspect(grid.xy[~lost], grid.xy[selected]) if outlined is None else unseen.among(outlined)


def account_for_unseen(
    tumours: pd.DataFrame,
    tiles: pd.DataFrame,
    slides: Sequence[ScoredSlide],
    cutoffs: Cutoffs,
    cohort: Cohort,
    inputs: Inputs,
) -> pd.DataFrame:
    """The tumours with `n_rejected` and `n_lost`, and with no low call that those tiles could overturn.

    The test is the worst case: every suspect tile is selected, and scores 1.
    """
    tiles = tiles[tiles.slide.isin(cohort.rows.slide[cohort.eligible])]
    rows, selected = tiles.groupby("slide").indices, is_selected(tiles, cutoffs.roi)
    lost = (statuses(tiles) == "lost") | ((tiles.roi_score >= cutoffs.roi).to_numpy() & ~selected)
    n_rejected, n_lost, suspects = Counter[str](), Counter[str](), defaultdict(list)
    for slide in (slide for slide in slides if slide.name in rows):
        own = rows[slide.name]
        n_rejected[slide.tumour_id] += len(slide.grid.unseen())
        n_lost[slide.tumour_id] += int(lost[own].sum())
        if found := suspect_tiles(slide.grid, lost[own], selected[own], slide.outlined):
            suspects[slide.tumour_id].append((slide.name, found))
    notes, scores = unread_slides(cohort, inputs), selected_scores(tiles, cutoffs.roi) if suspects else {}
    for tumour, each in suspects.items():
        worst = np.r_[scores.get(tumour, []), np.ones(sum(len(found) for _, found in each))]
        if tumour_score(worst, cutoffs) > cutoffs.risk:
            notes[tumour] += [found.what_to_rescan(name) for name, found in each]
    ids = tumours.tumour_id
    return without_low_calls(tumours, notes).assign(n_rejected=ids.map(n_rejected), n_lost=ids.map(n_lost))
