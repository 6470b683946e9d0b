"""The attention maps of an ablation's models side by side, and their scores against the outlines."""

from contextlib import suppress

import numpy as np
import pandas as pd

from analysis import text
from analysis.report import Picture, Report, Section, picture
from cohorts.errors import InputError
from cohorts.outcome import GRADE
from cscc_tf.methods.bags.variants import TABLES
from cscc_tf.reports.bags.maps import MAP_NOTE, level_colours
from cscc_tf.reports.maps.heatmaps import backdrop, category_map, heatmap
from cscc_tf.slides.outlines import read_outlines
from cscc_tf.slides.outlines.labels import fit_outlines
from cscc_tf.slides.reader import open_slide
from cscc_tf.study.evaluation.base import Evaluation
from cscc_tf.study.evaluation.localisation import Placed, heat, outline_labels

PANEL_PIXELS, PANEL_WIDTH = 400, 230
COLUMNS = {
    "attention_inside": "Attention inside",
    "tile_auc": "Tile AUC",
    "hot_inside": "Inside tiles lit",
    "attention_worst": "Attention on the worst grade",
}


def add_attention(report: Report, evaluation: Evaluation) -> None:
    section = report.section("Where each model looked", "The models' attention on the same test slides.")
    drawn = False
    for placed, maps in evaluation.findings["maps"]:
        with suppress(InputError):  # a bag's slide may be unreadable
            pictures, level = _panels(placed, maps, evaluation), placed.row[evaluation.outcome.name]
            section.details(f"{placed.row['slide']}: {level}", open=not drawn).gallery(
                pictures, width=PANEL_WIDTH
            )
            drawn = True
    if drawn:
        section.note(f"These are the largest test slides of their kind, outlined ones first. {MAP_NOTE}")
    if "localisation" in evaluation.tables:
        _add_scores(section, evaluation.tables["localisation"], evaluation.findings["labels"])


def _panels(placed: Placed, maps: dict[str, np.ndarray], evaluation: Evaluation) -> list[Picture]:
    """The slide with its outlines, then a map for each model: of many, those of the components table."""
    grid, settings = placed.grid, evaluation.settings
    labels, components = evaluation.findings["labels"], TABLES["components"][1]
    order = [name for name in components if name in maps]
    order += [name for name in maps if name not in order and len(maps) <= len(components)]
    outline, grades = None, np.full(len(grid.xy), np.nan)
    with open_slide(placed.source) as slide:
        under = backdrop(slide, grid, PANEL_PIXELS)
        if placed.row["outlined"]:
            with suppress(InputError):  # localisation.csv gives the reason
                outlines = read_outlines(placed.row["annotation_path"])
                outline = fit_outlines(outlines, slide, grid, settings.outlines).roi
                grades = outline_labels(placed, settings.outlines)[1]
    named = [GRADE.levels[int(grade)] if grade > 0 else None for grade in grades]
    colours = {level: colour for level, colour in level_colours(GRADE).items() if level in named}
    where, options = (under, grid.xy, grid.extent), settings.report
    first = "The slide" if outline is None else "The outlines"
    pictures = [
        picture(category_map(*where, named, colours, title="", options=options, outline=outline), first)
    ]
    tested = evaluation.tables["predictions"]
    calls = tested[tested.slide == placed.row["slide"]].groupby("variant").predicted.first()
    for name in order:
        image = heatmap(*where, heat(maps[name]), title="Attention", options=options, outline=outline)
        pictures.append(picture(image, f"{labels[name]}: predicted {calls[name]}"))
    return pictures


def _add_scores(section: Section, table: pd.DataFrame, labels: dict[str, str]) -> None:
    scores = table.reindex(columns=[*COLUMNS, "area_inside", "area_worst"])
    means = scores.groupby(table.variant.map(labels).rename("Model"), sort=False).mean()
    means.loc["Even attention", ["attention_inside", "tile_auc", "attention_worst"]] = (
        scores.area_inside.mean(),
        0.5,
        scores.area_worst.mean(),
    )
    usable = table.slide[table.problem == ""].nunique()
    section.table(
        means[list(COLUMNS)].dropna(axis=1, how="all").rename(columns=COLUMNS).reset_index(),
        f"Means over {text.count(usable, 'outlined tumour slide')} of the test sets. A tile is lit at a "
        "heatmap value of 0.5 or more. Outlines played no part in training.",
        name="localisation",
        data=table,
    )
    if unusable := table.slide.nunique() - usable:
        section.warning(
            f"The outlines of {text.count(unusable, 'slide')} could not be used; localisation.csv says why."
        )
