"""Whether attention falls where a pathologist outlined tumour."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from analysis.auc import auc
from cohorts.errors import InputError
from cohorts.schema import GRADES
from cscc_tf.core.executor import available_threads
from cscc_tf.core.options.outlines import OutlineOptions
from cscc_tf.core.progress import track
from cscc_tf.networks.survey import slide_sources
from cscc_tf.slides.outlines import grade_tiles, label_tiles
from cscc_tf.slides.reader import SlideSource, open_slide
from cscc_tf.slides.tiles import TileGrid

HOT = 0.5


class Placed(NamedTuple):
    """A row of the cohort that has both a slide and the positions of its tiles."""

    row: dict[str, Any]
    source: SlideSource
    tiles: pd.DataFrame

    @property
    def grid(self) -> TileGrid:
        xy, extent = self.tiles[["x", "y"]].to_numpy(np.int64), max(1, int(self.tiles["size"].iloc[0]))
        return TileGrid(xy, extent, np.round(xy / extent).astype(np.int64))


def drawable(cohort: pd.DataFrame, tiles: pd.DataFrame) -> Iterator[Placed]:
    positions = tiles.groupby("slide").indices
    for row, source in zip(cohort.to_dict("records"), slide_sources(cohort), strict=True):
        if source.path and row["slide"] in positions:
            own = tiles.iloc[positions[row["slide"]]]
            if own.x.notna().all():
                yield Placed(row, source, own)


def localisation_table(slides: pd.DataFrame, tiles: pd.DataFrame, options: OutlineOptions) -> pd.DataFrame:
    """The scores of each of these outlined slides, or its `problem`."""
    with ThreadPoolExecutor(available_threads()) as pool:
        placed = list(drawable(slides, tiles))
        scores = pool.map(partial(_localise, options), placed)
        return pd.DataFrame(track(scores, "Comparing attention with outlines", len(placed)))


def outline_labels(placed: Placed, options: OutlineOptions) -> tuple[np.ndarray, np.ndarray]:
    """Whether each tile is inside the outlines, and its outlined grade. Either may be NaN."""
    with open_slide(placed.source) as slide:
        where = placed.row["annotation_path"], slide, placed.grid, options, placed.row["annotation_complete"]
        return label_tiles(*where), grade_tiles(*where)


def _localise(options: OutlineOptions, placed: Placed) -> dict[str, Any]:
    try:
        scores = localisation(placed.tiles.attention.to_numpy(), *outline_labels(placed, options))
    except InputError as error:
        return {"slide": placed.row["slide"], "problem": str(error)}
    return {"slide": placed.row["slide"], **scores, "problem": ""}


def heat(attention: np.ndarray) -> np.ndarray:
    """Attention stretched to 0..1 within the slide. Constant attention gives 0."""
    spread = np.ptp(attention)
    return (attention - attention.min()) / spread if spread else np.zeros_like(attention)


def localisation(attention: np.ndarray, inside: np.ndarray, tile_grades: np.ndarray) -> dict[str, float]:
    """Scores of one slide. `inside` is 1, 0 or NaN per tile; `tile_grades` is 0 to 3 or NaN."""
    hot, within = heat(attention), inside == 1
    worst = tile_grades == np.max(tile_grades, initial=1, where=~np.isnan(tile_grades))
    # Incomplete outlines label only the tiles inside, of which any share would be all.
    complete = not np.isnan(inside).any()

    def share(tiles: np.ndarray, weights: np.ndarray | None = None) -> float:
        return float(np.average(tiles, weights=weights)) if complete else np.nan

    return {
        "area_inside": share(within),
        "attention_inside": share(within, attention),
        "tile_auc": auc(inside, attention).auc,
        "hot_inside": _mean(hot[within] >= HOT),
        "area_worst": share(worst) if worst.any() else np.nan,
        "attention_worst": share(worst, attention) if worst.any() else np.nan,
        **{f"heat_{grade}": _mean(hot[tile_grades == c]) for c, grade in enumerate(GRADES)},
    }


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else np.nan
