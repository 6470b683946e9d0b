"""`cscc fetch`."""

from pathlib import Path
from typing import Annotated

import typer

from cscc_tf.cli import common


def command(
    backbones: Annotated[
        list[str] | None, typer.Argument(help="Backbones to download. Default: those of the settings.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="Also copy hf:// backbones here, to take to another machine.")
    ] = None,
    config: common.Config = None,
    set_: common.Set = None,
) -> None:
    """Download the weights that a study needs, so that it then runs without internet."""
    from cscc_tf.commands.fetch import fetch

    for found in fetch(backbones or (), out=out, settings=common.settings_from(config, set_)):
        typer.echo(f"{found.backbone}: {found.place}\n  {found.advice}")
