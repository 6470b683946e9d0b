"""`cscc pretrain`."""

from cscc_tf.cli import common


def command(
    cohort: common.CohortFile,
    out: common.Out,
    test_centre: common.TestCentre = None,
    splits: common.Splits = None,
    fold: common.FoldName = None,
    config: common.Config = None,
    set_: common.Set = None,
    cluster: common.Cluster = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Pre-train a NesT tile encoder with DINO, without labels. Use it with --set backbone=FOLDER."""
    from cscc_tf.commands.pretrain import pretrain

    result = pretrain(
        cohort,
        out=out,
        test_centres=test_centre or (),
        splits=splits,
        fold=fold,
        settings=common.settings_from(config, set_, cluster),
        overwrite=overwrite,
    )
    common.conclude(result)
