"""`cscc validate`: a study of either method, on patients that its models have not seen."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cohorts.errors import InputError
from cscc_tf.commands.common.study import Design, check_task
from cscc_tf.core.run import Result
from cscc_tf.core.settings import Settings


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
    model: Path | str | None = None,
    settings: Settings | None = None,
    overwrite: bool = False,
) -> Result:
    """Train and test `task` ("risk" or "grade") fold by fold, and write the study to `out`.

    `split` is "centre" (the default), "kfold" or "holdout". `test_centres` holds out only the centres
    named, each in turn, `train_centres` limits those that train, and `splits` follows a saved splits.csv.
    `tune` searches that many settings inside each fold. With `model`, nothing is trained: that frozen model
    is tested on the whole cohort, or on `test_centres`.

    The result's tables include "predictions" and "splits".
    """
    check_task(task)
    if tune < 0:
        raise InputError(f"--tune {tune}: give the number of trials for each fold, or leave it out.")
    if model is not None and (tune or train_centres or split not in (None, "centre")):
        option = "--tune" if tune else "--train-centre" if train_centres else f"--split {split}"
        raise InputError(
            f"--model tests a frozen model and trains nothing, so it cannot go with {option}. "
            "To test part of the cohort, name it with --test-centre or --splits."
        )
    design = Design.of(split, test_centres, splits, train_centres)
    table, frozen = Path(cohort), None if model is None else Path(model)
    shared: dict[str, Any] = {"out": Path(out), "design": design, "overwrite": overwrite}
    shared["settings"] = settings or Settings()
    if task == "grade":
        from cscc_tf.commands.grade.validate import validate_grade

        return validate_grade(table, tune=tune, model=frozen, **shared)
    if frozen:
        from cscc_tf.commands.risk.validate_frozen import validate_frozen_risk

        return validate_frozen_risk(table, model=frozen, **shared)
    from cscc_tf.commands.risk.validate import validate_risk

    return validate_risk(table, tune=tune, **shared)
