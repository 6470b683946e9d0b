from pathlib import Path
from typing import Annotated

import typer

from cscc_tf.cli.common import Config, Set, settings_from


def command(
    table: Annotated[Path, typer.Argument(help="CSV, Excel, SPSS, Stata or SAS, with a row per tumour.")],
    out: Annotated[Path, typer.Option("--out", help="The CSV file to write.")],
    sheet: Annotated[str | None, typer.Option(help="The sheet, if the workbook has several.")] = None,
    config: Config = None,
    overrides: Set = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the --out file.")] = False,
) -> None:
    """Add AJCC8, UICC8, BWH, BAD, NCCN and the Erasmus MC risk to a table of pathology findings."""
    from cscc_tf.commands.stage import stage

    staged = stage(
        table, out=out, sheet=sheet, settings=settings_from(config, overrides), overwrite=overwrite
    )
    typer.echo("\n".join([*staged.notes, f"Staged table: {staged.out}"]))
