"""cscc ablate"""

from typing import Annotated

import typer

from cscc_tf.cli import common
from cscc_tf.cli.validate import SplitOption, TrainCentre


def command(
    task: Annotated[
        common.Task, typer.Argument(help="risk: a yes/no or timed outcome. grade: levels or classes.")
    ],
    cohort: common.CohortFile,
    out: common.Out,
    split: SplitOption = None,
    test_centre: common.TestCentre = None,
    train_centre: TrainCentre = None,
    splits: common.Splits = None,
    only: Annotated[
        list[str] | None, typer.Option("--only", metavar="NAME", help="Run this comparison only. Repeatable.")
    ] = None,
    outcome: common.OutcomeColumn = None,
    time: common.TimeColumn = None,
    levels: common.LevelNames = None,
    classes: common.ClassNames = None,
    config: common.Config = None,
    overrides: common.Set = None,
    cluster: common.Cluster = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Change one part of the method at a time, on the same folds, and report the paired differences."""
    from cscc_tf.commands.ablate import ablate

    result = ablate(
        task.value,
        cohort,
        out=out,
        split=split and split.value,
        test_centres=test_centre or (),
        train_centres=train_centre or (),
        splits=splits,
        only=only or (),
        settings=common.settings_from(
            config, overrides, cluster, outcome=outcome, time=time, levels=levels, classes=classes
        ),
        overwrite=overwrite,
    )
    common.conclude(result)
