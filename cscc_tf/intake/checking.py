"""Every problem of a cohort's table, slides and outlines, as tables."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cohorts.cases import Cohort
from cohorts.problems import Problem
from cscc_tf.core.placement import open_executor
from cscc_tf.core.run import Run
from cscc_tf.intake.estimate import estimate_study, matrix_flops
from cscc_tf.intake.files import in_threads, rows_of
from cscc_tf.intake.problems import bag_problems, disk_problems, file_problems, study_problems
from cscc_tf.intake.slide import BAG, Inspection, inspect_slide
from cscc_tf.methods.base import Method

ERROR, EXCLUDED, WARNING = "error", "excluded", "warning"
SAMPLED_IMAGES = 240


def check_cohort(
    cohort: Cohort, problems: list[Problem], method: Method, draw: Callable[..., Any], run: Run
) -> dict[str, Any]:
    """Write the tables to `run`, adding to the table's own `problems`. Returns each slide's drawing."""
    settings, inspect = method.settings, partial(inspect_slide, spec=method.spec, method=method, draw=draw)
    step = 1 + len(cohort) // SAMPLED_IMAGES
    rows = [{**row, "sampled": number % step == 0} for number, row in enumerate(rows_of(cohort))]
    with run.timed("slides"), open_executor(settings) as executor:
        inspected = (executor.map if settings.cluster else in_threads)(inspect, rows, "Checking slides")
    problems = problems + file_problems(cohort.rows, [item.findings for item in inspected], settings.outlines)
    slides = _slides_table(cohort, inspected, problems)
    estimate = estimate_study(
        slides[(slides.status != EXCLUDED) & (slides.format != BAG)], method, matrix_flops()
    )
    problems += study_problems(cohort, method)
    problems += disk_problems(estimate, settings.cache_folder)
    problems += bag_problems(cohort, slides) if method.takes_bags else []
    run.exclusions |= {i.findings.slide: i.findings.unusable for i in inspected if i.findings.unusable}
    run.table("problems", _problems_table(problems, cohort.rows, inspected))
    run.table("slides", slides)
    run.table("classes", _classes_table(inspected))
    run.table("estimate", estimate)
    return {item.findings.slide: item.view for item in inspected if item.view}


def _slides_table(
    cohort: Cohort, inspected: Sequence[Inspection], problems: Sequence[Problem]
) -> pd.DataFrame:
    table = cohort.rows
    measured = pd.DataFrame([item.measures for item in inspected], table.index, list(Inspection.MEASURES))
    known = table[
        [
            "slide",
            "patient_id",
            "tumour_id",
            "centre",
            *dict.fromkeys(["metastasis", "grade", *cohort.outcome.columns]),
        ]
    ]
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
