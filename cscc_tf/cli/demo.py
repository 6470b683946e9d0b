"""cscc demo"""

from pathlib import Path

from cscc_tf.cli import common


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
