"""`cscc train`: a model of either kind."""

from collections.abc import Sequence
from pathlib import Path

from cohorts.errors import InputError
from cscc_tf.core.hashes import digest
from cscc_tf.core.repeating import not_repeated
from cscc_tf.core.run import Result, open_run
from cscc_tf.core.settings import Settings
from cscc_tf.intake.inputs import load_cohort
from cscc_tf.intake.outcomes import task_outcome, with_outcome
from cscc_tf.methods.registry import choose_method
from cscc_tf.reports.choose import training_report
from cscc_tf.reports.publish import publish
from cscc_tf.study.other_models import check_predictors
from cscc_tf.study.split_plan import SplitPlan
from cscc_tf.study.study import Study
from cscc_tf.study.train import train_model


@not_repeated
def train(
    task: str,
    cohort: Path | str,
    *,
    out: Path | str,
    test_centres: Sequence[str] = (),
    splits: Path | str | None = None,
    fold: str | None = None,
    outcome: str | None = None,
    time: str | None = None,
    levels: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    settings: Settings | None = None,
    overwrite: bool = False,
) -> Result:
    """Train a model for `task` ("risk" or "grade") on a cohort table, into the model folder `out`.

    Every patient trains, except those of `test_centres` or the test patients of one `fold` of `splits`.
    `outcome`, `time`, `levels` and `classes` give the settings of those names.
    """
    settings = with_outcome(settings, outcome, time, levels, classes)
    plan = SplitPlan.of(None, test_centres, splits)
    table = load_cohort(cohort, settings, task_outcome(task, settings))
    method = choose_method(table, settings)
    if settings.grade.export_bags and method.takes_bags:
        raise InputError(
            "A model folder is passed on to others, so grade.export_bags cannot write patients' features "
            "into it. Use that setting with `cscc predict` or `cscc validate`."
        )
    # As published, a final cSCCNet learns from everyone unless a saved split sets some aside.
    share = settings.validation.validation_share if method.takes_bags else 0
    chosen = plan.final_fold(table, fold, share, settings.seed)
    study = Study.checked(table, [chosen], method, tests=False)
    check_predictors(study)
    inputs = study.dependencies | {"split": digest(chosen.train, chosen.validation)}
    with open_run(
        Path(out), f"train {task}", settings, inputs, overwrite=overwrite, reads=table.files, shareable=True
    ) as run:
        report = training_report(train_model(study, run), run.out)
        return publish(report, run, [report.answers[0], *report.warnings, f"Model: {out}"])
