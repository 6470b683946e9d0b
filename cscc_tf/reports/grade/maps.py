"""Attention and tile grades, drawn over the slide and compared with its outlines."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from analysis import text
from analysis.report import Picture, Report, picture
from cohorts.errors import InputError
from cohorts.schema import GRADES
from cscc_tf.core.executor import available_threads
from cscc_tf.core.options.report import ReportOptions
from cscc_tf.core.settings import Settings
from cscc_tf.grading.bags import PROBABILITIES
from cscc_tf.grading.localisation import heat, localisation
from cscc_tf.networks.survey import slide_sources
from cscc_tf.reports.maps.heatmaps import backdrop, category_map, heatmap
from cscc_tf.slides.outlines import grade_tiles, label_tiles
from cscc_tf.slides.reader import Slide, SlideSource, open_slide
from cscc_tf.slides.tiles import TileGrid

COLOURS = dict(zip(GRADES, ("#56b4e9", "#009e73", "#f0e442", "#d55e00"), strict=True))
MAP_NOTE = (
    "Attention is stretched from 0 to 1 within each slide, so every slide has a brightest tile. No tile "
    "had a label in training: tile grades show what the model saw, and have not been validated."
)
MEASURES = {
    "area_inside": "Share of tiles inside the outlines",
    "attention_inside": "Share of attention inside the outlines",
    "tile_auc": "AUC of attention for tiles inside",
    "hot_inside": "Share of tiles inside with a heatmap value of 0.5 or more",
    "area_worst": "Share of tiles in the slide's worst outlined grade",
    "attention_worst": "Share of attention on those tiles",
    **{f"heat_{grade}": f"Mean heatmap value, {grade} tiles" for grade in GRADES},
}


class Placed(NamedTuple):
    """A row of the cohort that has both a slide and the positions of its tiles."""

    row: dict[str, Any]
    source: SlideSource
    tiles: pd.DataFrame


def drawable(cohort: pd.DataFrame, tiles: pd.DataFrame) -> Iterator[Placed]:
    positions = tiles.groupby("slide").indices
    for row, source in zip(cohort.to_dict("records"), slide_sources(cohort), strict=True):
        if source.path and row["slide"] in positions:
            own = tiles.iloc[positions[row["slide"]]]
            if own.x.notna().all():
                yield Placed(row, source, own)


def tile_grades(tiles: pd.DataFrame) -> np.ndarray | None:
    """Each tile's most probable grade, if the model gives one."""
    if PROBABILITIES[0] not in tiles or tiles[PROBABILITIES[0]].isna().any():
        return None
    return np.array(GRADES)[tiles[PROBABILITIES].to_numpy().argmax(axis=1)]


def slide_maps(slide: Slide, tiles: pd.DataFrame, caption: str, options: ReportOptions) -> dict[str, Picture]:
    grid = _grid(tiles)
    under = backdrop(slide, grid, options.heatmap_pixels)
    images = {
        "attention": heatmap(
            under, grid.xy, grid.extent, heat(tiles.attention.to_numpy()), title="Attention", options=options
        )
    }
    if (grades := tile_grades(tiles)) is not None:
        images["grades"] = category_map(
            under, grid.xy, grid.extent, grades, COLOURS, title="Tile grades", options=options
        )
    return {name: picture(image, caption) for name, image in images.items()}


def add_examples(
    report: Report,
    predictions: pd.DataFrame,
    tiles: pd.DataFrame,
    cohort: pd.DataFrame,
    options: ReportOptions,
) -> None:
    """The surest right call of each grade, then the surest errors."""
    ranked = predictions.assign(top=predictions[PROBABILITIES].max(axis=1)).sort_values(
        "top", ascending=False
    )
    right = ranked.grade == ranked.predicted
    chosen = pd.concat([ranked[right].drop_duplicates("grade"), ranked[~right].head(2 * len(GRADES))])
    chosen = chosen.head(options.inline_tumours).set_index("slide")
    pictures: dict[bool, list[Picture]] = {True: [], False: []}
    for row, source, own in drawable(cohort.set_index("slide").loc[chosen.index].reset_index(), tiles):
        call = chosen.loc[row["slide"]]
        caption = f"{row['slide']}: {call.grade}, predicted {call.predicted} ({text.percent(call.top)})"
        with suppress(InputError), open_slide(source) as slide:  # a ready-made bag's slide may be unreadable
            pictures[call.grade == call.predicted] += slide_maps(slide, own, caption, options).values()
    section = report.section("Where the model looked")
    if pictures[True]:
        section.gallery(pictures[True], "The surest right call of each grade.", width=340)
    if pictures[False]:
        section.details("The surest errors").gallery(pictures[False], width=340)
    if any(pictures.values()):
        section.note(MAP_NOTE)


def add_localisation(report: Report, tiles: pd.DataFrame, cohort: pd.DataFrame, settings: Settings) -> None:
    """Scores of the tumour slides that have outlines."""
    outlined = cohort[cohort.annotation_path.notna() & (cohort.grade != GRADES[0])]
    with ThreadPoolExecutor(available_threads()) as pool:
        table = pd.DataFrame(pool.map(partial(_localise, settings), drawable(outlined, tiles)))
    if table.empty:
        return
    section, scores = report.section("Attention against the outlines"), table.reindex(columns=list(MEASURES))
    shown = pd.DataFrame(
        {"Measure": MEASURES.values(), "Mean": scores.mean().to_numpy(), "Slides": scores.count().to_numpy()}
    )
    section.table(
        shown[shown.Slides > 0],
        "Means over the outlined tumour slides of the test sets.",
        name="localisation",
        data=table,
    )
    section.note(
        "Outlines played no part in training. Attention that is spread evenly has the same share as the "
        "tiles. Slides with incomplete outlines have no shares and no AUC."
    )
    if unusable := int((table.problem != "").sum()):
        section.warning(
            f"The outlines of {text.count(unusable, 'slide')} could not be used; localisation.csv says why."
        )


def _localise(settings: Settings, placed: Placed) -> dict[str, Any]:
    row, source, tiles = placed
    try:
        with open_slide(source) as slide:
            where = row["annotation_path"], slide, _grid(tiles), settings.outlines, row["annotation_complete"]
            scores = localisation(tiles.attention.to_numpy(), label_tiles(*where), grade_tiles(*where))
    except InputError as error:
        return {"slide": row["slide"], "problem": str(error)}
    return {"slide": row["slide"], **scores, "problem": ""}


def _grid(tiles: pd.DataFrame) -> TileGrid:
    xy, extent = tiles[["x", "y"]].to_numpy(np.int64), max(1, int(tiles["size"].iloc[0]))
    return TileGrid(xy, extent, np.round(xy / extent).astype(np.int64))
