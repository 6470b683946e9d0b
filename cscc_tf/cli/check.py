"""cscc check"""

from pathlib import Path
from typing import Annotated

import typer

from cscc_tf.cli import common

MOST_PRINTED = 50


def command(
    cohort: common.CohortFile,
    out: Annotated[
        Path | None, typer.Option("--out", help="Folder for the report.", show_default="cscc-check")
    ] = None,
    task: Annotated[
        common.Task | None,
        typer.Option(
            "--task", help="What to check for.", show_default="grade with levels or classes, else risk"
        ),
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
    """List every problem in the table, slides and outlines, and forecast the study's time and disk."""
    from cscc_tf.commands.check import check

    settings = common.settings_from(
        config, overrides, cluster, outcome=outcome, time=time, levels=levels, classes=classes
    )
    result = check(cohort, out=out, task=task and task.value, settings=settings, overwrite=overwrite)
    problems = result.tables["problems"]
    for problem in problems.head(MOST_PRINTED).itertuples():
        typer.echo(": ".join(filter(None, [problem.severity, problem.place, problem.problem])))
    if len(problems) > MOST_PRINTED:
        typer.echo(f"... and {len(problems) - MOST_PRINTED} more in {result.out / 'problems.csv'}")
    typer.echo(f"{result.summary}\nReport: {result.report}")
    if (problems.severity == "error").any():
        raise typer.Exit(common.BAD_INPUT)
    if len(result.excluded):
        raise typer.Exit(common.SLIDES_EXCLUDED)
