"""From a task and its settings to the outcome that a study predicts."""

import re
from collections.abc import Sequence
from dataclasses import replace

from cohorts.errors import InputError
from cohorts.headers import header_key, known_column
from cohorts.outcome import GRADE, METASTASIS, Outcome
from cohorts.outcome_columns import months_name
from cohorts.problems import quoted
from cohorts.schema import SLIDE_COLUMNS
from cohorts.texts import is_unknown, value_key
from cscc_tf.core.settings import Settings

MOST_LEVELS = 20
# The columns that results have beside the outcome, which keeps its own name among them.
RESULT_COLUMNS = re.compile(
    r"fold|score(_low|_high)?|call|cutoff|probability|prevalence|horizon|predicted|grade_set|set_size|note|variant"
    r"|comparison|unfamiliar|low_confidence|spans_cutoff|seen_in_training|fingerprint|n_(tiles|tissue|roi|slides)"
    r"|(annotation_|features_)?path"
)


def with_outcome(
    settings: Settings | None,
    outcome: str | None,
    time: str | None,
    levels: Sequence[str] | None,
    classes: Sequence[str] | None,
) -> Settings:
    """The settings, with those of a command's outcome arguments that were given."""
    given = {"outcome": outcome, "time": time, "levels": levels, "classes": classes}
    return (settings or Settings()).with_options(given)


def implied_task(settings: Settings) -> str:
    return "grade" if settings.levels or settings.classes or settings.outcome == GRADE.name else "risk"


def task_outcome(task: str, settings: Settings) -> Outcome:
    """A mix of settings that makes no sense for the task is refused, naming one that does."""
    if task not in ("risk", "grade"):
        raise InputError(f"There is no task {task!r}. Choose risk or grade.")
    name = settings.outcome or (METASTASIS if task == "risk" else GRADE).name
    for column in filter(None, (name, settings.time)):
        files = known_column(column) in {own.name for own in SLIDE_COLUMNS} - {GRADE.name}
        if files or RESULT_COLUMNS.fullmatch(column):
            raise InputError(
                f"{column!r} has another meaning in a study's tables. Rename that column of the cohort."
            )
    if task == "risk":
        if settings.levels or settings.classes:
            raise InputError(
                "--levels and --classes are for the task grade. The task risk predicts yes or no."
            )
        if settings.time and header_key(settings.time) == header_key(name):
            raise InputError(
                f"{name!r} is both the outcome and its time. Name the yes/no column with --outcome."
            )
        return Outcome(name, "time", time=months_name(settings.time)) if settings.time else Outcome(name)
    if settings.time:
        raise InputError(
            "--time is for the task risk, with a yes/no --outcome. The task grade predicts levels."
        )
    if settings.levels and settings.classes:
        raise InputError(
            "Give --levels if the values have an order, or --classes if they have none, but not both."
        )
    if not (names := settings.levels or settings.classes):
        # The reader lists the column's values in its refusal.
        return GRADE if name == GRADE.name else Outcome(name, "classes", ())
    _check_levels(names)
    return Outcome(name, "levels" if settings.levels else "classes", names)


def _check_levels(names: Sequence[str]) -> None:
    keys = list(map(value_key, names))
    if not 2 <= len(names) <= MOST_LEVELS:
        raise InputError(
            f"Name 2 to {MOST_LEVELS} levels or classes, between commas. There are {len(names)}."
        )
    if twice := [name for name, key in zip(names, keys, strict=True) if keys.count(key) > 1]:
        raise InputError(f"{quoted(twice)} count as one value. Name each level or class once.")
    if odd := [name for name in names if "|" in name or is_unknown(name)]:
        raise InputError(
            f"{quoted(odd)} cannot be a level: it means unknown, or holds a |. Rename it in the table."
        )


def frozen_outcome(learnt: Outcome, settings: Settings) -> Outcome:
    """What a saved model is tested against: its own outcome, from the columns that the settings name."""
    named = replace(learnt, name=settings.outcome or learnt.name)
    given = {"outcome": named.name, "time": settings.time or learnt.time}
    if learnt.task == "grade" and not (settings.levels or settings.classes):
        given |= {learnt.kind: learnt.levels}  # type: ignore[dict-item]
    outcome = task_outcome(learnt.task, settings.updated(given))
    if learnt.task == "grade" and outcome != named:
        raise InputError(
            f"The model predicts the {learnt.kind} {quoted(learnt.levels, MOST_LEVELS)}. Leave out --levels "
            "and --classes."
        )
    return outcome
