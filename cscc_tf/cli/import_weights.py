"""`cscc import-weights`."""

from pathlib import Path
from typing import Annotated

import typer

from cscc_tf.cli import common


def command(
    roi: Annotated[Path, typer.Option(help="The authors' Model 1, which finds the tumour, as .h5.")],
    risk: Annotated[Path, typer.Option(help="The authors' Model 2, which scores its risk, as .h5.")],
    out: common.Out,
    slides: Annotated[
        list[Path] | None,
        typer.Option(help="A slide, folder or cohort table on which to calibrate int8. Repeatable."),
    ] = None,
    mpp: Annotated[float | None, typer.Option(help="Microns per pixel of those slides.")] = None,
    config: common.Config = None,
    set_: common.Set = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Turn the cSCCNet authors' published weights into a model for `cscc predict`."""
    from cscc_tf.commands.import_weights import import_weights

    settings = common.settings_from(config, set_)
    result = import_weights(
        roi=roi, risk=risk, out=out, slides=slides or (), mpp=mpp, settings=settings, overwrite=overwrite
    )
    common.conclude(result)
