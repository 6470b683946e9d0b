"""`cscc ablate`: what each part of a method contributes, on the folds that `cscc validate` uses."""

from collections.abc import Sequence
from pathlib import Path

from cscc_tf.commands.common.study import Design, check_task
from cscc_tf.core.run import Result
from cscc_tf.core.settings import Settings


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
    settings: Settings | None = None,
    overwrite: bool = False,
) -> Result:
    """Compare variants of `task` ("risk" or "grade") with the method as set, and write them to `out`.

    The folds are chosen as in `validate`. `only` names the comparisons to run; the default is all.
    """
    check_task(task)
    design = Design.of(split, test_centres, splits, train_centres)
    if task == "grade":
        from cscc_tf.commands.grade.ablate import ablate_grade as study
    else:
        from cscc_tf.commands.risk.ablate import ablate_risk as study
    return study(
        Path(cohort),
        out=Path(out),
        settings=settings or Settings(),
        design=design,
        only=[only] if isinstance(only, str) else only,
        overwrite=overwrite,
    )
