"""Where each model of an ablation looked, against the same outlines."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cscc_tf.core.executor import available_threads
from cscc_tf.core.options.outlines import OutlineOptions
from cscc_tf.study.evaluation.base import Evaluation, Named
from cscc_tf.study.evaluation.localisation import Placed, drawable, localisation, outline_labels

POSITION = ["x", "y", "size"]


class SlideAttention(NamedTuple):
    """A slide, and each variant's attention on its tiles."""

    placed: Placed
    maps: dict[str, np.ndarray]


def attention_by_slide(tiles: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    """A row for each slide that can be drawn, with its tiles' positions and attention as arrays.

    A row per tile would take gigabytes for twenty models.
    """
    tiles = tiles.reindex(columns=["slide", *POSITION, "attention"]).dropna()
    tiles = tiles[tiles.slide.isin(cohort.rows.slide[cohort.rows.path.notna()])]
    rows = [
        (slide, *own[POSITION].to_numpy(np.int32).T, own.attention.to_numpy(np.float32))
        for slide, own in tiles.groupby("slide")
    ]
    return pd.DataFrame(rows, columns=tiles.columns)


def compare_attention(evaluation: Evaluation, attention: pd.DataFrame) -> Iterator[Named]:
    """The `localisation` of every model on every outlined tumour slide.

    `findings["maps"]` gets each level's largest slide, outlined if any is: no result decides what is shown.
    """
    evaluation.findings["maps"] = []
    if attention.empty:
        return
    by_slide = dict(list(attention.drop_duplicates(["slide", "variant"]).groupby("slide")))
    cohort = evaluation.inputs.cohort
    rows = cohort.rows.assign(code=cohort.codes, outlined=cohort.rows.annotation_path.notna())
    rows = rows[rows.slide.isin(by_slide) & (rows.grade != "normal")]

    def attended(slides: pd.DataFrame) -> Iterator[SlideAttention]:
        for number, name in enumerate(slides.slide):
            own = by_slide[name]
            tiles = pd.DataFrame({"slide": name, **own.iloc[0][POSITION]})
            [placed] = drawable(slides.iloc[[number]], tiles)
            yield SlideAttention(placed, dict(zip(own.variant, own.attention, strict=True)))

    ranked = rows.assign(tiles=[len(by_slide[name].x.iloc[0]) for name in rows.slide])
    shown = ranked.sort_values(["code", "outlined", "tiles"], ascending=False).drop_duplicates("code")
    evaluation.findings["maps"] = list(attended(shown.head(evaluation.settings.report.inline_tumours)))
    with ThreadPoolExecutor(available_threads()) as pool:
        scores = pool.map(partial(_localise, evaluation.settings.outlines), attended(rows[rows.outlined]))
    if len(table := pd.DataFrame([row for own in scores for row in own])):
        yield "localisation", table


def _localise(options: OutlineOptions, attended: SlideAttention) -> list[dict[str, Any]]:
    placed, maps = attended
    slide = placed.row["slide"]
    try:
        labels = outline_labels(placed, options)
    except InputError as error:
        return [{"variant": name, "slide": slide, "problem": str(error)} for name in maps]
    return [
        {"variant": name, "slide": slide, **localisation(own, *labels), "problem": ""}
        for name, own in maps.items()
    ]
