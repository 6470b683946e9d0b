"""What is drawn over a slide: tile values, tiles without a value, and outlines."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import shapely
from shapely.geometry.base import BaseGeometry

from cohorts.errors import InputError
from cohorts.outcome import Outcome
from cscc_tf.methods.cscc_net.aggregate import Cutoffs
from cscc_tf.reports.maps.heatmaps import OUTLINE, VIRIDIS, Line, Mark, rejection_look
from cscc_tf.reports.maps.qupath import area_of_tiles
from cscc_tf.slides.grid import REASONS, TileGrid, find_tiles
from cscc_tf.slides.outlines import place_outlines, read_outlines, region_of_interest
from cscc_tf.slides.outlines.geometry import merged
from cscc_tf.slides.outlines.labels import fit_outlines
from cscc_tf.slides.pyramid import Positions
from cscc_tf.slides.source import SlideError
from cscc_tf.slides.unseen import CAUSES
from cscc_tf.viewer.locating import NotFound
from cscc_tf.viewer.workspace import Workspace

TOP_TILES = 6
MODEL_REGION, CORRECTED_REGION = "#101820", "#0038ff"
UNSCORED = {
    "screened": ("skipped by the quick screen", "#7b8794", "fill"),
    "outside": ("outside the outlines", "#b8c0c8", "fill"),
    "lost": ("lost in reading", "#e6002e", "cross"),
}
CHECKED = {"tissue": "#0090e0", "inside the outlines": "#ffe000"}
OTHER_TILES = "The run cut this slide into other tiles than are found now, so its rejected tissue is unknown."


@dataclass(frozen=True, eq=False)
class Overlay:
    """A value from 0 to 1, or one of `colours`, for each tile at `xy`."""

    key: str
    title: str
    xy: np.ndarray
    values: np.ndarray | None = None
    labels: np.ndarray | None = None
    colours: dict[str, str] = field(default_factory=dict)
    cutoff: float | None = None
    note: str = ""

    def as_json(self) -> dict[str, Any]:
        shown: dict[str, Any] = {
            "key": self.key,
            "title": self.title,
            "cutoff": self.cutoff,
            "note": self.note,
        }
        if self.values is not None:
            shown["values"] = self.values.astype(float).round(4).tolist()
            shown["top"] = np.argsort(-self.values, kind="stable")[:TOP_TILES].tolist()
        if self.labels is not None:
            shown["codes"] = pd.Index(list(self.colours)).get_indexer(self.labels).tolist()
            shown["classes"] = [{"label": label, "colour": colour} for label, colour in self.colours.items()]
        return shown | _corners(self.xy)


@dataclass(frozen=True, eq=False)
class Drawing:
    """Some of what can be drawn over one slide. A tile is `size` level-0 pixels a side."""

    size: int = 1
    overlays: list[Overlay] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        marks = [
            {"label": m.label, "colour": m.colour, "style": m.style} | _corners(m.xy) for m in self.marks
        ]
        return {
            "size": self.size,
            "ramp": ["#" + bytes(colour).hex() for colour in VIRIDIS],
            "overlays": [overlay.as_json() for overlay in self.overlays],
            "marks": [mark for mark in marks if mark["x"]],
            "lines": [
                {"label": line.label, "colour": line.colour, "rings": _rings(line.shape)}
                for line in self.lines
                if not line.shape.is_empty
            ],
            "notes": self.notes,
        }


def model_drawing(workspace: Workspace, number: int) -> Drawing:
    """What the model made of a slide's tiles. It says nothing of the outcome or of the table's outlines."""
    tiles = workspace.tiles(number)
    if tiles.empty:
        return Drawing()
    size = int(tiles["size"].fillna(1).iloc[0])
    if not workspace.results.selects_region:
        return Drawing(size, _bag_overlays(tiles, workspace.results.outcome))
    rule = _known_cutoffs(workspace, number)
    area, risk = tiles.dropna(subset="roi_score"), selected_tiles(workspace, number, tiles)
    note = "Only the tiles that were selected have a risk score."
    overlays = [risk_overlay("risk", "Risk score", _xy(risk), risk.risk_score.to_numpy(), rule, note)]
    if not (area.roi_score == 1).all():  # Otherwise no area model judged them.
        note = "How like tumour each tile is. From the cut-off up it is selected."
        cutoff = rule.roi if rule else None
        overlays.append(
            Overlay("area", "Area score", _xy(area), area.roi_score.to_numpy(), cutoff=cutoff, note=note)
        )
    status = tiles.get("status", np.where(tiles.roi_score.isna(), "lost", "scored"))
    marks = [Mark(label, _xy(tiles[status == name]), *look) for name, (label, *look) in UNSCORED.items()]
    return Drawing(
        size, overlays, marks, [Line("Selected region", area_of_tiles(_xy(risk), size), MODEL_REGION)]
    )


def risk_overlay(
    key: str, title: str, xy: np.ndarray, scores: np.ndarray, rule: Cutoffs | None, note: str
) -> Overlay:
    if rule and rule.band:
        note += f" Scores from {rule.band[0]:g} to {rule.band[1]:g} are set aside as borderline."
    return Overlay(key, title, xy, scores, cutoff=rule.risk if rule else None, note=note)


def selected_tiles(workspace: Workspace, number: int, tiles: pd.DataFrame) -> pd.DataFrame:
    """Those of a slide's `tiles` that entered cSCCNet's call."""
    rule = _known_cutoffs(workspace, number)
    return tiles[tiles.risk_score.notna() & (tiles.roi_score >= (rule.roi if rule else 0))]


def _known_cutoffs(workspace: Workspace, number: int) -> Cutoffs | None:
    with suppress(NotFound):
        return workspace.cutoffs(workspace.case_of[number])
    return None


def _bag_overlays(tiles: pd.DataFrame, outcome: Outcome) -> list[Overlay]:
    from cscc_tf.reports.bags.maps import level_colours, tile_grades, tile_values

    unvalidated = "No tile had a label in training, so a tile's own prediction has not been validated."
    about = {
        "attention": (
            "attention",
            "Attention",
            "Stretched from 0 to 1, so every slide has a brightest tile.",
        ),
        "risk_score": ("risk", "Risk score", unvalidated),
    }
    xy, overlays = _xy(tiles.dropna(subset="x")), []
    for column, values in tile_values(tiles).items():
        key, title, note = about[column]
        overlays.append(Overlay(key, title, xy, values, note=note))
    if outcome.task == "grade" and (grades := tile_grades(tiles, outcome)) is not None:
        sureness = tiles[outcome.probability_columns].max(axis=1).to_numpy()
        title = f"Tile {outcome.name}"
        overlays.append(
            Overlay("grade", title, xy, sureness, grades, level_colours(outcome), note=unvalidated)
        )
    return overlays


def tissue_drawing(workspace: Workspace, number: int) -> Drawing:
    """The tiles that were rejected, with why. A check, which has no model, also shows the kept ones."""
    results = workspace.results
    if results.rejected.columns and results.slides[number]["slide"] not in results.excluded:
        rows = results.rejected.of(results.slides[number]["slide"])
        rejected = {str(reason): _xy(own) for reason, own in rows.groupby("reason")} if len(rows) else {}
        return Drawing(int(rows["size"].max()), marks=_marks(rejected)) if rejected else Drawing()
    try:
        if workspace.spec is None:
            return Drawing()
        grid = _grid(workspace, number)
    except NotFound:
        return Drawing()
    scored = workspace.tiles(number)
    if len(scored) and not np.array_equal(_xy(scored), grid.xy):
        return Drawing(notes=[OTHER_TILES])
    overlays = [_checked_tiles(workspace, number, grid)] if results.kind == "check" else []
    return Drawing(grid.extent, overlays, _marks(grid.rejected))


def _marks(rejected: Mapping[str, Positions]) -> list[Mark]:
    return [
        Mark(CAUSES[reason][0] if reason == "lost" else REASONS[reason], xy, rejection_look(reason)[1])
        for reason, xy in rejected.items()
    ]


def _grid(workspace: Workspace, number: int) -> TileGrid:
    try:
        return workspace.survey(number).grid
    except SlideError:  # Seeing the tiles of a slide that cannot be used is the quickest way to see why.
        assert workspace.spec
        return find_tiles(workspace.image(number).slide, workspace.spec)


def _checked_tiles(workspace: Workspace, number: int, grid: TileGrid) -> Overlay:
    inside, image = np.zeros(len(grid), bool), workspace.image(number)
    if outline := workspace.locations.row(number)["annotation_path"]:
        with suppress(InputError):
            options = workspace.results.settings.outlines
            inside = fit_outlines(read_outlines(outline), image.slide, grid, options).inside
    labels = np.array(list(CHECKED))[inside.astype(int)]
    return Overlay(
        "tiles", "Tiles", grid.xy, None, labels, CHECKED, note="The tiles that a model would read."
    )


def outline_drawing(workspace: Workspace, number: int) -> Drawing:
    """The outlines that the cohort table gives a slide."""
    try:
        return Drawing(lines=[Line("Outline in the table", table_outline(workspace, number), OUTLINE)])
    except InputError as error:
        return Drawing(notes=[str(error)])


def table_outline(workspace: Workspace, number: int) -> BaseGeometry:
    """The region of interest in the slide's outline file. It is empty if there is none."""
    if not (path := workspace.locations.row(number)["annotation_path"]):
        return merged([])
    options, image = workspace.results.settings.outlines, workspace.image(number)
    return region_of_interest(place_outlines(read_outlines(path), image.slide, options), options)


def _xy(tiles: pd.DataFrame) -> Positions:
    return tiles[["x", "y"]].to_numpy(np.int64)


def _corners(xy: np.ndarray) -> dict[str, list[int]]:
    return {"x": xy[:, 0].tolist(), "y": xy[:, 1].tolist()}


def _rings(shape: BaseGeometry) -> list[list[list[float]]]:
    return [
        shapely.get_coordinates(ring).round(2).tolist()
        for ring in shapely.get_rings(shapely.get_parts(shape))
    ]
