"""What the risk reports need to know about scored slides and tiles."""

from typing import Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cscc_tf.risk.aggregate import Cutoffs
from cscc_tf.slides.reader import SlideSource
from cscc_tf.slides.tiles import TileGrid


class ScoredSlide(Protocol):
    """A slide whose tiles are in the tiles table under `name`."""

    @property
    def name(self) -> str: ...
    @property
    def tumour_id(self) -> str: ...
    @property
    def source(self) -> SlideSource: ...
    @property
    def grid(self) -> TileGrid: ...


def is_selected(tiles: pd.DataFrame, cutoffs: Cutoffs) -> NDArray[np.bool_]:
    """The tiles that enter a tumour's score."""
    return ((tiles.roi_score >= cutoffs.roi) & tiles.risk_score.notna()).to_numpy()


def statuses(tiles: pd.DataFrame) -> NDArray[np.str_]:
    """`scored`, `screened` or `lost` for each tile. A table without `status` holds scored tiles only."""
    return tiles["status"].to_numpy(str) if "status" in tiles else np.full(len(tiles), "scored")
