"""`cscc demo`: both studies, from slides to reports, on a cohort that it invents."""

from collections.abc import Mapping
from pathlib import Path

from analysis.report import Report
from cscc_tf.commands.validate import validate
from cscc_tf.core.run import Result, open_run
from cscc_tf.core.settings import Settings, flatten
from cscc_tf.reports.design import cohort_report
from cscc_tf.slides.synthetic import make_cohort

PATIENTS = 64
# Small tiles and short training keep the demo to minutes. The user's own settings win.
QUICK = {"table.name": "Synthetic demo cohort", "tile.size": 128}
# Grading takes the risk study's tiles, which are already encoded.
QUICK_GRADE = {"epochs": 25, "grade.members": 1, "stain.method": "macenko", "tissue.min_entropy": 0.0}
STUDIES = {"risk": "Metastatic risk, against staging", "grade": "Tumour grade"}


def demo(
    *, out: Path | str = "cscc-demo", settings: Settings | None = None, overwrite: bool = False
) -> Result:
    """Write a synthetic four-centre cohort to `out`/cohort, and validate both methods on it by centre.

    The studies go to `out`/risk and `out`/grade, and their tables are under "risk/NAME" and "grade/NAME".
    """
    settings = _with_defaults(settings or Settings(), QUICK)
    with open_run(Path(out), "demo", settings, {"patients": PATIENTS}, overwrite=overwrite) as run:
        table = run.out / "cohort" / "cohort.csv"
        with run.timed("cohort"):
            if not table.exists():
                make_cohort(
                    table.parent, patients=PATIENTS, tile_size=settings.tile.size or 0, seed=settings.seed
                )
        results = {}
        for task, own in {"risk": settings, "grade": _with_defaults(settings, QUICK_GRADE)}.items():
            with run.timed(task):
                results[task] = validate(task, table, out=run.out / task, split="centre", settings=own)
            run.tables.update({f"{task}/{name}": frame for name, frame in results[task].tables.items()})
            run.exclusions.update(results[task].excluded.to_numpy())
        _front_page(table, results, settings).write(run.out)
        lines = [
            f"{STUDIES[task]}: {result.report}\n  {result.summary.splitlines()[0]}"
            for task, result in results.items()
        ]
        return run.finish("\n".join([f"Synthetic cohort, wholly invented: {table}", *lines]))


def _with_defaults(settings: Settings, defaults: Mapping[str, object]) -> Settings:
    given = flatten(settings.model_dump())
    return settings.updated({key: value for key, value in defaults.items() if given[key] is None})


def _front_page(table: Path, results: dict[str, Result], settings: Settings) -> Report:
    report = cohort_report("cscc-tf demo", table, "holding out one centre at a time", settings)
    report.answer("Two studies were run on a synthetic cohort. Each has a report of its own.")
    for task, result in results.items():
        report.summary.heading(STUDIES[task])
        report.summary.paragraph(result.summary.splitlines()[0])
        report.summary.link(f"Open the {task} report", f"{task}/report.html")
    section = report.section("The same with your own slides", open=True)
    section.paragraph(
        "Make a table like the demo's, with one row for each slide. Check it, then run the study."
    )
    section.link("The demo's cohort table", "cohort/cohort.csv")
    section.code(
        "cscc check cohort.csv --out checked\ncscc validate risk cohort.csv --split centre --out study"
    )
    return report
