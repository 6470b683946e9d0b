"""`cscc train`: a model of either kind."""

from collections.abc import Sequence
from pathlib import Path

from cscc_tf.commands.common.study import check_task
from cscc_tf.core.run import Result
from cscc_tf.core.settings import Settings


def train(
    task: str,
    cohort: Path | str,
    *,
    out: Path | str,
    test_centres: Sequence[str] = (),
    splits: Path | str | None = None,
    fold: str | None = None,
    settings: Settings | None = None,
    overwrite: bool = False,
) -> Result:
    """Train cSCCNet (`task` "risk") or RACR-MIL ("grade") on a cohort table, into the model folder `out`.

    Every patient trains, except those of `test_centres` or the test patients of one `fold` of `splits`.
    """
    check_task(task)
    if task == "grade":
        from cscc_tf.commands.grade.train import train_grade as run
    else:
        from cscc_tf.commands.risk.train import train_risk as run
    return run(
        Path(cohort),
        out=Path(out),
        settings=settings or Settings(),
        test_centres=test_centres,
        splits=None if splits is None else Path(splits),
        fold=fold,
        overwrite=overwrite,
    )
