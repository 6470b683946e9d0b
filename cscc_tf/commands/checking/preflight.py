"""The quick part of `cscc check`, which `train` and `validate` run before they spend any time."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import pandas as pd

from cohorts.problems import Problem, quoted, refuse
from cohorts.seen import duplicate_slides
from cscc_tf.core.executor import available_threads
from cscc_tf.core.options.outlines import OutlineOptions
from cscc_tf.core.progress import track
from cscc_tf.core.settings import Settings
from cscc_tf.networks.survey import source_of
from cscc_tf.slides.fingerprint import fingerprint
from cscc_tf.slides.outlines import GRADES, OutlineError, Outlines, Role, class_roles, read_outlines
from cscc_tf.slides.outlines.classes import (
    is_named,
    region_of_interest,
    roi_regions,
    role_of,
    unclear_classes,
)
from cscc_tf.slides.outlines.model import UNCLASSIFIED
from cscc_tf.slides.outlines.placing import place_outlines, share_off_slide
from cscc_tf.slides.reader import Slide, SlideError, open_slide

Row = Mapping[str, Any]
Value = TypeVar("Value")

_MOST_MISSING = 0.5
_NOTABLY_OFF_SLIDE = 0.05
_SAME_SCALE = 0.05


@dataclass(frozen=True)
class Preflight:
    """What is known of a cohort that may go ahead. Both mappings are keyed by the `slide` column."""

    fingerprints: dict[str, str]
    unusable: dict[str, str]
    """Slides that are missing, unreadable or without scale, with the reason. They do not stop the others."""
    notes: list[str]
    """Warnings, as sentences."""


@dataclass
class Findings:
    """What one row's files turned out to hold."""

    row: int
    slide: str
    fingerprint: str | None = None
    unusable: str | None = None
    missing: str | None = None
    program: str = ""
    classes: dict[str, int] = field(default_factory=dict)
    roles: dict[str, Role] = field(default_factory=dict)
    ignored: dict[str, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def note(self, column: str, cause: object, remedy: str = "", *, warning: bool = False) -> None:
        self.problems.append(Problem(str(cause), remedy, (self.row,), column, warning))


def preflight(cohort: pd.DataFrame, settings: Settings, *, task: str) -> Preflight:
    """Refuse, in one error, unusable outlines, one slide under two patients, and mostly missing slides.

    No tissue is looked at, so outlines that miss it are caught later, when tiles are labelled.
    """
    found = in_threads(lambda row: inspect_files(row, settings, task)[0], rows_of(cohort), "Checking files")
    absent = {item.slide: item.missing for item in found if item.missing}
    # A few missing slides are left out like unreadable ones. Most of them missing means a wrong folder.
    tolerated = set(absent.values()) if len(absent) <= _MOST_MISSING * len(found) else set()
    problems = [
        replace(problem, warning=True) if problem.cause in tolerated else problem
        for problem in file_problems(cohort, found, settings.outlines)
    ]
    refuse(cohort.attrs.get("table", "The cohort"), problems)
    return Preflight(
        {item.slide: item.fingerprint for item in found if item.fingerprint},
        {item.slide: item.unusable for item in found if item.unusable} | absent,
        [str(problem).strip() for problem in problems],
    )


def rows_of(cohort: pd.DataFrame) -> list[Row]:
    """Each row of the cohort, with its number as `row`."""
    return [{**row, "row": number} for number, row in cohort.to_dict("index").items()]


def in_threads(function: Callable[[Row], Value], rows: Sequence[Row], label: str) -> list[Value]:
    with ThreadPoolExecutor(available_threads()) as pool:
        return list(track(pool.map(function, rows), label, len(rows)))


def holds_tumour(row: Row) -> bool:
    """Whether the row has an outcome or a tumour grade, so that its outlines cannot be empty."""
    return bool(pd.notna(row["metastasis"]) or (pd.notna(row["grade"]) and row["grade"] != GRADES[0]))


def inspect_files(row: Row, settings: Settings, task: str) -> tuple[Findings, Outlines | None]:
    """Open a row's files without decoding any image. The outlines are returned if they could be read."""
    found = Findings(row["row"], row["slide"])
    outlines = _read(row, settings.outlines, found) if row["annotation_path"] else None
    if row["features_path"] and not os.path.exists(row["features_path"]):  # noqa: PTH110
        found.note("features", f"{row['features_path']} does not exist.", "Correct the path.")
    if row["path"] is None:
        if task == "risk":
            found.note("slide", "The risk model needs the slide itself, not its features.", "Name the slide.")
    elif not os.path.exists(row["path"]):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        remedy = "Correct the path, which is relative to the table, or delete the row."
        found.missing = f"{row['path']} does not exist."
        found.note("slide", found.missing, remedy)
    else:
        _open(row, outlines, settings, found)
    return found, outlines


def _read(row: Row, options: OutlineOptions, found: Findings) -> Outlines | None:
    outlines = None
    try:
        outlines = read_outlines(row["annotation_path"])
        found.program, found.classes, found.ignored = outlines.program, outlines.classes, outlines.ignored
        found.roles = class_roles(outlines, options)
        roi = roi_regions(outlines, options, required=holds_tumour(row))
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


def _open(row: Row, outlines: Outlines | None, settings: Settings, found: Findings) -> None:
    try:
        found.fingerprint = fingerprint(row["path"], settings.cache_folder)
        with open_slide(source_of(row)) as slide:
            _compare_scales(slide, found)
            if outlines and not has_outline_error(found):
                _place(outlines, slide, settings.outlines, found)
    except SlideError as error:
        found.unusable = str(error)


def has_outline_error(found: Findings) -> bool:
    return any(problem.column == "annotation" and not problem.warning for problem in found.problems)


def _compare_scales(slide: Slide, found: Findings) -> None:
    own = pd.to_numeric(slide.properties.get("openslide.mpp-x"), errors="coerce")
    if 0.1 < own < 1.1 and abs(slide.mpp / own - 1) > _SAME_SCALE:
        cause = f"The table's {slide.mpp:g} µm per pixel overrides the file's own {own:.4g}."
        found.note("mpp", cause, "Empty the cell unless the file is wrong.", warning=True)


def _place(outlines: Outlines, slide: Slide, options: OutlineOptions, found: Findings) -> None:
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


def file_problems(cohort: pd.DataFrame, found: Sequence[Findings], options: OutlineOptions) -> list[Problem]:
    """Every row's problems, with repeats merged, and those that show only across rows."""
    merged: dict[Problem, list[int]] = {}
    for problem in (problem for item in found for problem in item.problems):
        merged.setdefault(replace(problem, rows=()), []).extend(problem.rows)
    return [
        *duplicate_slides(cohort, [item.fingerprint for item in found]),
        *_class_problems(found, options),
        *_shared_outlines(cohort, found),
        *(replace(problem, rows=tuple(rows)) for problem, rows in merged.items()),
    ]


def _class_problems(found: Sequence[Findings], options: OutlineOptions) -> Iterator[Problem]:
    """A file's only class is taken as its ROI, which is safe only if the other files agree."""
    counts = sum((Counter(item.classes) for item in found), Counter[str]())
    taken = {name for item in found for name, role in item.roles.items() if role == Role.ROI}
    guessed = {name for name in taken if role_of(name, options) == Role.UNKNOWN} - {UNCLASSIFIED}
    if guessed and len({name.casefold() for name in taken}) > 1:
        rows = tuple(item.row for item in found if guessed & item.roles.keys())
        yield Problem("The files use different classes:", unclear_classes(dict(counts)), rows, "annotation")
    wanted = [name for name in (*options.classes, *options.grades) if name != "all"]
    if absent := [name for name in wanted if counts and not any(is_named(c, [name]) for c in counts)]:
        cause = (
            f"No outline has the class {quoted(absent)} that the settings name. Found: {quoted(counts, 20)}."
        )
        yield Problem(cause, "Check the spelling.", column="annotation", warning=len(absent) < len(wanted))


def _shared_outlines(cohort: pd.DataFrame, found: Sequence[Findings]) -> Iterator[Problem]:
    paths = cohort["annotation_path"][[bool(item.classes) for item in found]].map(str)
    repeated = paths[paths.duplicated(keep=False)]
    for path, rows in repeated.groupby(repeated).groups.items():
        cause = f"{path} is given for {len(rows)} slides."
        yield Problem(
            cause, "Give each slide the outlines drawn on it.", tuple(rows), "annotation", warning=True
        )
