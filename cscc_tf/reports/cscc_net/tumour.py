"""One tumour's part of a report: its call, heatmaps, score histogram and most telling tiles."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from PIL import Image

from analysis import text
from analysis.report import Picture, Section, picture
from cohorts.files import atomic
from cscc_tf.core.options.report import ReportOptions
from cscc_tf.methods.cscc_net.aggregate import Cutoffs, is_selected
from cscc_tf.methods.cscc_net.scored import ScoredSlide, Selector, extreme_tiles, statuses
from cscc_tf.reports.cscc_net.histogram import score_histogram
from cscc_tf.reports.maps.heatmaps import Mark, backdrop, heatmap, rejected_marks
from cscc_tf.reports.risk.words import CALLS
from cscc_tf.slides.reader import Slide, SlideError, open_slide
from cscc_tf.slides.tiles import REASONS

_SELECTED = {
    "model": "the area model selected",
    "outline": "the outlines selected",
    "tissue": "the model used",
}
_SHOWN_PIXELS = 176
_AREA_CAPTION = "Area model: how much each tissue tile looks like the region of interest."
_EXPORT_MPP, _EXPORT_PIXELS = 0.5, 1024


@dataclass(frozen=True)
class TumourView:
    """A tumour drawn once, to be added to any number of reports."""

    headline: str
    counts: str
    cautions: list[str]
    maps: dict[str, list[Picture]]
    histogram: Picture | None
    top_tiles: pd.DataFrame
    """TOP_TILE_COLUMNS, then `file`: the exported image's name, if there is one."""
    pictures: dict[str, list[Picture]]


def view_tumour(
    tumour: pd.Series,
    tiles: pd.DataFrame,
    slides: Sequence[ScoredSlide],
    cutoffs: Cutoffs,
    options: ReportOptions,
    export: Path | None = None,
) -> TumourView:
    """Draw one row of the tumours table from those `tiles` and `slides` that are its own.

    The top tiles are saved in the folder `export`. If tiles have a `label`, the outlined area is drawn too.
    """
    tiles = tiles[tiles.tumour_id == tumour["tumour_id"]]
    slides = [slide for slide in slides if slide.tumour_id == tumour["tumour_id"]]
    selected = tiles[is_selected(tiles, cutoffs.roi)]
    top = extreme_tiles(selected, options.top_tiles).assign(file="")
    cautions, maps, shown = cautions_of(tumour), {}, {}
    for slide in slides:
        try:
            with open_slide(slide.source) as opened:
                maps[slide.name] = _heatmaps(
                    opened, slide, tiles[tiles.slide == slide.name], cutoffs, options
                )
                for index, tile in top[top.slide == slide.name].iterrows():
                    shown[index] = _tile_picture(opened, tile, len(slides) > 1, export)
        except SlideError as error:
            cautions.append(f"Not all of {slide.name} could be drawn. {error}")
    top["file"] = [shown[index].link if index in shown else None for index in top.index]
    pictures = {
        end: [shown[index] for index in top.index[top.end == end] if index in shown]
        for end in ("highest", "lowest")
    }
    scores = selected.risk_score.to_numpy(float)
    histogram = score_histogram(scores, tumour["score"], cutoffs) if len(scores) else None
    counts = _counts(tiles, slides, cutoffs, selector_of(tumour))
    return TumourView(_headline(tumour, cutoffs), counts, cautions, maps, histogram, top, pictures)


def add_tumour(section: Section, view: TumourView, exported_in: str = "") -> None:
    """Add a tumour to a section. `exported_in` is its export folder, relative to the report."""
    section.paragraph(view.headline)
    for caution in view.cautions:
        section.warning(caution)
    add_tumour_pictures(section, view, exported_in)


def add_tumour_pictures(section: Section, view: TumourView, exported_in: str) -> None:
    section.paragraph(view.counts)
    for name, maps in view.maps.items():
        section.gallery(maps, f"Slide {name}", width=400)
    if view.histogram:
        section.image(view.histogram)
    for end, pictures in view.pictures.items():
        if pictures:
            linked = [
                replace(p, link=f"{exported_in}/{p.link}" if exported_in and p.link else None)
                for p in pictures
            ]
            caption = (
                f"The {end}-scoring selected tiles, as scanned: risk score and corner in level-0 pixels."
            )
            section.gallery(linked, caption, width=_SHOWN_PIXELS)


def is_set(flag: Any) -> bool:
    """Whether a flag or a note is there: missing counts as no."""
    return bool(pd.notna(flag) and flag)


def selector_of(tumour: pd.Series) -> Selector:
    """What selected the tumour's tiles. A study does not say, as it is always the model."""
    return tumour.get("selected_by", "model")


def cautions_of(tumour: pd.Series) -> list[str]:
    """Each reason to doubt a tumour's call."""
    unfamiliar = tumour.get("unfamiliar")
    why = unfamiliar if isinstance(unfamiliar, str) else "Its tissue or stain is unlike the training slides'."
    reasons = {
        "note": tumour.get("note"),
        "spans_cutoff": "The interval includes the cut-off: other tiles could have given the other call.",
        "unfamiliar": f"{why} Its score may not be reliable.",
        "seen_in_training": "The model was trained on this patient or slide, so this is not a test of it.",
    }
    return [reason for column, reason in reasons.items() if is_set(tumour.get(column))]


def _headline(tumour: pd.Series, cutoffs: Cutoffs) -> str:
    if pd.isna(tumour["score"]):
        return "Not assessable: there is no score, and that does not mean low risk."
    low, high = tumour.get("score_low"), tumour.get("score_high")
    spread = f" (95% interval over tiles {low:.3f} to {high:.3f})" if pd.notna(low) else ""
    side = "above" if tumour["call"] == "high" else "not above"
    score = f"score {tumour['score']:.3f}{spread}"
    return f"{CALLS[tumour['call']]}: {score}, {side} the cut-off {cutoffs.risk:.3f}."


def _counts(tiles: pd.DataFrame, slides: Sequence[ScoredSlide], cutoffs: Cutoffs, selector: Selector) -> str:
    selected, status = is_selected(tiles, cutoffs.roi), statuses(tiles)
    informative = selected & ~cutoffs.borderline(tiles.risk_score.to_numpy(float))
    words = (
        f"Of {text.count(len(tiles), 'tissue tile')}, {_SELECTED[selector]} {selected.sum():,}, "
        f"of which {informative.sum():,} were informative (not borderline)."
    )
    if screened := (status == "screened").sum():
        words += f" The quick screen set aside {screened:,} as clearly not tumour."
    if lost := (status == "lost").sum():
        words += f" {lost:,} could not be read or stain-normalised."
    rejected = sum(
        (Counter({r: len(xy) for r, xy in s.grid.rejected.items()}) for s in slides), Counter[str]()
    )
    if rejected:
        reasons = text.listing(
            f"{count:,} {REASONS.get(reason, reason)}" for reason, count in rejected.items()
        )
        words += f" Left out: {reasons}. Of these, {sum(len(s.grid.unseen()) for s in slides):,} hold tissue."
    if "label" in tiles and (outlined := (tiles.label == 1).to_numpy()).any():
        share = text.percent(selected[outlined].mean())
        words += f" Of the {outlined.sum():,} tiles inside the outlines, {share} were selected."
    return words


def _heatmaps(
    opened: Slide, slide: ScoredSlide, tiles: pd.DataFrame, cutoffs: Cutoffs, options: ReportOptions
) -> list[Picture]:
    under, extent = backdrop(opened, slide.grid, options.heatmap_pixels), slide.grid.extent
    xy, status = tiles[["x", "y"]].to_numpy(int), statuses(tiles)
    marks = [
        Mark("skipped by the screen", xy[status == "screened"], "#9aa5b1", "fill"),
        Mark("lost", xy[status == "lost"], "#1f2933"),
        *rejected_marks(slide.grid),
    ]
    outlined = xy[(tiles.label == 1).to_numpy()] if "label" in tiles else xy[:0]
    outline = shapely.union_all(shapely.box(*outlined.T, *(outlined + extent + 1).T))
    shared: dict[str, Any] = {"options": options, "outline": outline}
    roi = np.where(status == "scored", tiles.roi_score, np.nan)
    risk = np.where(is_selected(tiles, cutoffs.roi), tiles.risk_score, np.nan)
    band = cutoffs.band or (Cutoffs().band if options.heatmap == "extremes" else None)
    hidden = band if options.heatmap == "extremes" else None
    area_map = heatmap(
        under, xy, extent, roi, title="Area score", cutoff=cutoffs.roi, band=hidden, marks=marks, **shared
    )
    # Low scores are purple, as unselected tissue would be.
    grey = replace(under, image=under.image.convert("L").convert("RGB"))
    risk_map = heatmap(grey, xy, extent, risk, title="Risk score", band=band, **shared)
    return [
        picture(area_map, _AREA_CAPTION if slide.outlined is None else "The tiles inside the outlines."),
        picture(risk_map, "Risk model: the selected tiles, over the slide in grey."),
    ]


def _tile_picture(slide: Slide, tile: pd.Series, with_name: bool, export: Path | None) -> Picture:
    side = min(_EXPORT_PIXELS, round(tile["size"] * slide.mpp / _EXPORT_MPP))
    image = Image.fromarray(
        slide.read(tile.x, tile.y, tile["size"], side if export else min(side, _SHOWN_PIXELS))
    )
    name = None
    if export:
        name = f"{tile.end}-{tile['rank']:02}_x{tile.x}_y{tile.y}.jpg"
        with atomic(export / name) as partial:
            image.save(partial, quality=92)
    image.thumbnail((_SHOWN_PIXELS, _SHOWN_PIXELS))
    where = f"x {tile.x}, y {tile.y}" + (f" in {tile.slide}" if with_name else "")
    return picture(image, f"{tile.risk_score:.3f} at {where}", link=name)
