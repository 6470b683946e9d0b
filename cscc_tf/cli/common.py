"""Options and printing that the commands share."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from cscc_tf.core.run import Result
    from cscc_tf.core.settings import Settings

BAD_INPUT, SLIDES_EXCLUDED = 2, 3


class Task(StrEnum):
    risk = "risk"
    grade = "grade"


CohortFile = Annotated[
    Path, typer.Argument(help="The cohort table, such as a CSV or xlsx file: one row per slide.")
]
Out = Annotated[Path, typer.Option("--out", help="Folder to write. The same command resumes in it.")]
Config = Annotated[Path | None, typer.Option("--config", help="A settings file, such as study.yaml.")]
Set = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting. Repeatable.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace another run in the --out folder.")]
Cluster = Annotated[
    str | None, typer.Option("--cluster", help="A Dask scheduler's address, or a job-queue description.")
]
TestCentre = Annotated[
    list[str] | None, typer.Option("--test-centre", help="A centre to hold out. Repeatable.")
]
Splits = Annotated[Path | None, typer.Option("--splits", help="Follow this saved splits.csv.")]
FoldName = Annotated[str | None, typer.Option("--fold", help="The fold of --splits, if it has several.")]
OutcomeColumn = Annotated[
    str | None,
    typer.Option(
        "--outcome", metavar="COL", help="The column to predict.", show_default="metastasis or grade"
    ),
]
TimeColumn = Annotated[
    str | None,
    typer.Option("--time", metavar="COL", help="For risk: months to the event or the last contact."),
]
LevelNames = Annotated[
    str | None, typer.Option("--levels", metavar="A,B,C", help="For grade: the ordered levels, best first.")
]
ClassNames = Annotated[
    str | None, typer.Option("--classes", metavar="A,B,C", help="For grade: classes that have no order.")
]


def settings_from(
    config: Path | None, overrides: list[str] | None, cluster: str | None = None, **options: str | None
) -> "Settings":
    """The file's settings, then those of --set, then the options that stand for a setting."""
    from cscc_tf.core.settings import load_settings

    return load_settings(config, overrides or ()).with_options(options | {"cluster": cluster})


def conclude(result: "Result") -> None:
    """Print what was found and where it is, and exit with 3 if slides were left out."""
    if result.summary:
        typer.echo(result.summary)
    typer.echo(f"Report: {result.report}")
    if count := len(result.excluded):
        for slide, reason in result.excluded[["slide", "reason"]].head(5).itertuples(index=False):
            typer.echo(f"  {slide}: {reason}", err=True)
        typer.echo(f"{count} slide(s) could not be used: see {result.excluded_file}", err=True)
        raise typer.Exit(SLIDES_EXCLUDED)
