"""A case's corrected region: the edits that make it, and the outline files that hold it."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
import shapely
from pydantic import BaseModel, Field, ValidationError
from shapely.geometry.base import BaseGeometry

from cohorts.errors import InputError
from cohorts.files import write_csv, write_text
from cohorts.locks import locked
from cscc_tf.core.names import file_stems
from cscc_tf.reports.maps.qupath import area_of_tiles, region_geojson
from cscc_tf.slides.outlines.geometry import enclosed, merged
from cscc_tf.viewer.cases import Case
from cscc_tf.viewer.overlays import selected_tiles, table_outline
from cscc_tf.viewer.review import CORRECTED_CALLS, CORRECTED_SLIDES, Conflict
from cscc_tf.viewer.tables import read_rows
from cscc_tf.viewer.workspace import Workspace

MAX_POINTS = 20_000
CALL_COLUMNS = ("call", "score", "score_low", "score_high", "n_roi", "low_confidence", "note")
Coordinate = Annotated[float, Field(ge=-1e7, le=1e7)]


class Request(BaseModel):
    """What the browser asks for, having last seen `revision`. `outline` takes the table's as the region."""

    revision: int
    action: Literal["add", "remove", "clear", "outline", "undo", "redo", "reset"]
    slide: int = -1
    points: list[tuple[Coordinate, Coordinate]] = Field(default=[], max_length=MAX_POINTS)


class Edit(BaseModel):
    slide: str
    action: Literal["add", "remove", "replace"]
    shape: str
    """Well-known text, in level-0 pixels."""


class Journal(BaseModel):
    """All edits of one case. The first `applied` of them count, and the others can be redone."""

    format: Literal[1] = 1
    case: str
    revision: int = 0
    start: dict[str, str] = {}
    """Each slide's region before the first edit, as well-known text."""
    edits: list[Edit] = []
    applied: int = 0
    finished_for: str = ""
    """The identity of the run for which the files and `call` below are up to date."""
    call: dict[str, Any] | None = None
    tiles: dict[str, list[tuple[int, int, int, float]]] = {}
    """By slide, the x, y, size and risk score of each tile behind that call."""

    def region(self, slide: str) -> BaseGeometry:
        region = shapely.from_wkt(self.start.get(slide, "MULTIPOLYGON EMPTY"))
        for edit in (edit for edit in self.edits[: self.applied] if edit.slide == slide):
            shape = shapely.from_wkt(edit.shape)
            if edit.action != "replace":
                shape = region.union(shape) if edit.action == "add" else region.difference(shape)
            region = merged([shape])
        return region


class Edits:
    """The journals in the review folder. A lock and a revision number keep any two writers apart."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._folder = workspace, workspace.review

    def journal(self, case: Case) -> Journal:
        path = self._journal_path(case)
        try:
            return Journal.model_validate_json(path.read_bytes()) if path.exists() else Journal(case=case.id)
        except ValidationError:
            raise InputError(
                f"{path} is damaged, or from a newer cscc-tf. Move it away to start again."
            ) from None

    def apply(self, case: Case, asked: dict[str, Any]) -> None:
        """Save one step, given as the fields of a `Request`, and the outlines that follow from it."""
        try:
            request = Request.model_validate(asked)
        except ValidationError:
            raise InputError(f"That is not an edit, or its line has over {MAX_POINTS:,} points.") from None
        with locked(self._folder):
            journal = self.journal(case)
            if journal.revision != request.revision:
                raise Conflict("This case was changed in another tab, so your last step was not saved.")
            if request.action in ("undo", "redo", "reset"):
                wanted = {"undo": journal.applied - 1, "redo": journal.applied + 1, "reset": 0}[
                    request.action
                ]
                journal.applied = min(max(wanted, 0), len(journal.edits))
            else:
                if not journal.applied:
                    journal.start = self._starting_regions(case)
                journal.edits = [*journal.edits[: journal.applied], self._edit(case, request)]
                journal.applied += 1
            journal.revision, journal.finished_for, journal.call, journal.tiles = (
                request.revision + 1,
                "",
                None,
                {},
            )
            # The journal comes first. If a kill cuts the rest short, it is unfinished, and is done again.
            self._save(case, journal)
            self._export(case, journal)

    def export(self, case: Case) -> Journal:
        """Write the case's files as its journal stands, and return that journal."""
        with locked(self._folder):
            self._export(case, journal := self.journal(case))
        return journal

    def finish(self, case: Case, done: Journal) -> None:
        """Keep the call of this revision, unless a later edit has overtaken it."""
        with locked(self._folder):
            if self.journal(case).revision == done.revision:
                done.finished_for = self._workspace.identity
                self._list_call(case, done)
                self._save(case, done)

    def outline_path(self, slide: str) -> Path:
        return self._folder / "outlines" / f"{self._stems[slide]}.geojson"

    @cached_property
    def _stems(self) -> dict[str, str]:
        return file_stems(row["slide"] for row in self._workspace.results.slides)

    def _journal_path(self, case: Case) -> Path:
        return self._folder / "edits" / f"{hashlib.sha256(ascii(case.id).encode()).hexdigest()[:24]}.json"

    def _save(self, case: Case, journal: Journal) -> None:
        write_text(self._journal_path(case), journal.model_dump_json())

    def _starting_regions(self, case: Case) -> dict[str, str]:
        """What cSCCNet selected or, for other runs, what the table's outlines hold."""
        workspace, regions = self._workspace, {}
        for number in workspace.used_slides(case):
            workspace.image(number)  # A tumour's call needs every slide, so a missing one is asked for now.
            if workspace.results.selects_region:
                tiles = selected_tiles(workspace, number, workspace.tiles(number))
                region = area_of_tiles(tiles[["x", "y"]].to_numpy(int), tiles["size"].max())
            else:
                region = table_outline(workspace, number)
            regions[workspace.results.slides[number]["slide"]] = shapely.to_wkt(region, rounding_precision=-1)
        return regions

    def _edit(self, case: Case, request: Request) -> Edit:
        workspace, number = self._workspace, request.slide
        if number not in case.slides:
            raise InputError("That slide is not one of this case.")
        if request.action in ("clear", "outline"):
            shape = table_outline(workspace, number) if request.action == "outline" else merged([])
        else:
            scanned = shapely.box(*workspace.image(number).geometry()["bounds"])
            try:
                shape = merged([enclosed(np.reshape(request.points, (-1, 2))).intersection(scanned)])
            except ValueError:
                raise InputError("That line is a tangle. Draw once around the tissue.") from None
            if shape.is_empty:
                raise InputError("That line encloses none of the slide. Draw around the tissue.")
        action = request.action if request.action in ("add", "remove") else "replace"
        name = workspace.results.slides[number]["slide"]
        return Edit(slide=name, action=action, shape=shapely.to_wkt(shape, rounding_precision=-1))

    def _export(self, case: Case, journal: Journal) -> None:
        """Each slide's outline file, in the terms of the run's own settings, and its row of the table."""
        workspace, rows = self._workspace, []
        options, outcome = workspace.results.settings.outlines, workspace.results.outcome
        class_name = next((name for name in options.classes if name != "all"), "Tumor")
        drawn = journal.start.keys() | {edit.slide for edit in journal.edits[: journal.applied]}
        for number in case.slides:
            row = workspace.locations.row(number)
            path, has_outline = self.outline_path(row["slide"]), journal.applied and row["slide"] in drawn
            region = journal.region(row["slide"])
            if has_outline:
                offset = (0, 0) if options.origin == "full" else workspace.image(number).slide.offset
                write_text(path, region_geojson(region, offset, "Corrected region", class_name))
            else:
                path.unlink(missing_ok=True)
            # A row that states an outcome must have a region. The tumour's other rows state it.
            stated = None if region.is_empty or outcome.time else row["reference"]
            rows.append(
                {"slide": str(row["path"] or workspace.results.slides[number]["path"])}
                | {"annotation": path.relative_to(self._folder).as_posix() if has_outline else ""}
                | {name: row[name] or case.id for name in ("patient_id", "tumour_id")}
                | {name: row[name] for name in ("centre", "mpp")}
                | {"eligible": "yes" if row["eligible"] else "no", outcome.name: stated, "listed_as": case.id}
            )
        self._replace_rows(CORRECTED_SLIDES, "listed_as", case, rows if journal.applied else [])
        self._list_call(case, journal)

    def _list_call(self, case: Case, journal: Journal) -> None:
        row = {"case": case.id, "model_call": case.call, "model_score": case.score}
        row |= {name: (journal.call or {}).get(name) for name in CALL_COLUMNS}
        row |= {"run": self._workspace.identity}
        self._replace_rows(CORRECTED_CALLS, "case", case, [row] if journal.applied else [])

    def _replace_rows(self, name: str, key: str, case: Case, rows: list[dict[str, Any]]) -> None:
        path = self._folder / name
        if kept := [*(row for row in read_rows(path) if row.get(key) != case.id), *rows]:
            write_csv(pd.DataFrame(kept, dtype=object), path)
        else:
            path.unlink(missing_ok=True)
