"""`cscc validate`: a study of either method, on patients that its models have not seen."""

from collections.abc import Sequence
from pathlib import Path

from cohorts.errors import InputError
from cscc_tf.core.repeating import not_repeated
from cscc_tf.core.run import Result, open_run
from cscc_tf.core.settings import Settings
from cscc_tf.intake.outcomes import with_outcome
from cscc_tf.reports.choose import study_report
from cscc_tf.reports.publish import publish
from cscc_tf.study.split_plan import SplitPlan
from cscc_tf.study.study import Frozen
from cscc_tf.study.validate import plan_study, validate_study
from cscc_tf.viewer.sources import record_sources


@not_repeated
def validate(
    task: str,
    cohort: Path | str,
    *,
    out: Path | str,
    split: str | None = None,
    test_centres: Sequence[str] = (),
    train_centres: Sequence[str] = (),
    splits: Path | str | None = None,
    tune: int = 0,
    pretrain: bool = False,
    model: Path | str | None = None,
    outcome: str | None = None,
    time: str | None = None,
    levels: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    settings: Settings | None = None,
    overwrite: bool = False,
) -> Result:
    """Train and test `task` ("risk" or "grade") fold by fold, and write the study to `out`.

    `split` is "centre" (the default), "kfold" (the default for a table without centres) or "holdout".
    `test_centres` holds out only the centres named, each in turn, `train_centres` limits those that train,
    and `splits` follows a saved splits.csv.
    `tune` searches that many settings inside each fold, and `pretrain` trains a DINO encoder inside each.
    With `model`, nothing is trained: that frozen model is tested on the whole cohort, or on `test_centres`.

    The result's tables include "predictions" and "splits".
    `outcome`, `time`, `levels` and `classes` give the settings of those names.
    """
    if tune < 0:
        raise InputError(f"--tune {tune}: give the number of trials for each fold, or leave it out.")
    training = {"--tune": tune, "--pretrain": pretrain, "--train-centre": train_centres}
    training[f"--split {split}"] = split not in (None, "centre")
    if model is not None and (option := next(filter(training.get, training), None)):
        raise InputError(
            f"--model tests a frozen model and trains nothing, so it cannot go with {option}. "
            "To test part of the cohort, name it with --test-centre or --splits."
        )
    settings = with_outcome(settings, outcome, time, levels, classes)
    plan = SplitPlan.of(split, test_centres, splits, train_centres)
    study, design, inputs = plan_study(
        task, Path(cohort), plan, settings, tune, Path(model) if model else None, pretrain
    )
    with open_run(
        Path(out), f"validate {task}", settings, inputs, overwrite=overwrite, reads=study.cohort.files
    ) as run:
        made_by = study.method.model if isinstance(study.method, Frozen) else study.method
        record_sources(run.out, study.cohort.of(study.tested), made_by, model)
        report, summary = study_report(validate_study(study, design, tune, run), run.out)
        return publish(report, run, summary, xlsx=settings.statistics.xlsx)
