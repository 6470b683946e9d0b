"""Problems that show only across the rows of a cohort."""

import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from cohorts.cases import Cohort
from cohorts.problems import Problem, quoted
from cohorts.seen import duplicate_slides
from cscc_tf.core.options.outlines import OutlineOptions
from cscc_tf.intake.files import Findings
from cscc_tf.intake.overlaps import overlapping_cores, shared_tiles
from cscc_tf.methods.base import UNUSED_BAGS, Method
from cscc_tf.slides.outlines import Role
from cscc_tf.slides.outlines.classes import (
    is_named,
    role_of,
    unclear_classes,
)
from cscc_tf.slides.outlines.model import UNCLASSIFIED


def file_problems(cohort: pd.DataFrame, found: Sequence[Findings], options: OutlineOptions) -> list[Problem]:
    """Every row's problems, with repeats merged, and those that show only across rows."""
    merged: dict[Problem, list[int]] = {}
    for problem in (problem for item in found for problem in item.problems):
        merged.setdefault(replace(problem, rows=()), []).extend(problem.rows)
    return [
        *duplicate_slides(cohort, [item.fingerprint for item in found]),
        *shared_tiles(cohort, found),
        *overlapping_cores(cohort),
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


def study_problems(cohort: Cohort, method: Method) -> Iterator[Problem]:
    """What would keep a sound table from training or validating. It may still be meant for `predict`."""
    table, outcome, task = cohort.rows, cohort.outcome.name, cohort.outcome.task
    known = table[table[outcome].notna()]
    if known[outcome].nunique() < 2:
        cause = f"Training for {task} needs at least two different values, and there are fewer."
        yield Problem(
            cause, "Fill in the column, unless the table is for `predict`.", (), outcome, warning=True
        )
    elif len(uniform := [name for name, rows in known.groupby("centre") if rows[outcome].nunique() < 2]):
        cause = f"Centre {quoted(uniform)} has one value only, so its AUC will be undefined."
        yield Problem(cause, "Add cases, or read the centre's result with care.", (), outcome, warning=True)
    if not method.takes_bags and table["features_path"].notna().any():
        yield Problem(UNUSED_BAGS, "", (), "features", warning=True)
    if not method.takes_bags and method.settings.risk.area_model and table["annotation_path"].isna().all():
        remedy = "Add outlines, or train on all tissue with --set risk.area_model=false."
        yield Problem(
            "No slide has outlines to train the area model.", remedy, (), "annotation", warning=True
        )
    if rows := tuple(table.index[table["centre"].isna() & table["centre"].notna().any()]):
        yield Problem("The centre is unknown.", "A split by centre needs it.", rows, "centre", warning=True)


def bag_problems(cohort: Cohort, slides: pd.DataFrame) -> Iterator[Problem]:
    """Features of two encoders cannot train one model."""
    table, ready = cohort.rows, cohort.rows["features_path"].notna()
    if ready.any() and (rows := tuple(table.index[~ready & table.index.isin(cohort.cases.rows.index)])):
        cause = "Other slides have ready-made features, and these have none."
        yield Problem(cause, "Fill in the column on every row, or on none.", rows, "features")
    widths = slides.n_features.dropna()
    if widths.nunique() > 1:
        usual = widths.mode()[0]
        cause = f"Most bags have {usual} features per tile, and these do not."
        rows = tuple(slides.row[widths.index[widths != usual]])
        yield Problem(cause, "Extract all features with one encoder.", rows, "features")


def disk_problems(estimate: pd.DataFrame, cache: Path) -> Iterator[Problem]:
    existing = next(folder for folder in (cache, *cache.parents) if folder.exists())
    needed, free = int(estimate.disk_bytes.sum()), shutil.disk_usage(existing).free
    if needed > free:
        cause = f"The features need {needed / 1e9:,.1f} GB, and {cache} has {free / 1e9:,.1f} GB free."
        yield Problem(cause, "Free some space, or name another disk with --set cache=FOLDER.", warning=True)
