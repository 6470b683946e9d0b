"""Writing what was read of a cohort's slides: the rejected tiles, and the features as .h5 bags."""

import pandas as pd

from cohorts.files import write_csv
from cscc_tf.core.names import file_stems
from cscc_tf.core.run import Run
from cscc_tf.methods.base import Inputs


def export_rejected(inputs: Inputs, run: Run) -> None:
    """rejected.csv: each tile of tissue that no model saw, and why."""
    parts = [
        pd.DataFrame({"slide": slide, "x": xy[:, 0], "y": xy[:, 1], "size": unseen.extent, "reason": reason})
        for slide, unseen in inputs.rejected().items()
        for reason, xy in unseen.tiles.items()
    ]
    empty = pd.DataFrame(columns=["slide", "x", "y", "size", "reason"])
    write_csv(pd.concat(parts) if parts else empty, run.out / "rejected.csv")


def export_bags(inputs: Inputs, wanted: bool, run: Run) -> None:
    """bags/<slide>.h5, and bags.csv, which names each slide's file. Ready-made bags are not written again."""
    if not wanted:
        return
    from cscc_tf.methods.bags.data import BagInputs
    from cscc_tf.methods.bags.h5 import write_bag

    rows = inputs.cohort.rows
    if not isinstance(inputs, BagInputs) or inputs.source.encoder is None or rows.path.isna().any():
        return
    files = [f"bags/{stem}.h5" for stem in file_stems(rows.slide).values()]
    for bag, file, fingerprint in zip(inputs.bags, files, rows.fingerprint, strict=True):
        write_bag(run.out / file, bag, inputs.source.name, fingerprint, inputs.source.seen)
    labels = rows.filter(
        ["patient_id", "tumour_id", "centre", *inputs.cohort.outcome.columns, "thickness_mm"]
    )
    run.table("bags", labels.assign(features=files, slide_name=rows.slide))
