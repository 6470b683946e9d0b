"""Scored slides and their table of tiles, as prediction and validation hand them to the reports."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cscc_tf.slides.pyramid import Positions
from cscc_tf.slides.reader import SlideSource
from cscc_tf.slides.tiles import TileGrid

# What chose the tiles that the risk model scores: the area model, outlines, or nothing but being tissue.
Selector = Literal["model", "outline", "tissue"]
TOP_TILE_COLUMNS = ["tumour_id", "end", "rank", "slide", "x", "y", "size", "roi_score", "risk_score"]


@dataclass(frozen=True, eq=False)
class ScoredSlide:
    """A slide whose tiles are in the tiles table under `name`."""

    name: str
    tumour_id: str
    source: SlideSource
    grid: TileGrid
    unfamiliar: str = ""
    """Why the slide is unlike the training slides, or ""."""
    outlined: Positions | None = None
    """If outlines selected its tiles, the corners of the tissue inside them."""


def statuses(tiles: pd.DataFrame) -> NDArray[np.str_]:
    """`scored`, `screened`, `outside` or `lost` for each tile. Earlier studies stored no status."""
    if "status" in tiles:
        return tiles["status"].to_numpy(str)
    return np.where(tiles.roi_score.isna(), "lost", "scored")


def extreme_tiles(selected: pd.DataFrame, count: int) -> pd.DataFrame:
    """Up to `count` tiles from each end of the risk scores, most extreme first. No tile is at both ends."""
    ordered = selected.sort_values("risk_score", ascending=False, kind="stable")
    highest = ordered.head(min(count, (len(ordered) + 1) // 2))
    lowest = ordered[::-1].head(min(count, len(ordered) // 2))
    ends = ["highest"] * len(highest) + ["lowest"] * len(lowest)
    ranks = [*range(1, len(highest) + 1), *range(1, len(lowest) + 1)]
    return pd.concat([highest, lowest], ignore_index=True).assign(end=ends, rank=ranks)[TOP_TILE_COLUMNS]
