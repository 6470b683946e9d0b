"""`cscc ablate`: what each part of a method contributes, on the folds that `cscc validate` uses."""

from collections.abc import Sequence
from pathlib import Path

from cscc_tf.core.repeating import not_repeated
from cscc_tf.core.run import Result, open_run
from cscc_tf.core.settings import Settings
from cscc_tf.intake.inputs import load_cohort
from cscc_tf.intake.outcomes import task_outcome, with_outcome
from cscc_tf.methods.registry import choose_method
from cscc_tf.reports.choose import ablation_report
from cscc_tf.reports.publish import publish
from cscc_tf.study.ablate import Ablation
from cscc_tf.study.evaluation.staging import check_sampling
from cscc_tf.study.split_plan import SplitPlan


@not_repeated
def ablate(
    task: str,
    cohort: Path | str,
    *,
    out: Path | str,
    split: str | None = None,
    test_centres: Sequence[str] = (),
    train_centres: Sequence[str] = (),
    splits: Path | str | None = None,
    only: Sequence[str] = (),
    outcome: str | None = None,
    time: str | None = None,
    levels: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    settings: Settings | None = None,
    overwrite: bool = False,
) -> Result:
    """Compare variants of `task` ("risk" or "grade") with the method as set, and write them to `out`.

    The folds are chosen as in `validate`. `only` names the comparisons to run; the default is all.
    `outcome`, `time`, `levels` and `classes` give the settings of those names.
    """
    settings = with_outcome(settings, outcome, time, levels, classes)
    plan = SplitPlan.of(split, test_centres, splits, train_centres)
    table = load_cohort(cohort, settings, task_outcome(task, settings))
    plan = plan.for_cohort(table)
    if task == "risk":
        check_sampling(table, settings)
    folds, names = (
        plan.folds(table, settings.validation, settings.seed),
        [only] if isinstance(only, str) else only,
    )
    ablation = Ablation.checked(table, folds, choose_method(table, settings), names)
    inputs = ablation.dependencies | vars(plan) | {"only": sorted(names)}
    with open_run(
        Path(out), f"ablate {task}", settings, inputs, overwrite=overwrite, reads=table.files
    ) as run:
        report = ablation_report(ablation.run(plan.describe(settings.validation), run))
        return publish(report, run, [*report.answers, *report.warnings], xlsx=settings.statistics.xlsx)
