"""What one row's files hold, found without decoding any image."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from cohorts.cases import Cohort
from cohorts.problems import Problem, quoted
from cohorts.schema import GRADES
from cscc_tf.core.executor import available_threads
from cscc_tf.core.options.outlines import OutlineOptions
from cscc_tf.core.progress import track
from cscc_tf.core.settings import Settings
from cscc_tf.networks.survey import source_of
from cscc_tf.slides.fingerprint import fingerprints
from cscc_tf.slides.outlines import OutlineError, Outlines, Role, class_roles, read_outlines
from cscc_tf.slides.outlines.classes import (
    region_of_interest,
    roi_regions,
    role_of,
)
from cscc_tf.slides.outlines.model import UNCLASSIFIED
from cscc_tf.slides.outlines.placing import place_outlines, share_off_slide
from cscc_tf.slides.reader import Slide, SlideError, open_slide

Row = Mapping[str, Any]
Value = TypeVar("Value")

_NOTABLY_OFF_SLIDE = 0.05
_SAME_SCALE = 0.05
# A file that states any other scale is presumed wrong, so overriding it needs no warning.
_SCANNER_MPP = (0.1, 1.1)


@dataclass
class Findings:
    """What one row's files turned out to hold."""

    row: int
    slide: str
    fingerprint: str | None = None
    images: dict[Path, str] = field(default_factory=dict)
    """The fingerprint of each of the cut tiles that make up the slide."""
    unusable: str | None = None
    missing: str | None = None
    program: str = ""
    classes: dict[str, int] = field(default_factory=dict)
    roles: dict[str, Role] = field(default_factory=dict)
    ignored: dict[str, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def note(self, column: str, cause: object, remedy: str = "", *, warning: bool = False) -> None:
        self.problems.append(Problem(str(cause), remedy, (self.row,), column, warning))

    def has_error(self, column: str) -> bool:
        return any(problem.column == column and not problem.warning for problem in self.problems)


def rows_of(cohort: Cohort) -> list[Row]:
    """Each row, with its number as `row`, and whether its outcome or grade says that it `holds_tumour`."""
    rows = cohort.rows
    tumour = rows[cohort.outcome.name if cohort.outcome.task == "risk" else "metastasis"].notna()
    tumour |= rows.grade.notna() & (rows.grade != GRADES[0])
    return [
        {**row, "row": number} for number, row in rows.assign(holds_tumour=tumour).to_dict("index").items()
    ]


def in_threads(function: Callable[[Row], Value], rows: Sequence[Row], label: str) -> list[Value]:
    with ThreadPoolExecutor(available_threads()) as pool:
        return list(track(pool.map(function, rows), label, len(rows)))


def inspect_files(row: Row, settings: Settings, takes_bags: bool) -> tuple[Findings, Outlines | None]:
    """The outlines are returned too, if they could be read."""
    found = Findings(row["row"], row["slide"])
    outlines = _read_outlines(row, settings.outlines, found) if row["annotation_path"] else None
    if row["features_path"] and not os.path.exists(row["features_path"]):  # noqa: PTH110
        found.note("features", f"{row['features_path']} does not exist.", "Correct the path.")
    if row["path"] is None:
        if not takes_bags:
            found.note(
                "slide",
                "cSCCNet needs the slide itself, not its features.",
                "Name the slide, or set risk.model to a bag model.",
            )
    elif not os.path.exists(row["path"]):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        remedy = "Correct the path, which is relative to the table, or delete the row."
        found.missing = f"{row['path']} does not exist."
        found.note("slide", found.missing, remedy)
    else:
        _open_slide(row, outlines, settings, found)
    return found, outlines


def _read_outlines(row: Row, options: OutlineOptions, found: Findings) -> Outlines | None:
    outlines = None
    try:
        outlines = read_outlines(row["annotation_path"])
        found.program, found.classes, found.ignored = outlines.program, outlines.classes, outlines.ignored
        found.roles = class_roles(outlines, options)
        roi = roi_regions(outlines, options, required=row["holds_tumour"])
    except OutlineError as error:
        found.note("annotation", error)
        return outlines
    if roi and pd.notna(row["grade"]) and row["grade"] == GRADES[0]:
        cause = "The grade is normal, but the outlines mark a region of interest."
        found.note("annotation", cause, "Correct one of them.", warning=True)
    if not outlines.regions and outlines.ignored:
        cause = f"The file has {quoted(outlines.ignored)} but no area, so all its tissue counts as not ROI."
        found.note("annotation", cause, "Draw closed areas, or empty the cell.", warning=True)
    unnamed = options.model_copy(update={"classes": ()})
    left_out = [name for name, role in found.roles.items() if role == Role.OTHER]
    if doubtful := [name for name in left_out if role_of(name, unnamed) == Role.ROI or name == UNCLASSIFIED]:
        cause = f"Regions of class {quoted(doubtful)} count as not ROI."
        found.note("annotation", cause, "If they are tumour, add them to outlines.classes.", warning=True)
    return outlines


def _open_slide(row: Row, outlines: Outlines | None, settings: Settings, found: Findings) -> None:
    try:
        found.fingerprint, found.images = fingerprints(row["path"], settings.cache_folder)
        with open_slide(source_of(row)) as slide:
            _compare_scales(slide, found)
            if outlines and not found.has_error("annotation"):
                _check_placement(outlines, slide, settings.outlines, found)
    except SlideError as error:
        found.unusable = str(error)


def _compare_scales(slide: Slide, found: Findings) -> None:
    own, (finest, coarsest) = slide.file_mpp, _SCANNER_MPP
    if own and finest < own < coarsest and abs(slide.mpp / own - 1) > _SAME_SCALE:
        cause = f"The table's {slide.mpp:g} µm per pixel overrides the file's own {own:.4g}."
        found.note("mpp", cause, "Empty the cell unless the file is wrong.", warning=True)


def _check_placement(outlines: Outlines, slide: Slide, options: OutlineOptions, found: Findings) -> None:
    try:
        roi = region_of_interest(place_outlines(outlines, slide, options), options)
        share = share_off_slide(outlines.path, roi, slide)
    except OutlineError as error:
        found.note("annotation", error)
        return
    remedy = "Look at the slide in the report of `cscc check`."
    if share > _NOTABLY_OFF_SLIDE:
        found.note("annotation", f"{share:.0%} of the outlined area is off the slide.", remedy, warning=True)
    if outlines.program == "ImageScope" and any(slide.offset) and options.origin == "auto":
        cause = (
            "The slide has scan bounds, and ImageScope's outlines were placed from the full image's corner."
        )
        found.note("annotation", cause, f"{remedy} Set outlines.origin if they are shifted.", warning=True)
