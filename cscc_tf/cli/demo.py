"""cscc demo"""

from pathlib import Path

import typer

from cscc_tf.cli import common
from cscc_tf.core.shell import view_command


def command(
    out: common.Out = Path("cscc-demo"),
    config: common.Config = None,
    overrides: common.Set = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Make a small synthetic four-centre cohort, and run the risk and grading studies on it."""
    from cscc_tf.commands.demo import demo

    result = demo(out=out, settings=common.settings_from(config, overrides), overwrite=overwrite)
    common.conclude(result)
    typer.echo(f"To see the slide behind every call:\n  {view_command(result.out / 'risk')}")
