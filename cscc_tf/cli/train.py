"""`cscc train`."""

from typing import Annotated

import typer

from cscc_tf.cli import common


def command(
    task: Annotated[
        common.Task, typer.Argument(help="risk: a yes/no or timed outcome. grade: levels or classes.")
    ],
    cohort: common.CohortFile,
    out: common.Out,
    test_centre: common.TestCentre = None,
    splits: common.Splits = None,
    fold: common.FoldName = None,
    outcome: common.OutcomeColumn = None,
    time: common.TimeColumn = None,
    levels: common.LevelNames = None,
    classes: common.ClassNames = None,
    config: common.Config = None,
    set_: common.Set = None,
    cluster: common.Cluster = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Train a model of risk or of grade, from slides or from bags of features."""
    from cscc_tf.commands.train import train

    result = train(
        task.value,
        cohort,
        out=out,
        test_centres=test_centre or (),
        splits=splits,
        fold=fold,
        settings=common.settings_from(
            config, set_, cluster, outcome=outcome, time=time, levels=levels, classes=classes
        ),
        overwrite=overwrite,
    )
    common.conclude(result)
