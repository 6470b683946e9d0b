"""`cscc check`: every problem of a cohort's table, slides and outlines, before hours are spent."""

import json
from collections.abc import Sequence
from pathlib import Path

from cscc_tf.core.run import RECORD, Result, open_run
from cscc_tf.core.settings import Settings
from cscc_tf.intake.checking import check_cohort
from cscc_tf.intake.inputs import inspect_table
from cscc_tf.intake.outcomes import with_outcome
from cscc_tf.methods.registry import choose_method
from cscc_tf.reports.check import check_report, view_slide
from cscc_tf.reports.publish import publish
from cscc_tf.viewer.sources import record_sources

DEFAULT_OUT = Path("cscc-check")


def check(
    cohort: Path | str,
    *,
    out: Path | str | None = None,
    task: str | None = None,
    outcome: str | None = None,
    time: str | None = None,
    levels: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    settings: Settings | None = None,
    overwrite: bool = False,
) -> Result:
    """Check a cohort for the `risk` or `grade` task, and write a report with a contact sheet.

    What is found is returned, not raised: `tables["problems"]` has a row for each problem, with the
    `severity` "error" (training would refuse), "excluded" (one slide is left out) or "warning".
    Checking the same table again replaces its report. `out` defaults to ./cscc-check, and `task` to grade
    if there are levels or classes, else to risk.
    `outcome`, `time`, `levels` and `classes` give the settings of those names.
    """
    path, settings = Path(cohort), with_outcome(settings, outcome, time, levels, classes)
    table, problems = inspect_table(path, settings, task)
    method = choose_method(table, settings)
    folder, inputs = (
        Path(out or DEFAULT_OUT),
        {"cohort": path, "table": str(path.resolve()), "task": table.outcome.task},
    )
    replace = overwrite or _is_earlier_check(folder, inputs["table"] if out else None)
    with open_run(folder, "check", settings, inputs, overwrite=replace, reads=table.files) as run:
        views = check_cohort(table, problems, method, view_slide, run)
        fingerprints = dict(run.tables["slides"][["slide", "fingerprint"]].to_numpy())
        record_sources(run.out, table.with_fingerprints(fingerprints), method)
        report = check_report(table, run.tables, views, settings, run.out)
        return publish(report, run, report.answers)


def _is_earlier_check(folder: Path, table: object) -> bool:
    """Whether the folder holds a check of this table or, if `table` is None, of any."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
        return record["command"] == "check" and table in (None, record["inputs"]["table"])
    except (OSError, ValueError, KeyError, TypeError):
        return False
