"""cscc validate"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from cscc_tf.cli import common


class Split(StrEnum):
    centre = "centre"
    kfold = "kfold"
    holdout = "holdout"


SplitOption = Annotated[
    Split | None,
    typer.Option(
        "--split",
        help="Hold out each centre in turn (the default), each of k folds of patients, or one share of them.",
    ),
]
TrainCentre = Annotated[
    list[str] | None, typer.Option("--train-centre", help="Train only on this centre. Repeatable.")
]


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
    tune: Annotated[
        int, typer.Option("--tune", metavar="N", min=0, help="Search N settings inside each fold.")
    ] = 0,
    pretrain: Annotated[
        bool, typer.Option("--pretrain", help="Pre-train a DINO encoder on each fold's training patients.")
    ] = False,
    model: Annotated[
        Path | None, typer.Option("--model", help="Test this frozen model on the cohort; train nothing.")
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
    """Train and test on separate patients, fold by fold, and report the study."""
    from cscc_tf.commands.validate import validate

    result = validate(
        task.value,
        cohort,
        out=out,
        split=split and split.value,
        test_centres=test_centre or (),
        train_centres=train_centre or (),
        splits=splits,
        tune=tune,
        pretrain=pretrain,
        model=model,
        settings=common.settings_from(
            config, overrides, cluster, outcome=outcome, time=time, levels=levels, classes=classes
        ),
        overwrite=overwrite,
    )
    common.conclude(result)
