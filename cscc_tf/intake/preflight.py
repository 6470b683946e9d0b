"""The quick part of `cscc check`, which `train` and `validate` run before they spend any time."""

from dataclasses import dataclass, replace

from analysis import text
from cohorts.cases import Cohort
from cohorts.problems import refuse
from cscc_tf.core.progress import console
from cscc_tf.core.settings import Settings
from cscc_tf.intake.files import in_threads, inspect_files, rows_of
from cscc_tf.intake.problems import file_problems

_MOST_MISSING = 0.5


@dataclass(frozen=True)
class Preflight:
    """What is known of a cohort that may go ahead. `fingerprints` are keyed by the `slide` column."""

    fingerprints: dict[str, str]
    notes: list[str]
    """Warnings, as sentences."""


def preflight(cohort: Cohort, settings: Settings, *, takes_bags: bool) -> Preflight:
    """Refuse, in one error, unusable outlines, one slide under two patients, and mostly missing slides.

    No tissue is looked at, so outlines that miss it are caught later, when tiles are labelled.
    """
    found = in_threads(
        lambda row: inspect_files(row, settings, takes_bags)[0], rows_of(cohort), "Checking files"
    )
    absent = {item.slide: item.missing for item in found if item.missing}
    # A few missing slides are left out like unreadable ones. Most of them missing means a wrong folder.
    tolerated = set(absent.values()) if len(absent) <= _MOST_MISSING * len(found) else set()
    problems = [
        replace(problem, warning=True) if problem.cause in tolerated else problem
        for problem in file_problems(cohort.rows, found, settings.outlines)
    ]
    refuse(str(cohort), problems)
    for note in cohort.notes:
        console.print(note)
    if problems:
        console.print(
            f"{text.count(len(problems), 'doubt')} about the files; `cscc check` lists all. {problems[0]}"
        )
    return Preflight(
        {item.slide: item.fingerprint for item in found if item.fingerprint},
        [*cohort.notes, *(str(problem).strip() for problem in problems)],
    )
