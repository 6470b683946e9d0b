"""`cscc tune`: search for the settings of the area model, the risk model or the grading model."""

from collections.abc import Sequence
from pathlib import Path

from cohorts.errors import InputError
from cscc_tf.core.repeating import not_repeated
from cscc_tf.core.run import Result, open_run
from cscc_tf.core.settings import Settings
from cscc_tf.intake.inputs import load_cohort
from cscc_tf.intake.outcomes import task_outcome, with_outcome
from cscc_tf.methods.registry import choose_method
from cscc_tf.reports.publish import publish
from cscc_tf.reports.tuning import search_report
from cscc_tf.study.search.setup import MEASURES, set_up
from cscc_tf.study.split_plan import SplitPlan
from cscc_tf.study.study import Study
from cscc_tf.study.tune import search_dependencies, tune_study
from tuning.search import Watcher
from tuning.trials import value_text


@not_repeated
def tune(
    target: str,
    cohort: Path | str,
    *,
    out: Path | str,
    trials: int = 30,
    test_centres: Sequence[str] = (),
    splits: Path | str | None = None,
    fold: str | None = None,
    outcome: str | None = None,
    time: str | None = None,
    levels: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    settings: Settings | None = None,
    overwrite: bool = False,
    watch: Watcher | None = None,
) -> Result:
    """Search for settings of `target` (`roi`, `risk` or `grade`), and write them to best.yaml in `out`.

    Patients of `test_centres`, or the test patients of `fold` in `splits`, take no part. The same call
    resumes a search that was cut short, and one with more `trials` carries it on. `watch` is called with
    the plan and the trials whenever one starts or ends. `Result.tables` has `trials` and `effects`.
    `outcome`, `time`, `levels` and `classes` give the settings of those names.
    """
    if target not in MEASURES:
        raise InputError(f"There is no target {target!r}. Choose from {', '.join(MEASURES)}.")
    settings = with_outcome(settings, outcome, time, levels, classes)
    plan = SplitPlan.of(None, test_centres, splits)
    table = load_cohort(cohort, settings, task_outcome("grade" if target == "grade" else "risk", settings))
    setup = set_up(target, choose_method(table, settings), trials)
    chosen = plan.final_fold(table, fold, settings.validation.validation_share, settings.seed)
    study = Study.checked(table, [chosen], setup.reference, tests=False)
    inputs = search_dependencies(study, setup)
    with open_run(
        Path(out), f"tune {target}", setup.settings, inputs, overwrite=overwrite, reads=table.files
    ) as run:
        found, design = tune_study(study, setup, run, watch)
        report = search_report(
            found,
            run.tables,
            target,
            setup.measure,
            design,
            luck=run.record["luck"],
            png=settings.statistics.png,
        )
        values = ", ".join(f"{name}={value_text(value)}" for name, value in found.best.values.items())
        use = f"Use them with --config {run.out / 'best.yaml'}"
        return publish(report, run, [report.answers[0], f"  {values}", use])
