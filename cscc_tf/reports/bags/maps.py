"""Attention and tile grades, drawn over the slide and compared with its outlines."""

from contextlib import suppress

import numpy as np
import pandas as pd

from analysis import text
from analysis.report import Picture, Report, Section, picture
from cohorts.errors import InputError
from cohorts.outcome import Outcome
from cohorts.schema import GRADES
from cscc_tf.core.options.report import ReportOptions
from cscc_tf.reports.maps.heatmaps import backdrop, category_map, heatmap
from cscc_tf.reports.risk.certainty import tumour_title, tumours_to_show
from cscc_tf.slides.reader import Slide, open_slide
from cscc_tf.study.evaluation.base import Evaluation
from cscc_tf.study.evaluation.localisation import Placed, drawable, heat

# Okabe and Ito's colours first, then others that differ from them.
PALETTE = (
    "56b4e9 009e73 f0e442 d55e00 0072b2 cc79a7 e69f00 000000 7f7f7f 8c564b "
    "9467bd 98df8a ff9896 17becf 637939 ad494a c5b0d5 dbdb8d 393b79 e7cb94"
)
MAP_NOTE = (
    "Attention is stretched from 0 to 1 within each slide, so every slide has a brightest tile. No tile "
    "had a label in training: a tile's own prediction shows what the model saw, and has not been validated."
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


def level_colours(outcome: Outcome) -> dict[str, str]:
    return {level: f"#{colour}" for level, colour in zip(outcome.levels, PALETTE.split(), strict=False)}


def tile_values(tiles: pd.DataFrame) -> dict[str, np.ndarray]:
    """The tiles' `attention`, stretched within the slide, and `risk_score`, if the model gives them."""
    values = {name: tiles[name].to_numpy() for name in ("attention", "risk_score") if name in tiles}
    return {
        name: heat(own) if name == "attention" else own
        for name, own in values.items()
        if np.isfinite(own).all()
    }


def tile_grades(tiles: pd.DataFrame, outcome: Outcome) -> np.ndarray | None:
    """Each tile's most probable level, if the model gives one."""
    probabilities = tiles.reindex(columns=outcome.probability_columns).to_numpy()
    return None if np.isnan(probabilities).any() else np.array(outcome.levels)[probabilities.argmax(axis=1)]


def slide_maps(
    slide: Slide, placed: Placed, outcome: Outcome, caption: str, options: ReportOptions
) -> dict[str, Picture]:
    grid, tiles = placed.grid, placed.tiles
    under = backdrop(slide, grid, options.heatmap_pixels)
    images = {
        name: heatmap(
            under, grid.xy, grid.extent, values, title=name.replace("_", " ").capitalize(), options=options
        )
        for name, values in tile_values(tiles).items()
    }
    if (grades := tile_grades(tiles, outcome)) is not None:
        images["grades"] = category_map(
            under,
            grid.xy,
            grid.extent,
            grades,
            level_colours(outcome),
            title="Each tile's prediction",
            options=options,
        )
    return {name: picture(image, caption) for name, image in images.items()}


def add_examples(report: Report, evaluation: Evaluation) -> None:
    """The surest right call of each level, then the surest errors."""
    predictions, outcome, options = (
        evaluation.first_tests(evaluation.findings["assessed"]),
        evaluation.outcome,
        evaluation.settings.report,
    )
    ranked = predictions.assign(
        top=predictions[outcome.probability_columns].max(axis=1), true=predictions[outcome.name]
    )
    ranked = ranked.sort_values("top", ascending=False)
    right = ranked.true == ranked.predicted
    chosen = pd.concat([ranked[right].drop_duplicates("true"), ranked[~right].head(2 * len(outcome.levels))])
    chosen = chosen.head(options.inline_tumours).set_index("slide")
    pictures: dict[bool, list[Picture]] = {True: [], False: []}
    rows = evaluation.study.cohort.rows.set_index("slide").loc[chosen.index].reset_index()
    for placed in drawable(rows, evaluation.first_tests(evaluation.tables["tiles"])):
        call = chosen.loc[placed.row["slide"]]
        caption = f"{call.name}: {call.true}, predicted {call.predicted} ({text.percent(call.top)})"
        with suppress(InputError), open_slide(placed.source) as slide:  # a bag's slide may be unreadable
            pictures[call.true == call.predicted] += slide_maps(
                slide, placed, outcome, caption, options
            ).values()
    section = report.section("Where the model looked", "Maps of single slides.", part="Checks")
    if pictures[True]:
        section.gallery(pictures[True], "The surest right call of each kind.", width=340)
    if pictures[False]:
        section.details("The surest errors").gallery(pictures[False], width=340)
    if any(pictures.values()):
        section.note(MAP_NOTE)


def add_risk_maps(section: Section, evaluation: Evaluation) -> None:
    """The maps of the tumours that a risk report shows, if their slides are at hand."""
    rows, outcome, options = evaluation.study.cohort.rows, evaluation.outcome, evaluation.settings.report
    tiles, drawn = evaluation.first_tests(evaluation.tables["tiles"]), False
    for heading, tumours in tumours_to_show(evaluation).items():
        pictures: list[Picture] = []
        for placed in drawable(rows[rows.tumour_id.isin(tumours.tumour_id)], tiles):
            caption = tumour_title(tumours[tumours.tumour_id == placed.row["tumour_id"]].iloc[0], outcome)
            with suppress(InputError), open_slide(placed.source) as slide:
                pictures += slide_maps(slide, placed, outcome, caption, options).values()
        if pictures:
            section.details(heading, open=not drawn).gallery(pictures, width=340)
            drawn = True
    if drawn:
        section.note(MAP_NOTE)


def add_localisation(report: Report, evaluation: Evaluation) -> None:
    if (table := evaluation.tables.get("localisation")) is None:
        return
    section, scores = (
        report.section("Attention against the outlines", part="Checks"),
        table.reindex(columns=list(MEASURES)),
    )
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
