"""`cscc predict`."""

from pathlib import Path
from typing import Annotated

import typer

from cscc_tf.cli import common


def command(
    model: Annotated[Path, typer.Argument(help="A folder from `cscc train` or `cscc import-weights`.")],
    inputs: Annotated[list[Path], typer.Argument(help="Slides, folders of slides, or one cohort table.")],
    out: common.Out,
    mpp: Annotated[float | None, typer.Option(help="Microns per pixel, in place of the files' own.")] = None,
    config: common.Config = None,
    set_: common.Set = None,
    cluster: common.Cluster = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Give each tumour a risk call, or each slide a grade, with heatmaps."""
    from cscc_tf.commands.predict import predict

    settings = common.settings_from(config, set_, cluster)
    common.conclude(predict(model, inputs, out=out, mpp=mpp, settings=settings, overwrite=overwrite))
