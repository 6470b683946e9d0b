"""The quick part of `cscc check`, which `train` and `validate` run before they spend any time."""

from dataclasses import dataclass, replace

import pandas as pd

from cohorts.problems import refuse
from cscc_tf.commands.checking.cohort import file_problems
from cscc_tf.commands.checking.files import in_threads, inspect_files, rows_of
from cscc_tf.core.settings import Settings

_MOST_MISSING = 0.5


@dataclass(frozen=True)
class Preflight:
    """What is known of a cohort that may go ahead. Both mappings are keyed by the `slide` column."""

    fingerprints: dict[str, str]
    unusable: dict[str, str]
    """Slides that are missing, unreadable or without scale, with the reason. They do not stop the others."""
    notes: list[str]
    """Warnings, as sentences."""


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
