"""Scored slides and their table of tiles, as prediction and validation hand them to the reports."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cscc_tf.slides.reader import SlideSource
from cscc_tf.slides.tiles import TileGrid


@dataclass(frozen=True, eq=False)
class ScoredSlide:
    """A slide whose tiles are in the tiles table under `name`."""

    name: str
    tumour_id: str
    source: SlideSource
    grid: TileGrid
    unfamiliar: str = ""
    """Why the slide is unlike the training slides, or ""."""


def statuses(tiles: pd.DataFrame) -> NDArray[np.str_]:
    """`scored`, `screened` or `lost` for each tile. A table without `status` holds scored tiles only."""
    return tiles["status"].to_numpy(str) if "status" in tiles else np.full(len(tiles), "scored")
