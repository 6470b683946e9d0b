"""`cscc check`: every problem of a cohort's table, slides and outlines, before hours are spent."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from cohorts.cohort import inspect_cohort
from cohorts.errors import InputError
from cohorts.problems import Problem
from cscc_tf.commands.checking.cohort import (
    OUTCOMES,
    bag_problems,
    disk_problems,
    file_problems,
    study_problems,
)
from cscc_tf.commands.checking.estimate import estimate_study, matrix_flops
from cscc_tf.commands.checking.files import in_threads, rows_of
from cscc_tf.commands.checking.slide import BAG, Inspection, inspect_slide
from cscc_tf.core.placement import open_executor
from cscc_tf.core.run import RECORD, Result, open_run
from cscc_tf.core.settings import Settings
from cscc_tf.reports.check import ERROR, EXCLUDED, WARNING, check_report, headline
from cscc_tf.slides.tiles import TileSpec

DEFAULT_OUT = Path("cscc-check")


def check(
    cohort: Path | str,
    *,
    out: Path | str | None = None,
    task: str = "risk",
    settings: Settings | None = None,
    overwrite: bool = False,
) -> Result:
    """Check a cohort for the `risk` or `grade` task, and write a report with a contact sheet.

    What is found is returned, not raised: `tables["problems"]` has a row for each problem, with the
    `severity` "error" (training would refuse), "excluded" (one slide is left out) or "warning".
    Checking the same table again replaces its report. `out` defaults to ./cscc-check.
    """
    if task not in OUTCOMES:
        raise InputError(f"Unknown task {task!r}. Choose risk or grade.")
    path, settings = Path(cohort), settings or Settings()
    table, problems = inspect_cohort(path, **settings.layout)
    spec = _tile_spec(settings, task)
    folder, inputs = Path(out or DEFAULT_OUT), {"cohort": path, "table": str(path.resolve()), "task": task}
    replace = overwrite or _is_earlier_check(folder, inputs["table"] if out else None)
    with open_run(folder, "check", settings, inputs, overwrite=replace) as run:
        with run.timed("slides"):
            inspected = _inspect(table, spec, settings, task)
        problems += file_problems(table, [item.findings for item in inspected], settings.outlines)
        slides = _slides_table(table, inspected, problems)
        to_encode = slides[(slides.status != EXCLUDED) & (slides.format != BAG)]
        estimate = estimate_study(to_encode, spec.size, settings, task, matrix_flops())
        problems += [*study_problems(table, task), *disk_problems(estimate, settings.cache_folder)]
        problems += bag_problems(table, slides) if task == "grade" else []
        run.exclusions |= {i.findings.slide: i.findings.unusable for i in inspected if i.findings.unusable}
        run.table("problems", _problems_table(problems, table, inspected))
        run.table("slides", slides)
        run.table("classes", _classes_table(inspected))
        run.table("estimate", estimate)
        views = {item.findings.slide: item.view for item in inspected if item.view}
        check_report(path.name, task, table, run.tables, views, settings, run.out).write(run.out)
        return run.finish(headline(run.tables["problems"], len(table)))


def _tile_spec(settings: Settings, task: str) -> TileSpec:
    if task == "grade":
        from cscc_tf.grading.data import tile_spec
    else:
        from cscc_tf.risk.data import tile_spec
    return tile_spec(settings)


def _is_earlier_check(folder: Path, table: object) -> bool:
    """Whether the folder holds a check of this table or, if `table` is None, of any."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
        return record["command"] == "check" and table in (None, record["inputs"]["table"])
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _inspect(table: pd.DataFrame, spec: TileSpec, settings: Settings, task: str) -> list[Inspection]:
    inspect, label = partial(inspect_slide, spec=spec, settings=settings, task=task), "Checking slides"
    if not settings.cluster:
        return in_threads(inspect, rows_of(table), label)
    with open_executor(settings) as executor:
        return executor.map(inspect, rows_of(table), label=label)


def _slides_table(
    table: pd.DataFrame, inspected: Sequence[Inspection], problems: Sequence[Problem]
) -> pd.DataFrame:
    measured = pd.DataFrame([item.measures for item in inspected], table.index, list(Inspection.MEASURES))
    known = table[["slide", "patient_id", "tumour_id", "centre", "metastasis", "grade"]]
    faulty = table.index.isin([row for problem in problems if not problem.warning for row in problem.rows])
    unusable = np.array([bool(item.findings.unusable) for item in inspected], bool)
    status = np.select([unusable, faulty], [EXCLUDED, ERROR], "usable")
    slides = known.assign(status=status).join(measured.infer_objects())
    counts = [name for name in slides if name.startswith("n_") or name in ("width", "height")]
    return slides.astype(dict.fromkeys(counts, "Int64")).rename_axis("row").reset_index()


def _classes_table(inspected: Sequence[Inspection]) -> pd.DataFrame:
    rows = []
    for found in (item.findings for item in inspected):
        rows += [
            (name, str(found.roles.get(name, "unclear")), count) for name, count in found.classes.items()
        ]
        rows += [(kind, "ignored", count) for kind, count in found.ignored.items()]
    drawn = pd.DataFrame(rows, columns=["class", "role", "objects"])
    return drawn.groupby(["class", "role"], as_index=False).objects.agg(files="size", objects="sum")


def _problems_table(
    problems: Sequence[Problem], table: pd.DataFrame, inspected: Sequence[Inspection]
) -> pd.DataFrame:
    names = table["slide"].to_dict()
    graded = [(WARNING if problem.warning else ERROR, problem) for problem in problems]
    for found in (item.findings for item in inspected if item.findings.unusable):
        graded.append((EXCLUDED, Problem(str(found.unusable), "", (found.row,), "slide")))
    graded.sort(key=lambda pair: ((ERROR, EXCLUDED, WARNING).index(pair[0]), pair[1].rows))
    rows = [
        {
            "severity": severity,
            "place": problem.place,
            "slide": names.get(problem.rows[0], "") if len(problem.rows) == 1 else "",
            "problem": f"{problem.cause} {problem.remedy}".strip(),
            "rows": " ".join(map(str, problem.rows)),
        }
        for severity, problem in graded
    ]
    return pd.DataFrame(rows, columns=["severity", "place", "slide", "problem", "rows"])
